"""Says where the text of a settings file is malformed, and why."""

import json
import re
import unicodedata

_SHOWN_CHARACTERS = 80
_QUOTED_OR_COMMENT = re.compile(r""""(\\.|[^"\\])*"|'[^']*'|#.*""")
_REMEDIES = {  # for the kinds of character that come from pasting, by Unicode category
    "Zs": "Replace it with a plain space.",
    "Cf": "It is invisible: delete it, or type the line again.",
    "Pi": 'Use straight quotes (").',
    "Pf": 'Use straight quotes (").',
    "Pd": "Use a plain minus (-).",
}
_TOML_MISTAKES = {  # the first that matches the line counts
    r"^\s*[\w.-]+\s*:": "Write name = value, with an equals sign.",
    r"^[^=\[]*$": "Write name = value, or start a comment with #.",
    r"=\s*(#.*)?$": "Give it a value, or delete the line.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*(None|null)\b": "To keep a setting's default, leave it out.",
    r"=\s*(\(|[-+]?[\d.]+\s*,)": "Write a number with a point and no commas, as in 0.5, and a list as [64, 64].",
    r"=\s*[-+]?(\.\d|\d+\.(?!\d))": "A decimal point needs a digit on each side, as in 0.5.",
    r'=\s*"[^"]*\\': "Put a path with backslashes in single quotes.",
    r"=\s*[A-Za-z\d][^\"']*$": 'Text needs quotes, as in steps = "200k".',
}
_JSON_MISTAKES = {
    r"^\s*(//|#|/\*)": "JSON has no comments. Delete it, or use a TOML file.",
    r"^\s*[}\]]|,\s*[}\]]": "No comma may come before a closing bracket.",
}


def _place(error: ValueError, text: str) -> tuple[int, str]:
    """The line's number, and the parser's own reason."""
    if isinstance(error, json.JSONDecodeError):
        return error.lineno, error.msg
    reason, _, place = str(error).partition(" (at ")  # before Python 3.14, tomllib tells the place only so
    number = re.match(r"line (\d+)", place)
    return int(number[1]) if number else text.rstrip().count("\n") + 1, reason


def _odd_character(line: str) -> str | None:
    code = _QUOTED_OR_COMMENT.sub(lambda match: " " * len(match[0]), line)
    for column, character in enumerate(code, 1):
        if not (" " <= character <= "~" or character == "\t"):
            name = unicodedata.name(character, "a control character").lower()
            remedy = _REMEDIES.get(unicodedata.category(character), "Replace it with plain ASCII, or quote the text.")
            return f"Column {column} has the character U+{ord(character):04X} ({name}). {remedy}"
    return None


def describe_syntax_error(error: ValueError, text: str) -> str:
    """The line that a TOML or JSON parser stopped at, the character or mistake in it, and the remedy."""
    number, reason = _place(error, text)
    line = text.split("\n")[number - 1]
    where = f"line {number}, {line[:_SHOWN_CHARACTERS]!r}"
    if line.lstrip().startswith(("```", "~~~")):
        return f"{where}. The character {line.lstrip()[0]} starts a Markdown code fence. Delete the fence's lines."
    if odd := _odd_character(line):
        return f"{where}. {odd}"
    if reason.startswith(("Cannot overwrite", "Cannot declare")):
        return f"{where}. That name is given twice. Keep one."
    mistakes = _JSON_MISTAKES if isinstance(error, json.JSONDecodeError) else _TOML_MISTAKES
    for pattern, remedy in mistakes.items():
        if re.search(pattern, line):
            return f"{where}. {reason}. {remedy}"
    return f"{where}. {reason}."

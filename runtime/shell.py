"""Commands as this system's shell reads them. On Windows a backslash is part of a path, and only `"` quotes."""

import re
import shlex
import sys

from .files import StrPath


def quoted(word: StrPath) -> str:
    """One word of a command that the user is told to type."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w\\/:.+=-]+", text) else '"' + text.replace('"', '""') + '"'


def split_command(command: str) -> list[str]:
    """The words of a command that the user gave. Raises ValueError if a quote is left open."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)

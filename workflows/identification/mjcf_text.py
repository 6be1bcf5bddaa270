"""An MJCF's files as text, in which attributes are changed and all else stays: comments, classes, includes, layout."""

import html
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...runtime.files import read_limited
from ...sim.mjcf.files import MAX_MODEL_BYTES

# XML parsers give no positions, and refuse some of what MuJoCo loads, such as `--` in a comment.
_VALUE = r"""(?:"[^"]*"|'[^']*')"""
_MARKUP = re.compile(rf"<!--.*?-->|<(/?)([A-Za-z][\w:.-]*)((?:\s*[\w:.-]+\s*=\s*{_VALUE})*)\s*(/?)>", re.DOTALL)
_ATTRIBUTE = re.compile(rf"(\s*)([\w:.-]+)\s*=\s*({_VALUE})")
_INDENT = re.compile(r"\s*")


@dataclass(eq=False)
class XmlElement:
    tag: str
    attributes: str  # as written
    file: Path
    span: tuple[int, int]  # of the attributes, in the file
    end: int  # of the opening tag
    children: list["XmlElement"] = field(default_factory=list)
    is_new: bool = False

    def _find(self, name: str) -> re.Match[str] | None:
        return next((each for each in _ATTRIBUTE.finditer(self.attributes) if each[2] == name), None)

    def get(self, name: str) -> str | None:
        found = self._find(name)
        return html.unescape(found[3][1:-1]) if found else None

    def set(self, name: str, value: str) -> None:
        if found := self._find(name):
            self.attributes = f"{self.attributes[: found.start(3) + 1]}{value}{self.attributes[found.end() - 1 :]}"
        else:
            self.attributes += f' {name}="{value}"'

    def remove(self, *names: str) -> None:
        for name in names:
            if found := self._find(name):
                self.attributes = self.attributes[: found.start()] + self.attributes[found.end() :]

    def add_child(self, tag: str) -> "XmlElement":
        """It comes first. The element must have children already."""
        child = XmlElement(tag, "", self.file, (self.end, self.end), self.end, is_new=True)
        self.children.insert(0, child)
        return child

    def parts(self) -> Iterator["XmlElement"]:
        """Its children, with those of a <frame> or an <include> in its place."""
        for child in self.children:
            yield from child.parts() if child.tag in ("frame", "include") else [child]

    def descendants(self) -> Iterator["XmlElement"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class MjcfText:
    """`root` is the <mujoco>. Each <include> has its file's content as its children."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._texts: dict[Path, str] = {}
        self._elements: list[XmlElement] = []
        self.root = self._read(path)

    def _read(self, path: Path) -> XmlElement:
        text = self._texts[path] = read_limited(path, MAX_MODEL_BYTES).decode(errors="surrogateescape")
        document = XmlElement("", "", path, (0, 0), 0)
        open_elements = [document]
        for markup in _MARKUP.finditer(text):
            is_closing, tag, attributes, is_empty = markup.groups()
            if is_closing:
                open_elements.pop()
            elif tag:
                element = XmlElement(tag, attributes, path, markup.span(3), markup.end())
                self._elements.append(element)
                open_elements[-1].children.append(element)
                if not is_empty:
                    open_elements.append(element)
                if tag == "include" and (name := element.get("file")):
                    # MuJoCo looks in the model's folder first, and then beside the included file.
                    included = self._folder / name if (self._folder / name).is_file() else path.parent / name
                    element.children = self._read(Path(os.path.abspath(included))).children
        return document.children[0]

    def sections(self, tag: str) -> list[XmlElement]:
        return [each for each in self.root.parts() if each.tag == tag]

    def contents(self) -> dict[Path, bytes]:
        """Of each file, by its original path."""
        texts = dict(self._texts)
        for element in reversed(self._elements):
            text = texts[element.file]
            start, stop = element.span
            indent = _INDENT.match(text, element.end)
            added = [
                f"{indent[0] if indent else ''}<{new.tag}{new.attributes}/>" for new in element.children if new.is_new
            ]
            opening = element.attributes + text[stop : element.end]
            texts[element.file] = text[:start] + opening + "".join(added) + text[element.end :]
        return {path: text.encode(errors="surrogateescape") for path, text in texts.items()}

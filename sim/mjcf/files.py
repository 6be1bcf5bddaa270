"""The files that a MuJoCo model is made of."""

import os
import re
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from ...runtime.errors import InputError
from ...runtime.files import read_limited
from ...runtime.shell import quoted

MAX_MODEL_BYTES = 2**26
MAX_MODEL_FILES = 10_000
MAX_NESTING = 100  # of models and includes within each other
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")
_ASSET_FOLDERS = ("meshdir", "texturedir", "assetdir")
_COMMENT = re.compile(rb"<!--.*?(-->|\Z)", re.DOTALL)
_FIRST_TAG = re.compile(rb"<([A-Za-z][\w:]*)")


class ModelFiles(NamedTuple):
    """The files of a model."""

    paths: set[Path]
    is_complete: bool  # false if one could not be read, or there are too many


class _Attributes(HTMLParser):
    """Each (tag, key, value) of a file. MuJoCo loads what XML parsers refuse, such as `--` in a comment."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.found: list[tuple[str, str, str]] = []
        self.feed(os.fsdecode(content))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [(tag, key, value) for key, value in attrs if value]


def without_comments(xml: bytes) -> bytes:
    """With every line where it was."""
    return _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), xml)


def is_urdf(model: Path) -> bool:
    """Whatever its suffix. Xacro counts too."""
    tag = _FIRST_TAG.search(without_comments(read_limited(model, MAX_MODEL_BYTES)))
    return tag[1] == b"robot" if tag else model.suffix.lower() in (".urdf", ".xacro")


def advice_to_convert(model: Path) -> str:
    return f"Make a task of it with: hdedge new {quoted(model)} --out FOLDER"


def model_files(model: Path) -> ModelFiles:
    """The model, and the files that it includes or uses, wherever they lie."""
    found = {model}
    unread = [model]
    folders: set[Path] = set()
    names: set[str] = set()
    is_complete = True
    while unread and len(found) < MAX_MODEL_FILES:
        file = unread.pop()
        folders.add(file.parent)
        try:
            attributes = _Attributes(read_limited(file, MAX_MODEL_BYTES)).found
        except InputError:
            is_complete = False
            continue
        for _, key, value in attributes:
            if key in _ASSET_FOLDERS:
                folders.update((model.parent / value, file.parent / value))
            elif key.startswith("file"):
                names.add(value)
        named = {Path(os.path.abspath(folder / name)) for folder in folders for name in names}
        new = set(filter(os.path.isfile, named - found))
        found |= new
        unread += [path for path in new if path.suffix.lower() in MODEL_SUFFIXES]
    return ModelFiles(found, is_complete and not unread)


def _nested(file: Path, model_folder: Path) -> list[tuple[Path, Path]]:
    """The files that `file` includes or has as model assets, each with the folder of the model that it belongs to."""
    content = read_limited(file, MAX_MODEL_BYTES)
    if b"<model" not in content and b"<include" not in content:
        return []
    nested = []
    for tag, key, name in _Attributes(content).found:
        if tag in ("model", "include") and key == "file":
            # MuJoCo looks in the model's folder first, and then beside the included file.
            path = next(filter(os.path.isfile, (model_folder / name, file.parent / name)), None)
            if path:
                nested.append((path, path.parent if tag == "model" else model_folder))
    return nested


def refuse_cycles(model: Path) -> None:
    """Refuses a model that is part of itself, which MuJoCo would read until the process crashes."""
    finished: set[Path] = set()

    def visit(file: Path, model_folder: Path, chain: list[Path]) -> None:
        real = file.resolve()
        if real in chain:
            cycle = " → ".join(path.name for path in [*chain[chain.index(real) :], real])
            raise InputError(f"{real} is part of itself: {cycle}. Remove the <model> or <include> that leads back.")
        if len(chain) >= MAX_NESTING:
            raise InputError(f"{model} nests over {MAX_NESTING} models or includes within each other. Flatten it.")
        if real not in finished:
            for path, folder in _nested(file, model_folder):
                visit(path, folder, [*chain, real])
            finished.add(real)

    visit(model, model.parent, [])

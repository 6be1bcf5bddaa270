"""The files that a MuJoCo model is made of."""

import os
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ...runtime.files import read_limited

MAX_MODEL_BYTES = 2**26
MAX_MODEL_FILES = 10_000
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")
_ASSET_FOLDERS = ("meshdir", "texturedir", "assetdir")


class ModelFiles(NamedTuple):
    paths: set[Path]
    is_complete: bool  # MuJoCo's parser is the more lenient, so a model that loads may not be readable here


def model_files(model: Path) -> ModelFiles:
    """The model, and the files that it includes or uses, wherever they lie."""
    found, unread, folders, names, is_complete = {model}, [model], set(), set(), True
    while unread and len(found) < MAX_MODEL_FILES:
        file = unread.pop()
        folders.add(file.parent)
        try:
            elements = ElementTree.fromstring(read_limited(file, MAX_MODEL_BYTES)).iter()
        except (ElementTree.ParseError, ValueError, LookupError):
            is_complete = False
            continue
        for key, value in (item for element in elements for item in element.items()):
            if key in _ASSET_FOLDERS:
                folders.add(model.parent / value)
            elif key.startswith("file"):
                names.add(value)
        named = {Path(os.path.abspath(folder / name)) for folder in folders for name in names}
        new = set(filter(os.path.isfile, named - found))
        found |= new
        unread += [path for path in new if path.suffix.lower() in MODEL_SUFFIXES]
    return ModelFiles(found, is_complete and not unread)

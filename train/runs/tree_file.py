"""A tree of arrays and JSON values in one safetensors file, written by one rename."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ...runtime.errors import CheckError, HdedgeError, InputError
from ...runtime.file_kinds import CHECKPOINT, refuse_other_kinds
from ...runtime.files import check_readable, staged_file

FORMAT_VERSION = 1
MAX_CHECKPOINT_BYTES = 2**35
_ARRAY = "$array"


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).data)


def save_tree(path: Path, tree: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}

    def detach(node: Any, place: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[place] = np.require(node, requirements="C")
            return {_ARRAY: place, "crc32": _checksum(arrays[place])}
        if isinstance(node, dict):
            return {key: detach(value, f"{place}/{key}") for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [detach(value, f"{place}/{index}") for index, value in enumerate(node)]
        return node

    text = json.dumps(detach(tree, ""))
    metadata = {"hdedge_format": str(FORMAT_VERSION), "tree": text, "crc32": str(zlib.crc32(text.encode()))}
    try:
        with staged_file(path) as staging:
            save_file(arrays, staging, metadata)
    except (OSError, SafetensorError) as error:
        raise CheckError(f"Cannot write {path}: {error}. Any earlier one is intact; free some disk space.") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a tree that lacks what its reader expects as bad input."""
    try:
        yield
    except HdedgeError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not an hdedge checkpoint ({error}).") from None


def load_tree(path: Path, skip: str | None = None) -> dict[str, Any]:
    """Arrays under the place `skip` are not read, and stand as None."""
    check_readable(path, MAX_CHECKPOINT_BYTES)
    refuse_other_kinds(path, CHECKPOINT)
    with reading(path), safe_open(path, "numpy") as file:
        metadata = file.metadata()
        if int(metadata["hdedge_format"]) > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format than this version reads. Upgrade hdedge.")
        if zlib.crc32(metadata["tree"].encode()) != int(metadata["crc32"]):
            raise ValueError("its header's checksum is wrong")

        def attach(node: dict[str, Any]) -> Any:
            if _ARRAY not in node:
                return node
            if skip and node[_ARRAY].startswith(skip):
                return None
            array = file.get_tensor(node[_ARRAY])
            if _checksum(array) != node["crc32"]:
                raise ValueError(f"the checksum of {node[_ARRAY]} is wrong")
            return array

        return json.loads(metadata["tree"], object_hook=attach)

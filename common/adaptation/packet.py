"""A tree of JSON values and float32 arrays, as bytes for a file or a pipe. It needs NumPy alone, and runs no code."""

import json
import math
import struct
import zlib
from typing import IO, Any

import numpy as np

from ...runtime.errors import InputError

FORMAT_VERSION = 1
MAX_PACKET_BYTES = 2**28
_MAGIC = b"HDP\x1a"
_HEADER = struct.Struct("<4sIII")  # magic, version, the whole size, the size of the JSON
_ARRAY = "$floats"


def pack(tree: dict[str, Any]) -> bytes:
    floats = bytearray()

    def detach(array: np.ndarray) -> dict[str, Any]:
        at = len(floats)
        floats.extend(array.astype("<f4").tobytes())
        return {_ARRAY: at, "shape": array.shape}

    text = json.dumps(tree, default=detach, allow_nan=False).encode()
    size = _HEADER.size + len(text) + len(floats) + 4
    if size > MAX_PACKET_BYTES:
        raise InputError(f"An episode or its weights take {size:,} bytes, over {MAX_PACKET_BYTES:,}. Make it shorter.")
    content = _HEADER.pack(_MAGIC, FORMAT_VERSION, size, len(text)) + text + floats
    return content + zlib.crc32(content).to_bytes(4, "little")


def _sizes(header: bytes) -> tuple[int, int]:
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise InputError(f"it starts with {header[: _HEADER.size]!r}, and is not in hdedge's format")
    _, version, size, text_size = _HEADER.unpack_from(header)
    if version > FORMAT_VERSION:
        raise InputError(f"its format version, {version}, is newer than {FORMAT_VERSION}. Upgrade hdedge")
    if not _HEADER.size + text_size + 4 <= size <= MAX_PACKET_BYTES:
        raise InputError(f"it claims {size:,} bytes, and the limit is {MAX_PACKET_BYTES:,}")
    return size, text_size


def unpack(data: bytes) -> dict[str, Any]:
    """Raises InputError with a clause that says what is wrong."""
    size, text_size = _sizes(data)
    if len(data) != size or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise InputError("it is cut short or damaged")
    floats = data[_HEADER.size + text_size : -4]

    def attach(node: dict[str, Any]) -> Any:
        if _ARRAY not in node:
            return node
        return np.frombuffer(floats, "<f4", math.prod(node["shape"]), node[_ARRAY]).reshape(node["shape"])

    try:
        return dict(json.loads(data[_HEADER.size : _HEADER.size + text_size], object_hook=attach))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError("its content is malformed") from None


def receive(pipe: IO[bytes]) -> dict[str, Any] | None:
    """The next packet, or None if the pipe ends before the packet does."""
    header = pipe.read(_HEADER.size)
    if len(header) < _HEADER.size and _MAGIC.startswith(header[:4]):
        return None
    size = _sizes(header)[0]
    data = header + pipe.read(size - _HEADER.size)
    return unpack(data) if len(data) == size else None

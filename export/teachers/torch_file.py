"""The tensors of a state dict that torch.save wrote, in its zip format or its older one, read without torch."""

import io
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...common.archives import Archive
from .inert_pickle import Record, entries_of, read_pickle

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_FLOAT_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}
_TYPES = _FLOAT_TYPES | {"LongStorage": "<i8", "IntStorage": "<i4", "ByteStorage": "u1", "BoolStorage": "u1"}


def _storage_of(tensor: Record) -> tuple[str, str]:
    """The key and the type's name of the storage that a pickled tensor views."""
    _, kind, key, *_ = tensor.arguments[0]
    return key, kind.name


@dataclass(frozen=True)
class StateDict:
    """Named tensors, in the order of their network's layers."""

    tensors: dict[str, Any]  # as they were pickled
    storages: dict[str, bytes]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls._from_zip(Archive(data)) if data.startswith(b"PK") else cls._from_legacy(io.BytesIO(data))

    @classmethod
    def _from_zip(cls, archive: Archive) -> Self:
        folder = archive.folder_of("data.pkl")
        tensors = entries_of(read_pickle(archive.read(f"{folder}data.pkl")))
        prefix = f"{folder}data/"
        storages = {name.removeprefix(prefix): archive.read(name) for name in archive.names if name.startswith(prefix)}
        return cls(tensors, storages)

    @classmethod
    def _from_legacy(cls, stream: io.BytesIO) -> Self:
        """Before torch 1.6: five pickles, and then each storage after the count of its elements."""
        if read_pickle(stream) != _LEGACY_MAGIC:
            raise ValueError("its weights are not a torch file")
        read_pickle(stream)  # the format's version
        read_pickle(stream)  # facts about the machine; storages are little-endian on any
        tensors = entries_of(read_pickle(stream))
        types = dict(_storage_of(tensor) for tensor in tensors.values())
        storages = {}
        for key in read_pickle(stream):
            size = int.from_bytes(stream.read(8), "little") * np.dtype(_TYPES[types[key]]).itemsize
            storages[key] = stream.read(size)
            if len(storages[key]) != size:
                raise ValueError("its weights are cut short")
        return cls(tensors, storages)

    def array(self, name: str) -> np.ndarray:
        """A vector or a matrix of floats, as float32."""
        match self.tensors[name]:
            case Record("_rebuild_tensor_v2", (_, int(offset), shape, strides, *_)) as tensor if len(shape) <= 2:
                key, kind = _storage_of(tensor)
                if kind in _FLOAT_TYPES and all(type(each) is int and each >= 0 for each in (offset, *shape, *strides)):
                    dtype = np.dtype(_FLOAT_TYPES[kind])
                    byte_strides = tuple(dtype.itemsize * stride for stride in strides)
                    # NumPy checks that the strides stay inside the storage.
                    if dtype.itemsize * math.prod(shape) <= len(self.storages[key]):
                        view = np.ndarray(shape, dtype, self.storages[key], dtype.itemsize * offset, byte_strides)
                        return view.astype(np.float32, copy=False)
        raise ValueError(f"{name} is not a vector or a matrix of floats")

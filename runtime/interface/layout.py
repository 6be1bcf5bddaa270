"""How a nested observation or action maps to a flat vector, without Gymnasium."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError

MAX_DEPTH = 8
_DTYPES = {"bool", "float32", "float64"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class ArrayLayout:
    """An array, or a scalar if it has no shape."""

    shape: tuple[int, ...]
    dtype: str = "float32"

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def write(self, value: Any, out: np.ndarray) -> None:
        """Copy `value` into the flat vector `out`."""
        array = np.asarray(value)
        if array.dtype.kind not in "fiub":
            raise InputError(f"Expected {self.size} numbers, got {type(value).__name__} ({array.dtype}).")
        if array.size != self.size:
            raise InputError(f"Expected {self.size} numbers in shape {self.shape}, got shape {array.shape}.")
        out[:] = array.ravel()

    def build(self, flat: np.ndarray) -> Any:
        """A fresh value of this layout."""
        array = flat.astype(self.dtype).reshape(self.shape)
        return array[()] if not self.shape and array.dtype.kind != "f" else array

    def to_json(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": self.dtype}


@dataclass(frozen=True)
class NestedLayout:
    """A dict with `keys`, or a tuple if there are none."""

    parts: tuple["Layout", ...]
    keys: tuple[str, ...] | None = None

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def _spans(self) -> list[tuple[str | int, "Layout", slice]]:
        ends = np.cumsum([part.size for part in self.parts]).tolist()
        keys = self.keys or range(len(self.parts))
        return [(key, part, slice(end - part.size, end)) for key, part, end in zip(keys, self.parts, ends, strict=True)]

    def write(self, value: Any, out: np.ndarray) -> None:
        for key, part, span in self._spans:
            try:
                item = value[key]
            except (KeyError, IndexError, TypeError):
                kind = "dict" if self.keys else "tuple"
                raise InputError(f"Expected a {kind} with the entry {key!r}, got {type(value).__name__}.") from None
            part.write(item, out[span])

    def build(self, flat: np.ndarray) -> Any:
        items = {key: part.build(flat[span]) for key, part, span in self._spans}
        return items if self.keys else tuple(items.values())

    def to_json(self) -> dict[str, Any]:
        return {"keys": self.keys and list(self.keys), "parts": [part.to_json() for part in self.parts]}


Layout = ArrayLayout | NestedLayout


def layout_from_json(data: Any, depth: int = 0) -> Layout:
    match data:
        case {"shape": [*shape], "dtype": str(dtype)} if dtype in _DTYPES and len(shape) <= MAX_DEPTH:
            if all(type(length) is int and length > 0 for length in shape):
                return ArrayLayout(tuple(shape), dtype)
        case {"keys": None | [*_] as keys, "parts": [_, *_] as parts} if depth < MAX_DEPTH:
            if keys is None or (
                all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys) == len(parts)
            ):
                return NestedLayout(
                    tuple(layout_from_json(part, depth + 1) for part in parts), None if keys is None else tuple(keys)
                )
    raise InputError("the description of its spaces is malformed")

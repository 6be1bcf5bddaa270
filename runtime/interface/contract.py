"""The action contract: how far a residual may move each of its base's actions."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import InputError
from .heads import FULL_SCALE

_RECORD = struct.Struct("<Hhh")
_NOT_ONE_FOR_EACH = "A contract needs a scale, a low and a high bound for each action channel."


@dataclass(frozen=True, eq=False)
class Contract:
    """A residual's bounds, with an entry for each action channel, in unit actions. A scale of 0 leaves it to the base.

    Values are rounded to whole levels, the bounds inward, so that the float and the integer arithmetic agree.
    """

    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        try:
            scale, low, high = np.array([self.scale, self.low, self.high], np.float64) * FULL_SCALE
        except (ValueError, TypeError):
            raise InputError(_NOT_ONE_FOR_EACH) from None
        if scale.ndim != 1:
            raise InputError(_NOT_ONE_FOR_EACH)
        if not (((scale >= 0) & (scale <= 2 * FULL_SCALE)).all() and np.rint(scale).any()):
            raise InputError(f"A contract's scales must be from 0 to 2, and not all 0. They are {scale / FULL_SCALE}.")
        if not ((low >= -FULL_SCALE) & (np.ceil(low) < np.floor(high)) & (high <= FULL_SCALE)).all():
            raise InputError("A contract's bounds must be within -1 and 1, and each low one below its high one.")
        for name, levels in (("scale", np.rint(scale)), ("low", np.ceil(low)), ("high", np.floor(high))):
            object.__setattr__(self, name, (levels / FULL_SCALE + 0.0).astype(np.float32))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contract) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    @cached_property
    def channels(self) -> np.ndarray:
        """The indices of the channels that are corrected."""
        return np.flatnonzero(self.scale)

    @property
    def levels(self) -> np.ndarray:
        """The rows scale, low and high, as whole levels."""
        return (np.array([self.scale, self.low, self.high]) * FULL_SCALE).astype(np.int64)

    def combine(self, base_unit: np.ndarray, r: np.ndarray) -> np.ndarray:
        """Unit actions from the base's and a residual from -1 to 1, which has a column for each corrected channel."""
        at = self.channels
        unit = np.array(base_unit, np.float32)
        unit[..., at] = np.minimum(np.maximum(unit[..., at] + self.scale[at] * r, self.low[at]), self.high[at])
        return unit

    def to_bytes(self) -> bytes:
        """The CNTR section of a policy file."""
        return b"".join(_RECORD.pack(*record) for record in self.levels.T.tolist())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data or len(data) % _RECORD.size:
            raise InputError("its contract is missing or malformed")
        return cls(*np.array(list(_RECORD.iter_unpack(data))).T / FULL_SCALE)

    def to_json(self) -> dict[str, Any]:
        return {"scale": self.scale.tolist(), "low": self.low.tolist(), "high": self.high.tolist()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["scale"], data["low"], data["high"])

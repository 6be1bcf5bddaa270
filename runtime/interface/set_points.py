"""Set-points: what a policy is told to do, such as a speed from a joystick."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal, Self

import numpy as np

from ..errors import InputError
from .front_end import LARGEST, shortest_float32

MAX_SET_POINTS = 32
STALE_RULES = ("rest", "hold")  # a rule's index is its number in a policy file


@dataclass(frozen=True)
class SetPoint:
    """One number that steers a policy, from `low` to `high`. Numbers are kept to float32's precision."""

    name: str
    low: float
    high: float
    _: KW_ONLY
    unit: str = ""
    rest: float = 0.0  # its value until someone steers
    tracks: str | None = None  # the channel, observed or true, that should follow it
    stale: Literal["rest", "hold"] = "rest"  # without a refresh, it returns to rest or stays where it is
    rate: float | None = None  # the most that it changes in a second. None is no limit

    def __post_init__(self) -> None:
        is_name = isinstance(self.name, str) and self.name.split() == [self.name] and "=" not in self.name
        self._require(is_name, "the name must be text with no space or '=', since it is typed as NAME=VALUE")
        self._require(isinstance(self.unit, str), "the unit must be text")
        is_channel = isinstance(self.tracks, str) and self.tracks != "" and self.tracks.isprintable()
        self._require(self.tracks is None or is_channel, "tracks must be a channel's name")
        self._require(self.stale in STALE_RULES, "stale must be 'rest' or 'hold'")
        for name in ("low", "high", "rest") if self.rate is None else ("low", "high", "rest", "rate"):
            value = getattr(self, name)
            is_valid = isinstance(value, numbers.Real) and abs(float(value)) <= LARGEST
            self._require(is_valid, f"{name} must be a finite number within ±2^40")
            object.__setattr__(self, name, shortest_float32(value) + 0.0)  # + 0.0 makes -0.0 plain zero
        self._require(self.low < self.high, "low must be below high")
        self._require(self.low <= self.rest <= self.high, "rest must be from low to high. Give rest=")
        self._require(self.rate is None or self.rate > 0, "rate must be above 0, or None for no limit")

    def _require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise InputError(f"In {self!r}, {rule}.")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Any) -> Self:
        try:
            return cls(**data)
        except TypeError:
            raise InputError("The description of a set-point is malformed, or from a newer hdedge.") from None


def require_set_points(value: Any) -> None:
    if not isinstance(value, tuple | list) or not all(isinstance(each, SetPoint) for each in value):
        raise InputError(f"Set-points must be a list of SetPoint(...), not {value!r}.")


def set_point_bounds(set_points: Sequence[SetPoint]) -> tuple[np.ndarray, np.ndarray]:
    """The lows and the highs, as float32."""
    low = np.array([set_point.low for set_point in set_points], np.float32)
    high = np.array([set_point.high for set_point in set_points], np.float32)
    return low, high

"""Trips that a task declares: signs that its robot has failed. docs/front-end.md is the guide."""

import math
import numbers
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from .front_end import LARGEST, Reading, Tilt, Velocity, feature_from_json, feature_to_json, shortest_float32

MAX_TRIPS = 512
MAX_STUCK_SECONDS = 3600


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and abs(float(value)) <= LARGEST


@dataclass(frozen=True)
class Stuck:
    """Trips when a reading stays still while its motor is driven, as when an encoder's plug has fallen out.

    A motor is driven while its action is further than `effort` from neutral. A position servo is driven while its
    action is that far from the one that it had when the reading last moved, so it may hold still for ever.
    """

    channel: str
    motor: str
    effort: float = 0.5  # as a share of half the motor's travel
    seconds: float = 0.5  # of driving, added up since the reading last moved
    tolerance: float = 0.0  # how far the reading may wander and still count as still, in its own unit

    def __post_init__(self) -> None:
        if not isinstance(self.channel, str) or not isinstance(self.motor, str):
            raise InputError(f"In {self!r}, the channel and the motor are given by their names.")
        for name in ("effort", "seconds", "tolerance"):
            if not _is_number(getattr(self, name)):
                raise InputError(f"In {self!r}, {name} must be a finite number within ±2^40.")
            object.__setattr__(self, name, shortest_float32(getattr(self, name)))
        if not 0 <= self.effort < 1:
            raise InputError(f"In {self!r}, effort must be at least 0 and below 1.")
        if not 0 < self.seconds <= MAX_STUCK_SECONDS:
            raise InputError(f"In {self!r}, seconds must be above 0 and at most {MAX_STUCK_SECONDS}.")
        if self.tolerance < 0:
            raise InputError(f"In {self!r}, tolerance must be at least 0.")


@dataclass(frozen=True)
class OutOfRange:
    """Trips when a feature is below `low` or above `high`. The feature need not be in the policy's front end."""

    feature: Reading | Velocity | Tilt
    low: float
    high: float

    def __post_init__(self) -> None:
        if type(self.feature) not in (Reading, Velocity, Tilt):
            raise InputError(f"In {self!r}, the feature must be a Reading, a Velocity or a Tilt.")
        for name in ("low", "high"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or math.isnan(value):
                raise InputError(f"In {self!r}, {name} must be a number. For no limit, use math.inf with its sign.")
            # No feature is larger, and JSON has no infinity.
            object.__setattr__(self, name, shortest_float32(np.clip(float(value), -2 * LARGEST, 2 * LARGEST)))
        if self.low >= self.high:
            raise InputError(f"In {self!r}, low must be below high.")

    @property
    def channel(self) -> str:
        """The reading that a board names when this trips."""
        return self.feature.channels[0]


TripRule = Stuck | OutOfRange


def trip_to_json(trip: TripRule) -> dict[str, Any]:
    if isinstance(trip, Stuck):
        return {"kind": "Stuck", **asdict(trip)}
    return {"kind": "OutOfRange", "feature": feature_to_json(trip.feature), "low": trip.low, "high": trip.high}


def trip_from_json(data: Any) -> TripRule:
    match data:
        case {"kind": "Stuck", "channel": channel, "motor": motor, "effort": effort, "seconds": seconds}:
            return Stuck(channel, motor, effort=effort, seconds=seconds, tolerance=data.get("tolerance"))
        case {"kind": "OutOfRange", "feature": feature, "low": low, "high": high}:
            return OutOfRange(feature_from_json(feature), low=low, high=high)
    raise InputError("The description of a trip is malformed, or from a newer hdedge.")

"""An interface's trips on the host, by the rules of kernel/hde_trips.c."""

from typing import NamedTuple

import numpy as np

from .channels import Interface
from .front_end import FrontEnd, checked_elapsed
from .front_end_twin import FrontEndTwin
from .trips import OutOfRange, Stuck, TripRule


class Violation(NamedTuple):
    """A trip that has gone off."""

    trip: TripRule
    channel: int  # the index of its reading
    message: str  # a clause with the cause, and then the remedy


class StuckTerms(NamedTuple):
    """A `Stuck` in the units that a checker counts in."""

    channel: int
    motor: int
    is_servo: bool  # if so, `low` and `high` count from the action at the reading's last move
    low: float  # the actions from `low` to `high` do not drive the motor
    high: float
    periods: int

    @classmethod
    def of(cls, trip: Stuck, interface: Interface) -> "StuckTerms":
        observations, actions = interface.names
        motor = interface.actions[actions.index(trip.motor)]
        is_servo = motor.rest is not None
        centre = 0.0 if is_servo else motor.neutral
        reach = trip.effort * (motor.high - motor.low) / 2
        return cls(
            channel=observations.index(trip.channel),
            motor=actions.index(trip.motor),
            is_servo=is_servo,
            low=float(np.float32(centre - reach)),
            high=float(np.float32(centre + reach)),
            periods=max(1, round(trip.seconds * 1e6 / interface.period_us)),
        )


class _StuckWatch:
    """A `Stuck` through one episode."""

    def __init__(self, trip: Stuck, interface: Interface) -> None:
        self._trip = trip
        self._terms = StuckTerms.of(trip, interface)
        self._tolerance = float(np.float32(trip.tolerance))
        self.reset()

    def reset(self) -> None:
        self._still_at: float | None = None
        self._origin = 0.0
        self._driven_periods = 0

    def check(self, observation: np.ndarray, applied: np.ndarray, elapsed: int) -> Violation | None:
        terms = self._terms
        reading = float(observation[terms.channel])
        action = float(applied[terms.motor])
        if self._still_at is None or abs(reading - self._still_at) > self._tolerance:
            self._still_at = reading
            self._origin = action if terms.is_servo else 0.0
            self._driven_periods = 0
        elif not terms.low <= action - self._origin <= terms.high:
            self._driven_periods += elapsed
        if self._driven_periods < terms.periods:
            return None
        trip = self._trip
        message = (
            f"the reading '{trip.channel}' stayed at {reading:g} while '{trip.motor}' was driven for "
            f"{trip.seconds:g} s. Check that sensor's plug, the motor's power, and that the joint is free"
        )
        return Violation(trip, terms.channel, message)


class _RangeWatch:
    """An `OutOfRange` through one episode, with its feature's own state."""

    def __init__(self, trip: OutOfRange, interface: Interface) -> None:
        self._trip = trip
        self._channel = interface.names[0].index(trip.channel)
        alone = FrontEnd([trip.feature])
        self._front_end = FrontEndTwin(
            Interface(interface.observations, interface.actions, interface.period_us, front_end=alone)
        )

    def reset(self) -> None:
        self._front_end.reset()

    def check(self, observation: np.ndarray, applied: np.ndarray, elapsed: int) -> Violation | None:
        trip = self._trip
        (value,) = self._front_end.features(observation, elapsed)
        if np.float32(trip.low) <= value <= np.float32(trip.high):
            return None
        message = (
            f"the {type(trip.feature).__name__.lower()} from '{trip.channel}' reached {value:g}, outside "
            f"{trip.low:g} to {trip.high:g}. Put the robot right, or widen the task's trips"
        )
        return Violation(trip, self._channel, message)


class TripChecker:
    """Checks `interface.trips`. Call `reset` at each arming, and `check` on each sample before acting on it."""

    def __init__(self, interface: Interface) -> None:
        self._watches = [
            _StuckWatch(trip, interface) if isinstance(trip, Stuck) else _RangeWatch(trip, interface)
            for trip in interface.trips
        ]

    def reset(self) -> None:
        for watch in self._watches:
            watch.reset()

    def check(self, observation: np.ndarray, applied: np.ndarray, elapsed: int = 1) -> Violation | None:
        """The first trip that goes off. `observation` is flat and finite, and `applied` was in force until now."""
        if not self._watches:
            return None
        observation = np.asarray(observation, np.float32)
        applied = np.asarray(applied, np.float32)
        elapsed = checked_elapsed(elapsed)
        for watch in self._watches:
            if violation := watch.check(observation, applied, elapsed):
                return violation
        return None

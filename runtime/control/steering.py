"""The host's rules for set-points: the range, going stale, and the rate. hde_steering.c has the same for a board."""

import math
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..errors import InputError, suggest
from ..interface.channels import Interface
from ..interface.set_points import SetPoint, set_point_bounds
from ..set_point_schedule import SetPointSchedule
from .clock import HostClock
from .robot import Measurement, Robot, StepResult

STALE_S = 0.5

# Values that stay as they are, or a function that gives the fresh ones in each tick. None is no news.
SetPointSource = Mapping[str, float] | Callable[[], Mapping[str, float] | None]


def index_of_set_point(name: str, set_points: Sequence[SetPoint]) -> int:
    names = [set_point.name for set_point in set_points]
    if not names:
        raise InputError(f"The policy has no set-points, so none is called {name!r}. Declare them in its task.")
    if name not in names:
        raise InputError(f"There is no set-point {name!r:.80}. {suggest(str(name), names)}")
    return names.index(name)


def check_fixed_set_points(values: Mapping[str, float], set_points: Sequence[SetPoint]) -> None:
    """Refuses an unknown name or a value that is no finite number, and warns of one that will be clipped."""
    for name, value in values.items():
        set_point = set_points[index_of_set_point(name, set_points)]
        if not (isinstance(value, numbers.Real) and math.isfinite(value)):
            raise InputError(f"The set-point '{name}' must be a finite number, not {value!r:.40}.")
        if not set_point.low <= value <= set_point.high:
            bounds = f"{set_point.low:g} to {set_point.high:g}"
            warnings.warn(f"{name}={value:g} is clipped to the set-point's range, {bounds}.", stacklevel=2)


def describe_set_points(values: Mapping[str, float]) -> str:
    """Such as `speed=0.3 turn=-1`."""
    return " ".join(f"{name}={value:g}" for name, value in values.items())


class SetPointFeed(Protocol):
    """Gives a robot's set-points, step by step."""

    def reset(self) -> None:
        """Begin an episode."""
        ...

    def advance(self, elapsed: int = 1) -> np.ndarray:
        """The float32 values for a sample that comes `elapsed` periods after the last."""
        ...


class Steering:
    """A SetPointFeed from a source. Each episode starts at rest. Staleness goes by the host's clock."""

    def __init__(
        self, interface: Interface, source: SetPointSource | None = None, clock: HostClock | None = None
    ) -> None:
        set_points = interface.set_points
        if callable(source):
            if not set_points:
                raise InputError("The policy has no set-points, so it cannot be steered. Declare them in its task.")
            self._read = source
        else:
            fixed = dict(source or {})
            check_fixed_set_points(fixed, set_points)
            self._read = lambda: fixed
        self._set_points = set_points
        self._now = (clock or HostClock()).now
        self._low, self._high = set_point_bounds(set_points)
        self._rest = np.array([each.rest for each in set_points], np.float32)
        self._holds = np.array([each.stale == "hold" for each in set_points], bool)
        period_s = interface.period_us / 1e6
        self._stride = np.array([np.inf if each.rate is None else each.rate * period_s for each in set_points])
        self._wanted = np.zeros(len(set_points))
        self._stale_at_ns = np.full(len(set_points), -np.inf)
        self._values = self._rest

    def fresh(self) -> np.ndarray:
        """Asks the source. Returns what it wants for each set-point, within the range, and NaN for a stale one."""
        news = self._read()
        now = self._now()
        if news is not None and not isinstance(news, Mapping):
            raise InputError(f"The function for set-points must return {{name: value}} or None, not {news!r:.40}.")
        for name, value in (news or {}).items():
            index = index_of_set_point(name, self._set_points)
            if not isinstance(value, numbers.Real):
                raise InputError(f"The set-point '{name}' must be a number, not {value!r:.40}.")
            if math.isfinite(value):  # as on a board, anything else is no refresh
                self._wanted[index] = value
                self._stale_at_ns[index] = now + STALE_S * 1e9
        return np.where(now < self._stale_at_ns, self._wanted.clip(self._low, self._high), np.nan)

    def reset(self) -> None:
        self._values = self._rest

    def advance(self, elapsed: int = 1) -> np.ndarray:
        values = self._values
        fresh = self.fresh()
        target = np.where(np.isnan(fresh), np.where(self._holds, values, self._rest), fresh)
        stride = self._stride * elapsed
        self._values = target.clip(values - stride, values + stride).astype(np.float32)
        return self._values


class DrawnSetPoints:
    """A SetPointFeed that draws them as a simulation does. Each episode takes `next_seed`, which then counts up."""

    def __init__(self, schedule: SetPointSchedule, time_limit: int) -> None:
        self.next_seed = 0
        self._schedule = schedule
        self._time_limit = time_limit
        self._has_begun = False

    def reset(self) -> None:
        self._schedule.begin(0, self.next_seed, time_limit=self._time_limit)
        self.next_seed += 1
        self._has_begun = False

    def advance(self, elapsed: int = 1) -> np.ndarray:
        if self._has_begun:
            self._schedule.advance(np.array([0]), np.array([elapsed]))
        self._has_begun = True
        return self._schedule.values[0].copy()


class SteeredRobot:
    """A robot whose readings get the set-points of `interface`, which no robot sends. It is a Robot itself."""

    def __init__(self, robot: Robot, interface: Interface, feed: SetPointFeed) -> None:
        self.interface = interface
        self._robot = robot
        self._feed = feed
        self._at = interface.set_point_columns.start

    def arm(self) -> None:
        self._feed.reset()
        self._robot.arm()

    def resume(self) -> None:
        self._feed.reset()
        self._robot.resume()

    def pause(self) -> None:
        self._robot.pause()

    def disarm(self) -> None:
        self._robot.disarm()

    def observe(self) -> Measurement:
        measurement = self._robot.observe()
        sensed = measurement.readings
        set_points = self._feed.advance(measurement.elapsed)
        return measurement._replace(readings=np.concatenate([sensed[: self._at], set_points, sensed[self._at :]]))

    def act(self, action: np.ndarray) -> StepResult | None:
        return self._robot.act(action)


def steered(robot: Robot, interface: Interface, feed: SetPointFeed) -> Robot:
    """The robot as a policy with this interface sees it."""
    return SteeredRobot(robot, interface, feed) if interface.set_points else robot


def with_set_points_of(policy: Interface, robot: Interface) -> Interface:
    """A matching robot's interface with the policy's set-points, which come before any base's action that it sends."""
    if policy.set_points and policy.base_action_inputs and len(robot.observations) > len(policy.sensors):
        robot = replace(robot, base_action_inputs=True)
    return robot.with_set_points(policy.set_points)

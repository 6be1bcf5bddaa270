"""Numbers that look as if they were in another unit. They are refused, and never converted on a guess."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...runtime.errors import InputError
from ...runtime.shell import quoted
from .columns import TIME, LogColumn

_SLOWEST_STEP_S = 0.19  # of a log that is in seconds beyond doubt
_FASTEST_JOINT = 80.0  # rad/s
_WIDEST_SWING = 30.0  # rad. A wheel goes farther, and so does a slow joint that is logged in degrees
_ANGULAR = {"rad": "deg", "rad/s": "deg/s"}


def _flag(ours: str, column: LogColumn, unit: str) -> str:
    return f"--column {quoted(f'{ours}={column.name}:{unit}')}"


def check_time_unit(path: Path, column: LogColumn, step: float, period_s: float) -> None:
    """`step` is the usual time between two rows, and `period_s` the task's, or 0."""
    if column.has_unit or step <= max(_SLOWEST_STEP_S, 5 * period_s):
        return
    likely = "ms" if step < 200 else "us" if step < 2e5 else "ns"
    raise InputError(
        f"{path}: '{column.name}' grows by {step:g} a row, which is slow for seconds. Is it in milliseconds (ms), "
        f"microseconds (us) or nanoseconds (ns)? Say which, as in {_flag(TIME, column, likely)}, "
        f"or {_flag(TIME, column, 's')} if it is in seconds."
    )


class UnitCheck:
    """Looks over the segments of one file. Each is a dict of columns by our names, already scaled."""

    def __init__(
        self,
        path: Path,
        segments: list[dict[str, np.ndarray]],
        columns: Mapping[str, LogColumn],
        units: Mapping[str, str],
    ) -> None:
        self._path = path
        self._segments = segments
        self._columns = columns
        self._units = units

    def check(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """`ranges` has the values that some of the channels can take."""
        for ours, column in self._columns.items():
            if not column.has_unit:
                self._check_speed(ours)
                self._check_swing(ours)
                if ours in ranges:
                    self._check_range(ours, *ranges[ours])
        for ours in self._columns:
            speed = ours.removesuffix(".pos") + ".vel"
            if ours.startswith("obs:") and ours.endswith(".pos") and speed in self._columns:
                self._check_agreement(ours, speed)

    def _values(self, ours: str) -> np.ndarray:
        return np.concatenate([segment[ours] for segment in self._segments])

    def _changes(self, ours: str) -> np.ndarray:
        return np.concatenate([np.diff(segment[ours]) for segment in self._segments])

    def _rates(self, ours: str) -> np.ndarray:
        """How fast it changes from each row to the next. An angle that wraps round counts as still."""
        changes = self._changes(ours)
        if self._units[ours] == "rad":
            changes[np.abs(np.abs(changes) - math.tau) < 1] = 0
        return changes / self._changes(TIME)

    def _check_speed(self, ours: str) -> None:
        unit = self._units[ours]
        if ours.startswith("obs:") and unit in _ANGULAR:
            speed = np.percentile(np.abs(self._rates(ours) if unit == "rad" else self._values(ours)), 98)
            if speed > _FASTEST_JOINT:
                raise self._error(ours, f"would turn at {speed:,.0f} rad/s if it were in radians")

    def _check_swing(self, ours: str) -> None:
        """A column under our own name is in our own unit, unless something else speaks against that."""
        if ours.startswith("obs:") and self._units[ours] == "rad" and self._columns[ours].name != ours:
            values = self._values(ours)
            if np.ptp(values) > _WIDEST_SWING and np.abs(values).max() <= 360:
                raise self._error(ours, f"would make {np.ptp(values) / math.tau:.0f} turns if it were in radians")

    def _check_range(self, ours: str, low: float, high: float) -> None:
        values = self._values(ours)
        is_far = np.abs(values - (low + high) / 2) > 2 * (high - low)
        if is_far.mean() > 0.1:
            farthest = values[np.abs(values).argmax()]
            raise self._error(ours, f"reaches {farthest:g}, and {ours} only goes from {low:g} to {high:g}")

    def _check_agreement(self, place: str, speed: str) -> None:
        """A joint's speed must be about the rate at which its place changes."""
        if self._columns[speed].has_unit and self._columns[place].has_unit:
            return
        rates = self._rates(place)
        speeds = np.concatenate([(segment[speed][1:] + segment[speed][:-1]) / 2 for segment in self._segments])
        sizes = np.linalg.norm(rates) * np.linalg.norm(speeds)
        if abs(rates @ speeds) <= 0.8 * sizes:  # too noisy to tell
            return
        ratio = (rates @ speeds) / (rates @ rates)
        if not 1 / 4 < ratio < 4:
            doubted, other = (speed, place) if abs(ratio) > 0.5 else (place, speed)
            raise self._error(
                other if self._columns[doubted].has_unit else doubted,
                f"disagrees with another column: '{self._columns[speed].name}' is {ratio:.3g} times the rate at "
                f"which '{self._columns[place].name}' changes",
            )

    def _error(self, ours: str, finding: str) -> InputError:
        column = self._columns[ours]
        unit = self._units[ours]
        scaled = f"For other units, counts or another sign, give a factor, as in {_flag(ours, column, '-0.0015')}"
        if unit not in _ANGULAR:
            return InputError(
                f"{self._path}: '{column.name}' {finding}. Is it in degrees, or another unit? If in degrees, add "
                f"{_flag(ours, column, 'deg')}, and if it is right as it is, {_flag(ours, column, '1')}. {scaled}"
            )
        doubted = [name for name, each in self._columns.items() if self._units[name] in _ANGULAR and not each.has_unit]
        in_degrees = " ".join(_flag(name, self._columns[name], _ANGULAR[self._units[name]]) for name in doubted)
        return InputError(
            f"{self._path}: '{column.name}' {finding}. Is the log in degrees or radians?\n"
            f"If in degrees, add: {in_degrees}\nIf in radians, add: {_flag(ours, column, unit)}\n{scaled}"
        )

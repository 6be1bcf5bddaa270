"""The set-points of episodes that nobody steers: drawn, changed now and then, and limited in rate."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import InputError, suggest
from .interface.set_points import SetPoint, set_point_bounds

HOLD_SECONDS = 3.0  # on average, unless the task says otherwise
_ALL_AT_REST = 0.15  # the share of draws
_EACH_AT_REST = 0.2  # the share of the other draws, where there are several set-points
_HOLDS_WITHOUT_PERIOD = 4  # in an episode of a task that has no clock
_NEVER = 2**62
_STREAM = 4  # of an episode's seed. The perturbations have those below

Draw = Callable[[np.random.Generator], Mapping[str, float]]


class SetPointSchedule:
    """`values` has a row for each copy, which follows from its episode's seed alone."""

    def __init__(
        self,
        set_points: Sequence[SetPoint],
        copies: int,
        *,
        period_s: float,
        hold_seconds: float = HOLD_SECONDS,
        draw: Draw | None = None,
    ) -> None:
        """`draw` is the task's own way to choose some or all of them."""
        if not (isinstance(hold_seconds, numbers.Real) and hold_seconds > 0):
            raise InputError(f"set_point_seconds must be a number above 0, not {hold_seconds!r}.")
        self.names = [each.name for each in set_points]
        self._low, self._high = set_point_bounds(set_points)
        self._rest = np.array([each.rest for each in set_points], np.float32)
        self._largest_steps = np.array([each.rate * period_s if each.rate else np.inf for each in set_points], "f")
        self._has_rate = np.isfinite(self._largest_steps)
        self._ramps = bool(self._has_rate.any())
        self._hold_steps = hold_seconds / period_s if period_s else 0.0
        self._own_draw = draw
        self._fixed: np.ndarray | None = None
        self._steered = np.full(len(set_points), np.nan, np.float32)  # NaN where nobody steers
        self._streams: dict[int, np.random.Generator] = {}
        self._shares = np.ones(copies)
        self._time_limit = 0
        self._periods = np.zeros(copies, int)
        self._next_changes = np.full(copies, _NEVER)
        self._drawn = np.tile(self._rest, (copies, 1))
        self._targets = self._drawn.copy()
        self.values = self._drawn.copy()

    @property
    def is_chosen(self) -> np.ndarray:
        """For each set-point, whether the user has fixed it or steers it."""
        return ~np.isnan(self._steered) | (self._fixed is not None)

    def fix(self, values: Any) -> None:
        """From the next episode on, nothing is drawn. The set-points that `values` does not name stay at rest."""
        given = self._row(values)
        self._fixed = np.where(np.isnan(given), self._rest, given)

    def steer(self, values: Mapping[str, float]) -> None:
        """At once, in every copy, until the next call. Those that are not named go back to what was drawn."""
        self._steered = self._row(values)
        self._aim(slice(None))

    def begin(self, copy: int, seed: int | None, *, time_limit: int, share: float = 1.0) -> None:
        """`share` narrows the ranges toward rest."""
        self._time_limit = time_limit
        self._periods[copy] = 0
        self._shares[copy] = share
        self.values[copy] = self._rest
        self._next_changes[copy] = _NEVER
        if self._fixed is None:
            self._streams[copy] = np.random.default_rng(None if seed is None else [seed, _STREAM])
            self._change(copy)
        else:
            self._drawn[copy] = self._fixed
            self._aim(copy)

    def advance(self, copies: np.ndarray, elapsed: np.ndarray) -> None:
        periods = self._periods[copies] + elapsed
        self._periods[copies] = periods
        for copy in copies[periods >= self._next_changes[copies]].tolist():
            self._change(copy)
        if self._ramps:
            values = self.values[copies]
            reach = self._largest_steps * elapsed[:, None]
            self.values[copies] = np.minimum(np.maximum(self._targets[copies], values - reach), values + reach)

    def _aim(self, rows: int | slice) -> None:
        is_steered = ~np.isnan(self._steered)
        self._targets[rows] = np.where(is_steered, self._steered, self._drawn[rows])
        self.values[rows] = np.where(self._has_rate & ~is_steered, self.values[rows], self._targets[rows])

    def _change(self, copy: int) -> None:
        rng = self._streams[copy]
        self._drawn[copy] = self._rest + self._shares[copy] * (self._draw(rng) - self._rest)
        self._aim(copy)
        usual = min(self._hold_steps or self._time_limit / _HOLDS_WITHOUT_PERIOD, self._time_limit * 2)
        change = self._periods[copy] + math.ceil(rng.uniform(0.5, 1.5) * usual)
        # An episode is judged at its end, so the last set-points get time to be reached.
        self._next_changes[copy] = change if change <= self._time_limit - usual / 2 else _NEVER

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < _ALL_AT_REST:
            return self._rest
        drawn = rng.uniform(self._low, self._high)
        if len(drawn) > 1:
            drawn = np.where(rng.random(len(drawn)) < _EACH_AT_REST, self._rest, drawn)
        # None of the task's own rests alone, which could put a target out of reach.
        if self._own_draw and not self.is_chosen.all():
            own = self._row(self._own_draw(rng))
            drawn = np.where(np.isnan(own), drawn, own)
        return drawn

    def _row(self, values: Any) -> np.ndarray:
        """Clipped, with NaN for each set-point that is not named."""
        if not isinstance(values, Mapping):
            raise InputError(f"Set-points are given by name, such as {{'{self.names[0]}': 0.1}}, not as {values!r}.")
        row = np.full(len(self.names), np.nan)
        for name, value in values.items():
            if name not in self.names:
                raise InputError(f"The task has no set-point '{name}'. {suggest(name, self.names)}")
            if isinstance(value, bool) or not (isinstance(value, int | float | np.number) and abs(value) < 1e300):
                raise InputError(f"The set-point '{name}' must be a finite number, not {value!r}.")
            row[self.names.index(name)] = value
        return row.clip(self._low, self._high).astype(np.float32)

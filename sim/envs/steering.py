"""The set-points of a batched environment, and how well each episode follows them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ...runtime.set_point_schedule import HOLD_SECONDS, SetPointSchedule
from .layers import declared
from .simulation import Simulation


class SimulatedSteering:
    """It draws the set-points of an environment that has a method `steer`. Any other draws its own.

    `values` holds those of each copy's latest sample, under which its next action is chosen.
    """

    def __init__(self, env: gym.Env, interface: Interface, simulation: Simulation, copies: int, fixed: Any) -> None:
        self._interface = interface
        self._simulation = simulation
        self._is_told = callable(declared(env, "steer"))
        hold_seconds = declared(env, "set_point_seconds")
        self._schedule = SetPointSchedule(
            interface.set_points,
            copies,
            period_s=interface.period_us / 1e6,
            hold_seconds=HOLD_SECONDS if hold_seconds is None else hold_seconds,
            draw=declared(env, "draw_set_points"),
        )
        self._environments_own = self._schedule.values.copy()
        if fixed:
            self._schedule.fix(fixed)
            self._warn_if_untold()

    @property
    def values(self) -> np.ndarray:
        if self._is_told:
            return self._schedule.values
        return np.where(self._schedule.is_chosen, self._schedule.values, self._environments_own)

    def _warn_if_untold(self) -> None:
        if not self._is_told:
            warnings.warn(
                "The policy gets your set-points, but the environment's reward still judges those that it draws "
                "itself. Give it a method steer(values), which takes them by name.",
                stacklevel=1,
            )

    def steer(self, values: Mapping[str, float]) -> None:
        self._schedule.steer(values)
        if values:
            self._warn_if_untold()

    def begin(self, copy: int, seed: int | None, *, time_limit: int, share: float) -> None:
        self._schedule.begin(copy, seed, time_limit=time_limit, share=share)
        self.tell(np.array([copy]))

    def tell(self, copies: np.ndarray) -> np.ndarray:
        """Before a step, so that its reward judges the set-points that the action was chosen under. Returns them."""
        values = self.values[copies]
        if self._is_told:
            self._simulation.steer(copies, values)
        return values

    def advance(self, copies: np.ndarray, elapsed: np.ndarray) -> None:
        self._schedule.advance(copies, elapsed)

    def write(self, copies: np.ndarray, observations: np.ndarray) -> None:
        """Puts the set-points into the environment's observations."""
        if not self._is_told:
            self._environments_own[copies] = self._interface.clipped_set_points(observations)
        observations[:, self._interface.set_point_columns] = self.values[copies]


class TrackingErrors:
    """The mean absolute error of each set-point that `tracks` something, over each copy's episode."""

    def __init__(self, interface: Interface, measured: Sequence[str], copies: int) -> None:
        """`measured` names the columns of the rows that `add` will get."""
        tracking = [(index, each) for index, each in enumerate(interface.set_points) if each.tracks]
        for _, each in tracking:
            if each.tracks not in measured or each.tracks == each.name:
                others = [name for name in measured if name != each.name]
                raise InputError(
                    f"The set-point '{each.name}' tracks '{each.tracks}', which this task does not measure. "
                    f"{suggest(str(each.tracks), others)}"
                )
        self._names = [each.name for _, each in tracking]
        self._wanted_columns = np.array([index for index, _ in tracking], int)
        self._measured_columns = np.array([measured.index(each.tracks) for _, each in tracking], int)
        self._sums = np.zeros((copies, len(tracking)))

    def begin(self, copy: int) -> None:
        self._sums[copy] = 0

    def add(self, copies: np.ndarray, set_points: np.ndarray, measured: np.ndarray, unstable: np.ndarray) -> None:
        errors = abs(measured.take(self._measured_columns, 1) - set_points.take(self._wanted_columns, 1))
        errors[unstable] = 0
        self._sums[copies] += errors

    def means(self, copy: int, samples: int) -> dict[str, float]:
        return dict(zip(self._names, (self._sums[copy] / max(samples, 1)).tolist(), strict=True))

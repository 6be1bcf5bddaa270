"""Gathers what an MJCF task's functions read, and calls them."""

from typing import Any

import numpy as np

from ...runtime.interface.channels import Interface
from ...runtime.task_inputs import TaskInputs
from .functions import Judgement, TaskFunctions


class SimulationJudge:
    """For some copies. A row of `values` is a Readout's: the sensors, without noise, and then the truth."""

    def __init__(self, functions: TaskFunctions, interface: Interface | None, copies: int) -> None:
        """`interface` is None for a task with neither set-points nor a front end."""
        self._functions = functions
        self._inputs = TaskInputs(interface, copies) if interface and interface.front_end else None
        self._sensor_count = len(interface.sensors) if interface else 0
        self.set_points = np.zeros((copies, len(interface.set_points) if interface else 0), np.float32)
        self._observed = self._sensor_count + self.set_points.shape[1]
        self._latest = np.zeros((copies, len(functions.channel_names) + len(functions.feature_names)))

    def begin(self, copy: int, values: np.ndarray) -> None:
        row = self._with_set_points(np.array([copy]), values[None])[0]
        if self._inputs:
            inputs = self._inputs.begin(copy, row[: self._observed])[0]
            row = np.concatenate([row, inputs[self._observed :]])
        self._latest[copy] = row

    def step(self, copies: np.ndarray, values: np.ndarray, actions: np.ndarray) -> Judgement:
        rows = self._with_set_points(copies, values)
        if self._inputs:
            inputs = self._inputs.after(copies, rows[:, : self._observed], actions)
            rows = np.concatenate([rows, inputs[:, self._observed :]], axis=1)
        self._latest[copies] = rows
        judgement = self._functions.evaluate(rows, actions.astype(float))
        if self._inputs and self._functions.batched and not self._functions.features_read:
            self._drop_unread_features(int(copies[0]))
        return judgement

    def verdict(self, copy: int) -> dict[str, Any]:
        """The `info` of an episode that ends now."""
        return self._functions.verdict(self._latest[copy : copy + 1])

    def _with_set_points(self, copies: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not self.set_points.size:
            return values
        sensors = values[:, : self._sensor_count]
        truth = values[:, self._sensor_count :]
        return np.concatenate([sensors, self.set_points[copies], truth], axis=1)

    def _drop_unread_features(self, copy: int) -> None:
        """Functions on arrays take the same path in each call, so one call shows whether they need the front end."""
        self.verdict(copy)
        if not self._functions.features_read:
            self._inputs = None
            self._latest = self._latest[:, : len(self._functions.channel_names)]

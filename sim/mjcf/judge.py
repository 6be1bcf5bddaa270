"""Gathers what an MJCF task's functions read, and calls them."""

from typing import Any

import numpy as np

from ...runtime.interface.channels import Interface
from ...runtime.task_inputs import TaskInputs
from .functions import Judgement, TaskFunctions


class SimulationJudge:
    """For some copies. A row of `values` is a Readout's: the sensors, without noise, and then the truth."""

    def __init__(self, functions: TaskFunctions, interface: Interface | None, copies: int) -> None:
        """`interface` is None where the functions read nothing but `values`."""
        self._functions = functions
        self._inputs = TaskInputs(interface, copies) if interface else None
        self._sensor_count = len(interface.sensors) if interface else 0
        self._latest = np.zeros((copies, len(functions.channel_names)))
        self.set_points = np.zeros((copies, len(interface.set_points) if interface else 0), np.float32)

    def begin(self, copy: int, values: np.ndarray) -> None:
        if self._inputs:
            sensors, truth = np.split(values, [self._sensor_count])
            inputs = self._inputs.begin(copy, np.concatenate([sensors, self.set_points[copy]]))
            values = np.concatenate([inputs[0], truth])
        self._latest[copy] = values

    def step(self, copies: np.ndarray, values: np.ndarray, actions: np.ndarray) -> Judgement:
        if self._inputs:
            observations = values[:, : self._sensor_count]
            if self.set_points.size:
                observations = np.concatenate([observations, self.set_points[copies]], axis=1)
            inputs = self._inputs.after(copies, observations, actions)
            values = np.concatenate([inputs, values[:, self._sensor_count :]], axis=1)
        self._latest[copies] = values
        return self._functions.evaluate(values, actions.astype(float))

    def verdict(self, copy: int) -> dict[str, Any]:
        """The `info` of an episode that ends now."""
        return self._functions.verdict(self._latest[copy : copy + 1])

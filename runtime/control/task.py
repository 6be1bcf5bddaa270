"""The one definition of a task on a real robot: its reward, end, success, time limit and reset."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError, NotFiniteError
from ..interface.channels import Interface
from ..rewards import total
from ..task_inputs import NamedValues, TaskInputs

Named = dict[str, Any]  # a value for each channel, by its name
_MAX_REWARD = 1e30
_ONLY_COPY = np.array([0])


@dataclass(frozen=True)
class RobotTask:
    """The user's functions, any of which may be left out. Each observation is the one after the action."""

    reward: Callable[[Named, Named], Any] | None = None  # of the observation and the applied action; may give terms
    terminated: Callable[[Named], Any] | None = None  # whether the episode ends here
    succeeded: Callable[[Named], Any] | None = None  # of the last observation; by default, that it did not terminate
    time_limit: int | None = None  # steps
    reset: Callable[[], object] | None = None  # runs before each episode, while the motors have their safe action
    batched: bool = False  # the functions are written for arrays, so each value is an array of one row


class TaskJudge:
    """Calls a task's functions on a robot's samples. Each sample goes through `first` or `after` once, in order.

    These give its `inputs`: the observation, and then the features of the interface's front end.
    """

    def __init__(self, task: RobotTask, interface: Interface) -> None:
        self._task = task
        self._interface = interface
        self._inputs = TaskInputs(interface)
        self.names = self._inputs.names
        self._motors = interface.names[1]
        self._neutral = np.array([channel.neutral for channel in interface.actions], np.float32)
        self._set_points = np.empty(0, np.float32)  # of the latest sample

    def first(self, readings: np.ndarray) -> np.ndarray:
        self._set_points = readings[self._interface.set_point_columns]
        return self._inputs.begin(0, readings)[0]

    def after(self, readings: np.ndarray, applied: np.ndarray | None, elapsed: int) -> np.ndarray:
        """As in a simulation, an action is judged by the set-points that it was chosen under."""
        columns = self._interface.set_point_columns
        judged = readings.copy()
        judged[columns] = self._set_points
        self._set_points = readings[columns]
        applied = self._neutral if applied is None else applied
        return self._inputs.after(_ONLY_COPY, judged[None], applied[None], np.array([elapsed]))[0]

    def reward(self, inputs: np.ndarray, applied: np.ndarray | None) -> float:
        if self._task.reward is None or applied is None:
            return 0.0
        answer = self._task.reward(self._observation(inputs), dict(self._pairs(self._motors, applied)))
        reward = float(_only_entry(total(answer), "reward"))
        if not abs(reward) < _MAX_REWARD:
            kind = "too large" if math.isfinite(reward) else "not finite"
            where = dict(zip(self.names, inputs.tolist(), strict=True))
            raise NotFiniteError(f"The task's reward is {reward}, which is {kind}, at {where}.")
        return reward

    def terminated(self, inputs: np.ndarray) -> bool:
        if self._task.terminated is None:
            return False
        return bool(_only_entry(self._task.terminated(self._observation(inputs)), "terminated"))

    def succeeded(self, inputs: np.ndarray, terminated: bool) -> bool:
        if self._task.succeeded is None:
            return not terminated
        return bool(_only_entry(self._task.succeeded(self._observation(inputs)), "succeeded"))

    def tracking_error(self, inputs: Sequence[np.ndarray]) -> dict[str, float]:
        """The mean absolute error of each set-point that tracks something that a robot has."""
        columns = dict(zip(self.names, np.transpose(inputs), strict=True))
        tracking = [each for each in self._interface.set_points if each.tracks in columns]
        return {each.name: float(np.abs(columns[str(each.tracks)] - columns[each.name]).mean()) for each in tracking}

    def rehearse(self, readings: np.ndarray) -> None:
        """Call each function once, so that a channel that the robot lacks comes to light before a motor moves."""
        inputs = self.first(readings)
        try:
            self.succeeded(inputs, self.terminated(inputs))
            self.reward(inputs, self._neutral)
        except KeyError as error:
            raise self.missing_channel_error(str(error)) from None

    def missing_channel_error(self, quoted_name: str) -> InputError:
        return InputError(
            f"The task file asks for {quoted_name}, which the robot does not measure. It has the observations "
            f"{self.names} and the actions {self._motors}.\n"
            "Only a simulation knows a task's truth. Write a task file that reads only these, and name it with --env; "
            "docs/adapt.md has an example."
        )

    def _pairs(self, names: list[str], values: np.ndarray) -> list[tuple[str, Any]]:
        entries = values.astype(np.float64)[:, None] if self._task.batched else values.tolist()
        return list(zip(names, entries, strict=True))

    def _observation(self, inputs: np.ndarray) -> Named:
        pairs = self._pairs(self.names, inputs)
        channels = len(self._interface.observations)
        return NamedValues(pairs[:channels], dict(pairs[channels:]).__getitem__)


def _only_entry(answer: Any, function: str) -> Any:
    if not isinstance(answer, np.ndarray):
        return answer
    if answer.size != 1:
        raise InputError(f"The task's {function} gave {answer.size} values for one observation. It must give one.")
    return answer.item()

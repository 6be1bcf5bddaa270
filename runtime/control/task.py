"""The one definition of a task on a real robot: its reward, end, success, time limit and reset."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError, NotFiniteError
from ..interface.channels import Interface

Named = dict[str, Any]  # a value for each channel, by its name
_MAX_REWARD = 1e30


@dataclass(frozen=True)
class RobotTask:
    """The user's functions, any of which may be left out. Each observation is the one after the action."""

    reward: Callable[[Named, Named], Any] | None = None  # of the observation and the applied action
    terminated: Callable[[Named], Any] | None = None  # whether the episode ends here
    succeeded: Callable[[Named], Any] | None = None  # of the last observation; by default, that it did not terminate
    time_limit: int | None = None  # steps
    reset: Callable[[], object] | None = None  # runs before each episode, while the motors have their safe action
    batched: bool = False  # the functions are written for arrays, so each value is an array of one row


class TaskJudge:
    """Calls a task's functions on a robot's flat vectors."""

    def __init__(self, task: RobotTask, interface: Interface) -> None:
        self._task = task
        self._interface = interface
        self._sensors, self._motors = interface.names

    def reward(self, readings: np.ndarray, applied: np.ndarray | None) -> float:
        if self._task.reward is None or applied is None:
            return 0.0
        answer = self._task.reward(self._named(self._sensors, readings), self._named(self._motors, applied))
        reward = float(_only_entry(answer, "reward"))
        if not abs(reward) < _MAX_REWARD:
            kind = "too large" if math.isfinite(reward) else "not finite"
            where = dict(zip(self._sensors, readings.tolist(), strict=True))
            raise NotFiniteError(f"The task's reward is {reward}, which is {kind}, at {where}.")
        return reward

    def terminated(self, readings: np.ndarray) -> bool:
        if self._task.terminated is None:
            return False
        return bool(_only_entry(self._task.terminated(self._named(self._sensors, readings)), "terminated"))

    def succeeded(self, readings: np.ndarray, terminated: bool) -> bool:
        if self._task.succeeded is None:
            return not terminated
        return bool(_only_entry(self._task.succeeded(self._named(self._sensors, readings)), "succeeded"))

    def rehearse(self, readings: np.ndarray) -> None:
        """Call each function once, so that a channel that the robot lacks comes to light before a motor moves."""
        neutral = np.array([channel.neutral for channel in self._interface.actions])
        try:
            self.succeeded(readings, self.terminated(readings))
            self.reward(readings, neutral)
        except KeyError as error:
            raise InputError(
                f"The task file asks for {error}. The robot has {self._sensors} and {self._motors}."
            ) from None

    def _named(self, names: list[str], values: np.ndarray) -> Named:
        entries = values.astype(np.float64)[:, None] if self._task.batched else values.tolist()
        return dict(zip(names, entries, strict=True))


def _only_entry(answer: Any, function: str) -> Any:
    if not isinstance(answer, np.ndarray):
        return answer
    if answer.size != 1:
        raise InputError(f"The task's {function} gave {answer.size} values for one observation. It must give one.")
    return answer.item()

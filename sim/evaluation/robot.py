"""A simulation as a Robot."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...runtime.control.robot import Measurement, StepResult
from ...runtime.control.steering import SetPointFeed
from ...runtime.errors import InputError
from ..envs.task import Task


def with_every_sample(env_args: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments for a simulation behind a board, which takes each step for one period."""
    if env_args and env_args.get("lost_samples"):
        raise InputError(
            "lost_samples does not apply behind a board. Leave it out; `hdedge robot --loss` loses frames."
        )
    return {**(env_args or {}), "lost_samples": 0}


class SimulatedRobot:
    """Its time passes only when it is stepped. Each episode takes `next_seed`, which then counts up.

    With no `steering`, the task chooses its own set-points.
    """

    def __init__(self, task: Task, seed: int = 0, steering: SetPointFeed | None = None) -> None:
        self.interface = task.interface
        self.next_seed = seed
        self.returns: list[float] = []  # of the episodes that have ended
        self.running_return = 0.0
        self.unstable_episodes = 0
        self._task = task
        self._steering = steering
        self._period_ns = 1000 * task.interface.period_us
        self._time_ns = 0
        self._elapsed = 1
        self._readings = np.empty(0, np.float32)
        self._applied = np.array([channel.neutral for channel in task.interface.actions], np.float32)

    def arm(self) -> None:
        if self._steering:
            self._steering.reset()
            self._task.steer({each.name: each.rest for each in self.interface.set_points})
        self._readings = self._task.reset(self.next_seed)
        self.next_seed += 1
        self.running_return = 0.0
        self._elapsed = 1

    def resume(self) -> None:
        self.arm()

    def pause(self) -> None:
        """It moves only when it is stepped."""

    def disarm(self) -> None:
        """It moves only when it is stepped."""

    def observe(self) -> Measurement:
        now = time.perf_counter_ns()
        if self._steering:
            values = zip(self.interface.set_points, self._steering.advance(self._elapsed).tolist(), strict=True)
            self._readings = self._task.steer({each.name: value for each, value in values})
        # A task with no control period has no clock but the host's.
        time_ns = self._time_ns if self._period_ns else now
        return Measurement(self._readings, self._applied, time_ns, now, self._elapsed)

    def act(self, action: np.ndarray) -> StepResult:
        outcome = self._task.step(action)
        self._readings = outcome.observation
        self._applied = action
        self._elapsed = outcome.elapsed
        self._time_ns += outcome.elapsed * self._period_ns
        self.running_return += outcome.reward
        if outcome.unstable:
            self.unstable_episodes += 1
        if outcome.ended:
            self.returns.append(self.running_return)
        return StepResult(outcome.reward, outcome.terminated, outcome.truncated, outcome.unstable)

"""A robot's episodes: consent, the reset, arming, and the end. Every command that moves a robot goes through this."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..interface.channels import Interface
from .prompts import fresh_answers
from .robot import Measurement, Robot, StepResult
from .task import RobotTask, TaskJudge


class EpisodeRunner:
    """Call `begin` and `observe`, and then `act` and `observe` in turn until `ended`. After any error, call `abort`.

    `consent` is asked before the robot is first armed. Later episodes resume, which never clears a trip. The task's
    `reward` runs only when it is asked for, so it costs no tick any time. With `keep`, the episode's steps are kept.
    `judged_as` is the robot's interface with a front end, whose features the task's functions then get too.
    """

    def __init__(
        self,
        robot: Robot,
        task: RobotTask | None = None,
        *,
        consent: Callable[[], bool],
        keep: bool = False,
        judged_as: Interface | None = None,
    ) -> None:
        self.robot = robot
        self.task = task or RobotTask()
        self.time_limit = self.task.time_limit
        self.number = -1  # of the episode, from 0
        self.is_running = False
        self._consent = consent
        self._keep = keep
        self._judged_as = judged_as
        self._is_judged = bool(self.task.reward or self.task.terminated or self.task.succeeded)
        self._may_arm = False
        self._was_armed = False
        self._forget()

    @cached_property
    def judge(self) -> TaskJudge:
        return TaskJudge(self.task, self._judged_as or self.robot.interface)

    def _forget(self) -> None:
        self.steps = 0
        self.terminated = False
        self.truncated = False
        self.ended = False
        self.measurements: list[Measurement] = []  # one more than there are steps
        self.results: list[StepResult] = []  # of a simulation
        self.inputs = np.empty(0)  # of the task's functions, for the latest measurement
        self._kept_inputs: list[np.ndarray] = []

    def allow_arming(self) -> None:
        """Consent for the next episode to arm the robot, and so to clear any trip."""
        self._may_arm = True

    def require_consent(self) -> None:
        if self._may_arm or self._was_armed:
            return
        if not self._consent():
            raise InputError("The robot was not armed. Answer yes, or pass --arm.")
        self._may_arm = True

    def begin(self) -> None:
        self._forget()
        self.require_consent()
        self._pause()
        if self.task.reset:
            with fresh_answers():
                self.task.reset()
        if self._may_arm:
            self.robot.arm()
        else:
            self.robot.resume()
        self._may_arm = False
        self._was_armed = True
        self.is_running = True
        self.number += 1

    def act(self, action: np.ndarray) -> None:
        result = self.robot.act(action)
        self.steps += 1
        if result is None:
            return
        if self._keep:
            self.results.append(result)
        if result.terminated or result.truncated:
            self.terminated = result.terminated
            self.truncated = result.truncated
            self.ended = True

    def observe(self) -> Measurement:
        """The next measurement. If it is the episode's last, the robot is paused."""
        measurement = self.robot.observe()
        if self._is_judged:
            self._judge(measurement)
        if self._keep:
            self.measurements.append(measurement)
        if self.steps == self.time_limit:
            self.truncated = True
        if self.terminated or self.truncated:
            self.ended = True
            self._pause()
        return measurement

    def _judge(self, measurement: Measurement) -> None:
        if not self.steps:
            self.inputs = self.judge.first(measurement.readings)
            return
        self.inputs = self.judge.after(measurement.readings, measurement.applied, measurement.elapsed)
        if self.judge.terminated(self.inputs):
            self.terminated = True
        if self._keep:
            self._kept_inputs.append(self.inputs)

    def abort(self) -> None:
        """Disarm the robot. Another episode then needs consent again."""
        self.is_running = False
        self._was_armed = False
        self.robot.disarm()

    def rewards(self) -> list[float]:
        """One for each step that was kept."""
        if self.results:
            return [result.reward for result in self.results]
        steps = zip(self._kept_inputs, self.measurements[1:], strict=False)
        return [self.judge.reward(inputs, measurement.applied) for inputs, measurement in steps]

    def tracking_error(self) -> dict[str, float]:
        """Of a kept episode on a robot."""
        return self.judge.tracking_error(self._kept_inputs)

    def succeeded(self) -> bool:
        """The verdict on a kept episode, wherever it ended."""
        return self.judge.succeeded(self.inputs, self.terminated)

    def _pause(self) -> None:
        if self.is_running:
            self.is_running = False
            self.robot.pause()

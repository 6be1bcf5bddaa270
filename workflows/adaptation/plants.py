"""A simulation and a serial robot, behind what an episode needs of either."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ...firmware_bridge.host.robot import SerialRobot
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from .task_file import TaskFile

if TYPE_CHECKING:
    from ...sim.envs.task import Task


class Start(NamedTuple):
    """Which starting state a simulation takes. A robot has its reset instead."""

    to_evaluate: bool
    number: int


class Plant(Protocol):
    interface: Interface
    episode_limit: int
    hz: float  # for the host to keep; 0 if the plant keeps time, or nothing does
    is_live: bool  # time passes whether or not it is stepped
    observation: np.ndarray

    def begin(self, start: Start) -> None: ...

    def send(self, action: np.ndarray) -> None: ...

    def receive(self) -> int:
        """Wait for the next observation. Returns the periods that passed with no action."""
        ...

    def ending(self) -> tuple[bool, bool]:
        """Whether the episode has terminated, and whether it was truncated."""
        ...

    def rest(self) -> None:
        """The episode is over: make the plant safe."""
        ...

    def rewards(self) -> list[float]:
        """One for each step of the episode."""
        ...


class SimulatedPlant:
    def __init__(self, task: "Task", hz: float) -> None:
        self.interface, self.episode_limit, self.hz, self.is_live = task.interface, task.time_limit, hz, hz > 0
        self.observation = np.empty(0, np.float32)
        self._task, self._rewards = task, []

    def begin(self, start: Start) -> None:
        from ...sim.seeds import SELECTION, TRAINING

        seeds = SELECTION if start.to_evaluate else TRAINING
        self.observation, self._rewards = self._task.reset(seeds[start.number % len(seeds)]), []

    def send(self, action: np.ndarray) -> None:
        self._outcome = self._task.step(action)

    def receive(self) -> int:
        self.observation = self._outcome.observation
        self._rewards.append(self._outcome.reward)
        return int(self._outcome.unstable)  # MuJoCo's jump is no more to be learned from than a missed period

    def ending(self) -> tuple[bool, bool]:
        return self._outcome.terminated, self._outcome.truncated

    def rest(self) -> None:
        """It moves only when it is stepped."""

    def rewards(self) -> list[float]:
        return self._rewards


class RobotPlant:
    """`consent` is asked once, before the first episode. Later ones resume, which never clears a trip."""

    def __init__(self, robot: SerialRobot, task: TaskFile, consent: Callable[[SerialRobot], bool]) -> None:
        self.interface, self.episode_limit, self.hz = robot.interface, task.episode_limit, 0.0
        self.is_live = not robot.link.greeting.lockstep
        self._robot, self._task, self._consent, self._was_armed = robot, task, consent, False
        self._sensors, self._motors = robot.interface.names
        self._steps: list[tuple[dict[str, float], np.ndarray]] = []
        self.observation = robot.read()
        self._try_the_task()

    def _named(self) -> dict[str, float]:
        return dict(zip(self._sensors, self.observation.tolist(), strict=True))

    def _try_the_task(self) -> None:
        """A misspelt channel should come to light before a motor moves."""
        try:
            self._task.terminated(self._named())
            self._task.reward(self._named(), {channel.name: channel.neutral for channel in self.interface.actions})
        except KeyError as error:
            raise InputError(
                f"The task file asks for {error}. The robot has {self._sensors} and {self._motors}."
            ) from None

    def begin(self, start: Start) -> None:
        robot, self._steps = self._robot, []
        if not (self._was_armed or self._consent(robot)):
            raise InputError("The robot was not armed. Answer yes, or pass --arm.")
        self._task.reset(robot)
        (robot.resume if self._was_armed else robot.arm)()
        self._was_armed = True
        self.observation = robot.observe()

    def send(self, action: np.ndarray) -> None:
        self._robot.act(action)

    def receive(self) -> int:
        robot, missed = self._robot, self._robot.missed
        self.observation = robot.observe()
        assert robot.sample
        self._steps.append((self._named(), robot.sample.action))
        return robot.missed - missed

    def ending(self) -> tuple[bool, bool]:
        return bool(self._task.terminated(self._steps[-1][0])), False

    def rest(self) -> None:
        self._robot.pause()

    def rewards(self) -> list[float]:
        """Computed while the robot rests, so that the user's code costs no tick any time."""
        return [
            self._task.reward(observation, dict(zip(self._motors, applied.tolist(), strict=True)))
            for observation, applied in self._steps
        ]

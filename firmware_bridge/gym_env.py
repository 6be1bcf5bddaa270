"""A serial robot as a Gymnasium environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from ..runtime.control.episode import EpisodeRunner
from ..runtime.control.robot import Robot
from ..runtime.control.steering import SetPointSource, Steering, steered, with_set_points_of
from ..runtime.control.task import Named, RobotTask
from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..runtime.interface.channels import Interface
from .host.serial_robot import SerialRobot, flat_action


def _refuse_to_arm() -> NoReturn:
    raise InputError("The robot is not armed. Make sure that it can move safely, and call env.arm().")


def _action_space(interface: Interface) -> gym.Space:
    low, high = np.array([(channel.low, channel.high) for channel in interface.actions], np.float32).T
    discrete = [channel.discrete for channel in interface.actions]
    if not any(discrete):
        return gym.spaces.Box(low, high)
    if not all(discrete):
        parts = zip(low, high, discrete, strict=True)
        return gym.spaces.Tuple(
            gym.spaces.Discrete(int(top - bottom) + 1, start=int(bottom))
            if is_discrete
            else gym.spaces.Box(bottom, top)
            for bottom, top, is_discrete in parts
        )
    counts = (high - low + 1).astype(np.int64)
    starts = low.astype(np.int64)
    if len(counts) == 1:
        return gym.spaces.Discrete(counts[0], start=starts[0])
    return gym.spaces.MultiDiscrete(counts, start=starts)


class SerialRobotEnv(gym.Env):
    """The robot on `port`, with your task. Call `arm()` once before the first `reset`, and again after a trip.

    `reward(observation, action)` and `terminated(observation)` take dicts by channel name; the observation is the one
    after the action. `reset(robot)` runs while the motors have their safe action: it may wait for a key, or until
    `robot.read()` shows the start. The robot is paused as soon as an episode ends. `succeeded(observation)` then gives
    `is_success` in the last info. A trip raises TripError, and a lost link LinkError.

    The functions also get the features of the front end of `expected`. Its set-points end the observation. They are at
    rest, unless `set_points` has fixed values by name, or is a function that gives the fresh ones in each step.
    `port`, `robot` and `hz` are as for SerialRobot.
    """

    def __init__(
        self,
        port: str,
        reward: Callable[[Named, Named], float],
        terminated: Callable[[Named], bool] = lambda observation: False,
        reset: Callable[[SerialRobot], object] = lambda robot: None,
        *,
        max_episode_steps: int = 1000,
        expected: Interface | None = None,
        limit: float = 1.0,
        baud: int | None = None,
        succeeded: Callable[[Named], bool] | None = None,
        set_points: SetPointSource | None = None,
        robot: StrPath | None = None,
        hz: float | None = None,
    ) -> None:
        if max_episode_steps < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")
        if set_points is not None and expected is None:
            raise InputError("A robot does not know its set-points. Pass a steered interface as `expected`.")
        steering = Steering(expected, set_points) if expected else None
        self.robot = SerialRobot(port, expected, baud=baud, limit=limit, robot=robot, hz=hz)
        driven: Robot = self.robot.guarded
        if expected and steering:
            driven = steered(driven, with_set_points_of(expected, driven.interface), steering)
        interface = driven.interface
        self.interface = interface
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(interface.observations),), np.float32)
        self.action_space = _action_space(interface)
        # The attributes from which hdedge makes an environment's interface.
        self.observation_names = [channel.name for channel in interface.observations]
        self.observation_units = [channel.unit for channel in interface.observations]
        self.action_names = [channel.name for channel in interface.actions]
        self.action_units = [channel.unit for channel in interface.actions]
        self.safe_action = [channel.safe for channel in interface.actions]
        self.set_points = interface.set_points
        self.dt = interface.period_us / 1e6
        task = RobotTask(
            reward=reward,
            terminated=terminated,
            succeeded=succeeded,
            time_limit=max_episode_steps,
            reset=lambda: reset(self.robot),
        )
        self._runner = EpisodeRunner(driven, task, consent=_refuse_to_arm, judged_as=expected)

    def arm(self) -> None:
        """Your consent for the next `reset` to let the motors move, and to clear any trip."""
        self._runner.allow_arming()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._runner.begin()
        with self._disarming_on_error():
            return self._runner.observe().readings, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """`info` has the `applied_action`, the periods `elapsed`, and those `missed` with no fresh action."""
        runner = self._runner
        if not runner.is_running:
            raise InputError("No episode is running. Call reset() first.")
        with self._disarming_on_error():
            runner.act(flat_action(np.hstack(action) if isinstance(action, tuple) else action, self.interface))
            measurement = runner.observe()
            reward = runner.judge.reward(runner.inputs, measurement.applied)
            info = {"applied_action": measurement.applied, "elapsed": measurement.elapsed, "missed": measurement.missed}
            if runner.ended and runner.task.succeeded:
                info["is_success"] = runner.judge.succeeded(runner.inputs, runner.terminated)
        return measurement.readings, reward, runner.terminated, runner.truncated, info

    def close(self) -> None:
        self.robot.close()

    @contextmanager
    def _disarming_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._runner.abort()
            raise

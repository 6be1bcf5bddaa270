"""A serial robot as a Gymnasium environment."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ..runtime.errors import InputError
from ..runtime.interface.channels import Channel, Interface
from .host.robot import SerialRobot

Named = dict[str, float]


def _named(channels: Sequence[Channel], values: np.ndarray) -> Named:
    return {channel.name: value for channel, value in zip(channels, values.tolist(), strict=True)}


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
    counts, starts = (high - low + 1).astype(np.int64), low.astype(np.int64)
    if len(counts) == 1:
        return gym.spaces.Discrete(counts[0], start=starts[0])
    return gym.spaces.MultiDiscrete(counts, start=starts)


class SerialRobotEnv(gym.Env):
    """The robot on `port`, with your task. Call `arm()` once before the first `reset`, and again after a trip.

    `reward(observation, action)` and `terminated(observation)` take dicts by channel name; the observation is the one
    after the action. `reset(robot)` runs while the motors have their safe action: it may wait for a key, or until
    `robot.read()` shows the start. The robot is paused as soon as an episode ends. A trip raises TripError, and a lost
    link LinkError.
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
    ) -> None:
        if max_episode_steps < 1:
            raise InputError(f"max_episode_steps must be at least 1, not {max_episode_steps}.")
        self.robot = SerialRobot(port, expected, baud=baud, limit=limit)
        self.interface = interface = self.robot.interface
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(interface.observations),), np.float32)
        self.action_space = _action_space(interface)
        # The attributes from which hdedge makes an environment's interface.
        self.observation_names = [channel.name for channel in interface.observations]
        self.observation_units = [channel.unit for channel in interface.observations]
        self.action_names = [channel.name for channel in interface.actions]
        self.action_units = [channel.unit for channel in interface.actions]
        self.safe_action = [channel.safe for channel in interface.actions]
        self.dt = interface.period_us / 1e6
        self._reward, self._terminated, self._reset = reward, terminated, reset
        self._max_episode_steps = max_episode_steps
        self._steps: int | None = None  # None between episodes
        self._may_arm = self._was_armed = False

    def arm(self) -> None:
        """Your consent for the next `reset` to let the motors move, and to clear any trip."""
        self._may_arm = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if not (self._may_arm or self._was_armed):
            raise InputError("The robot is not armed. Make sure that it can move safely, and call env.arm().")
        self._end_episode()
        self._reset(self.robot)
        if self._may_arm:
            self.robot.arm()
        else:
            self.robot.resume()
        self._may_arm, self._was_armed = False, True
        observation = self.robot.observe()
        self._steps = 0
        return observation, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """`info` has the `applied_action`, and the periods `missed`: if any were, this step is not one period long."""
        if self._steps is None:
            raise InputError("No episode is running. Call reset() first.")
        robot, missed = self.robot, self.robot.missed
        try:
            robot.act(np.hstack(action) if isinstance(action, tuple) else action)
            observation = robot.observe()
            assert robot.sample
            named, applied = _named(self.interface.observations, observation), robot.sample.action
            reward = float(self._reward(named, _named(self.interface.actions, applied)))
            terminated = bool(self._terminated(named))
        except BaseException:
            self._steps, self._was_armed = None, False
            robot.disarm()
            raise
        self._steps += 1
        truncated = self._steps >= self._max_episode_steps
        if terminated or truncated:
            self._end_episode()
        return observation, reward, terminated, truncated, {"applied_action": applied, "missed": robot.missed - missed}

    def close(self) -> None:
        self.robot.close()

    def _end_episode(self) -> None:
        if self._steps is not None:
            self._steps = None
            self.robot.pause()

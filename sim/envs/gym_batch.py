"""Gymnasium's small MuJoCo tasks, stepped several at a time.

Their own `step` spends almost as long in Python as in the physics. Here the observations and rewards of all come from
one set of array operations, with the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import mujoco
import numpy as np

Range = tuple[float, float]
Result = tuple[np.ndarray, float, bool]  # the observation, the reward, and whether the episode terminated

_PASSIVE_WRAPPERS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing)
_PROOF_STEPS = 50
_MAX_POLE_ANGLE = 0.2
_MAX_OBSERVED_SPEED = 10.0


def _inside(values: np.ndarray, bounds: Range) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


@dataclass(frozen=True)
class _Balancing:
    def __call__(self, before: np.ndarray, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        standing = np.abs(states[:, 1]) <= _MAX_POLE_ANGLE
        return states, standing.astype(np.float64), ~standing


@dataclass(frozen=True)
class _Health:
    reward: float
    ends_episode: bool
    height: Range
    angle: Range
    rest: Range | None

    @classmethod
    def of(cls, env: Any, rest: Range | None = None) -> Self:
        ranges = (tuple(env._healthy_z_range), tuple(env._healthy_angle_range), rest)
        return cls(env._healthy_reward, bool(env._terminate_when_unhealthy), *ranges)

    def holds(self, states: np.ndarray) -> np.ndarray:
        healthy = _inside(states[:, 1], self.height) & _inside(states[:, 2], self.angle)
        return healthy & _inside(states[:, 2:], self.rest).all(1) if self.rest else healthy


@dataclass(frozen=True)
class _Running:
    seconds: float
    positions: int
    hidden_positions: int
    speed_weight: float
    effort_weight: float
    health: _Health | None  # a body that can fall. Its observed speeds are clipped too

    @classmethod
    def of(cls, env: Any, health: _Health | None = None) -> Self:
        hidden = int(bool(env._exclude_current_positions_from_observation))
        return cls(env.dt, env.model.nq, hidden, env._forward_reward_weight, env._ctrl_cost_weight, health)

    def __call__(self, before: np.ndarray, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        gains = self.speed_weight * ((states[:, 0] - before) / self.seconds)
        fallen = np.zeros(len(states), bool)
        if self.health:
            healthy, speeds = self.health.holds(states), states[:, self.positions :]
            gains += healthy * self.health.reward
            fallen = ~healthy if self.health.ends_episode else fallen
            np.minimum(np.maximum(speeds, -_MAX_OBSERVED_SPEED), _MAX_OBSERVED_SPEED, out=speeds)
        return states[:, self.hidden_positions :], gains - self.effort_weight * np.square(actions).sum(1), fallen


Rules = _Balancing | _Running
_RULES: dict[str, Callable[[Any], Rules]] = {
    "gymnasium.envs.mujoco.inverted_pendulum_v5": lambda env: _Balancing(),
    "gymnasium.envs.mujoco.half_cheetah_v5": _Running.of,
    "gymnasium.envs.mujoco.hopper_v5": lambda env: _Running.of(env, _Health.of(env, tuple(env._healthy_state_range))),
    "gymnasium.envs.mujoco.walker2d_v5": lambda env: _Running.of(env, _Health.of(env)),
}


def _rules_of(env: Any) -> Rules | None:
    """None for any other task, and for one that a wrapper, a subclass or a replaced method may have changed."""
    while type(env) in _PASSIVE_WRAPPERS:
        env = env.env
    read = _RULES.get(type(env).__module__)
    if not read or env.render_mode or any(callable(getattr(type(env), name, None)) for name in vars(env)):
        return None
    try:
        return read(env)
    except AttributeError:  # the settings have no public names
        return None


class GymBatch:
    """It leaves time limits to its caller, and gives no `info`."""

    def __init__(self, envs: Sequence[Any], rules: Rules) -> None:
        self._rules = rules
        self._physics = [(env.model, env.data, env.frame_skip) for env in envs]
        self._controls = [env.data.ctrl for env in envs]
        self._states = [(env.data.qpos, env.data.qvel) for env in envs]

    @classmethod
    def of(cls, envs: Sequence[gym.Env]) -> Self | None:
        """None unless a trial gives just what Gymnasium gives. The environments then need a reset."""
        rules = {_rules_of(env) for env in envs}
        if len(rules) > 1 or not (shared := rules.pop()):
            return None
        batch = cls([env.unwrapped for env in envs], shared)
        return batch if batch._agrees_with(envs[0].unwrapped) else None

    def _agrees_with(self, first: Any) -> bool:
        space = first.action_space
        actions = np.random.default_rng(0).uniform(space.low, space.high, (_PROOF_STEPS, *space.shape))
        actions = actions.astype(np.float32)
        first.reset(seed=0)
        expected = [first.step(action)[:3] for action in actions]
        first.reset(seed=0)
        found = [self.step([0], action[None])[0] for action in actions]
        return all(all(map(np.array_equal, *pair)) for pair in zip(expected, found, strict=True))

    def step(self, which: Sequence[int], actions: np.ndarray) -> list[Result]:
        before = np.array([self._states[index][0].item(0) for index in which])
        for index, action in zip(which, actions, strict=True):
            self._controls[index][:] = action
        for index in which:  # with no NumPy between the steps, MuJoCo's code stays in the cache
            mujoco.mj_step(*self._physics[index])
        states = np.concatenate([part for index in which for part in self._states[index]]).reshape(len(which), -1)
        observations, rewards, terminated = self._rules(before, states, actions)
        return list(zip(observations, rewards.tolist(), terminated.tolist(), strict=True))

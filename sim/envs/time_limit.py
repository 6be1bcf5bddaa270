"""The number of steps after which an episode is cut."""

import copy
import warnings
from contextlib import suppress
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymnasiumSpec

from .layers import is_from_gymnasium, is_from_hdedge, layers_of, own_wrappers
from .period import trial_steps

TIME_LIMIT = "max_episode_steps"  # an argument of every environment, and an attribute of some


class ChosenTimeLimit(gym.wrappers.TimeLimit):
    """The limit of --env-arg, which says so if the environment's own code cuts episodes sooner."""

    def __init__(self, env: gym.Env, max_episode_steps: int) -> None:
        super().__init__(env, max_episode_steps)
        self._limit = max_episode_steps
        self._steps = 0
        self._has_warned = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self._steps += 1
        _, _, terminated, truncated, _ = result
        if truncated and not terminated and self._steps < self._limit and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"The environment's own step() cuts episodes before {TIME_LIMIT}={self._limit}. For a longer limit "
                f"to hold, it must take its limit from an attribute {TIME_LIMIT}, or leave it to a TimeLimit wrapper.",
                stacklevel=1,
            )
        return result


def _is_limit(value: Any) -> bool:
    return type(value) is int and value > 0


def _limit_of_wrapper(wrapper: gym.wrappers.TimeLimit) -> int | None:
    """A TimeLimit tells its limit only through its spec, which it has only around an environment that has one."""
    stand_in = copy.copy(wrapper)
    stand_in.env = gym.Env()
    stand_in.env.spec = GymnasiumSpec("StandIn-v0")
    return stand_in.spec.max_episode_steps if stand_in.spec else None


def time_limit_of(env: gym.Env) -> int | None:
    """The shortest limit that the environment or a wrapper states, or None."""
    if chosen := [layer for layer in layers_of(env) if isinstance(layer, ChosenTimeLimit)]:
        return _limit_of_wrapper(chosen[0])
    limits = [_limit_of_wrapper(layer) for layer in layers_of(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    limits.append(getattr(env.unwrapped, TIME_LIMIT, None))
    return min((limit for limit in limits if limit and _is_limit(limit)), default=None)


def _without_time_limits(env: gym.Env) -> gym.Env:
    if type(env) is gym.wrappers.TimeLimit:
        return _without_time_limits(env.env)
    if isinstance(env, gym.Wrapper):
        env.env = _without_time_limits(env.env)
    return env


def with_time_limit(env: gym.Env, limit: int) -> gym.Env:
    """The environment with `limit` in place of its own, which may be shorter or longer."""
    env = _without_time_limits(env)
    inner = env.unwrapped
    if _is_limit(getattr(inner, TIME_LIMIT, None)):
        repeats = max(trial_steps(env, inner)).repeats if own_wrappers(env) else 1
        with suppress(AttributeError):  # a property that cannot be set
            setattr(inner, TIME_LIMIT, limit * repeats)
        if env is inner and is_from_hdedge(inner):
            return env  # a MujocoTask keeps to its attribute, and a wrapper would take it off the batched path
    if all(map(is_from_gymnasium, layers_of(env))):
        return gym.wrappers.TimeLimit(env, limit)
    return ChosenTimeLimit(env, limit)

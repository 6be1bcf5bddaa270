"""The control period: the simulated time that one step takes, whatever the environment says of itself."""

import math
import time
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...runtime.errors import InputError
from ..mjcf.names import mujoco_parts
from .layers import declared, is_from_gymnasium, is_from_hdedge, is_real_robot, layers_of, own_wrappers
from .simulation import INSTABILITIES
from .watch import watched

_TRIAL_STEPS = 8
_TRIAL_SECONDS = 0.1  # a slow environment gets fewer steps, but at least two


class Period(NamedTuple):
    """A control period, and what the user should be told about it."""

    microseconds: int  # 0 if the environment has none, or it cannot be told
    remark: str = ""


class TrialStep(NamedTuple):
    """What one step of the whole stack did further in."""

    repeats: int  # steps of the watched layer
    clock_us: int  # the advance of MuJoCo's clock, or 0


def _microseconds(value: Any) -> int | None:
    if not isinstance(value, int | float | np.floating | np.integer):
        return None
    if not math.isfinite(value):
        raise InputError(f"The environment's control period is {value}. Set its dt to the seconds that a step takes.")
    return round(float(value) * 1e6)


def stated_period_us(env: gym.Env) -> int:
    """Its `dt`, or else its `tau`, taken on trust. Files of the first release have this period."""
    for attribute in ("dt", "tau"):
        if (period := _microseconds(declared(env, attribute))) is not None:
            return period
    return 0


def _is_cart_pole(env: gym.Env) -> bool:
    from gymnasium.envs.classic_control import CartPoleEnv

    return isinstance(env.unwrapped, CartPoleEnv)


def _stating_layer(env: gym.Env) -> tuple[gym.Env, int]:
    """The layer whose step `dt` speaks of, and that period. A wrapper that only hands the value on does not count."""
    period = _microseconds(declared(env, "dt"))
    if period is not None:
        stating = [layer for layer in layers_of(env) if _microseconds(getattr(layer, "dt", None)) == period]
        return stating[-1], period
    if env.has_wrapper_attr("tau") and _is_cart_pole(env):  # elsewhere, tau is a torque or a time constant
        return env.unwrapped, stated_period_us(env.unwrapped)
    return env.unwrapped, 0


def middle_action(space: gym.Space) -> Any:
    """An action to try an environment with: zero where that is allowed, or else the middle."""
    if isinstance(space, gym.spaces.Dict):
        return {key: middle_action(part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(middle_action(part) for part in space)
    if isinstance(space, gym.spaces.Box):
        with np.errstate(invalid="ignore"):
            action = np.where((space.low <= 0) & (space.high >= 0), 0, space.low / 2 + space.high / 2)
        return action.astype(space.dtype)
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return space.start.copy()
    return np.zeros(space.shape or (), space.dtype)


def has_blown_up(env: gym.Env) -> bool:
    """Whether MuJoCo has restarted the simulation since its data was last reset."""
    _, data = mujoco_parts(env)
    return data is not None and bool(data.warning.number[INSTABILITIES].any())


def _clock(env: gym.Env) -> float:
    _, data = mujoco_parts(env)
    return 0.0 if data is None else data.time


def trial_steps(env: gym.Env, layer: gym.Env) -> list[TrialStep]:
    """Takes a few steps. One that ends an episode may be cut short, so it is left out unless all do."""
    whole: list[TrialStep] = []
    last: list[TrialStep] = []
    deadline = time.perf_counter() + _TRIAL_SECONDS
    ended = True
    for index in range(_TRIAL_STEPS):
        if index >= 2 and time.perf_counter() > deadline:
            break
        if ended:
            env.reset(seed=index)
        before = _clock(env)
        calls: list[Any] = []
        with watched(layer, "step", calls.append):
            _, _, terminated, truncated, _ = env.step(middle_action(env.action_space))
        repeats = max(len(calls), 1)
        ended = bool(terminated or truncated) or has_blown_up(env)
        if ended:
            last.append(TrialStep(repeats, clock_us=0))
        else:
            whole.append(TrialStep(repeats, clock_us=max(round((_clock(env) - before) * 1e6), 0)))
    return whole or [max(last)]


def _keeps_its_period(env: Any, stated_us: int) -> bool:
    """Whether it is a MujocoTask whose time step and dt have been left as it set them."""
    if not is_from_hdedge(env) or "step" in vars(env):
        return False
    return round(getattr(env, "substeps", 0) * env.model.opt.timestep * 1e6) == stated_us


def _needs_trial(env: gym.Env, stated_us: int) -> bool:
    if is_real_robot(env):
        return False
    has_clock = mujoco_parts(env)[1] is not None
    if own_wrappers(env):
        return has_clock or stated_us > 0
    return has_clock and not is_from_gymnasium(env.unwrapped) and not _keeps_its_period(env.unwrapped, stated_us)


def _ms(microseconds: int) -> str:
    return f"{microseconds / 1000:g} ms"


def _measured(env: gym.Env, layer: gym.Env, stated_us: int) -> Period:
    steps = trial_steps(env, layer)
    by_clock = all(step.clock_us for step in steps)
    periods = [step.clock_us if by_clock else step.repeats * stated_us for step in steps]
    shortest, longest = min(periods), max(periods)
    if shortest - 1 <= stated_us <= longest + 1:  # a microsecond is rounding, and a range around it is jitter
        return Period(stated_us)
    if longest - shortest > 1:
        return Period(
            0,
            f"Its steps take from {_ms(shortest)} to {_ms(longest)}, so its control period cannot be told. "
            "Give the outermost wrapper a dt: the seconds between two actions on the robot.",
        )
    if not stated_us:
        return Period(longest)
    repeats = steps[0].repeats
    if abs(repeats * stated_us - longest) <= repeats:
        return Period(
            longest,
            f"A wrapper repeats each action {repeats} times, so the control period is {_ms(longest)}, and not the "
            f"{_ms(stated_us)} of the environment inside. To confirm that, give the wrapper dt = {longest / 1e6:g}.",
        )
    return Period(
        longest,
        f"Its dt says {_ms(stated_us)}, but MuJoCo's clock moves {_ms(longest)} in a step, which is taken as the "
        f"control period. Set dt = {longest / 1e6:g}, or change the number of physics steps in a step.",
    )


def period_of(env: gym.Env) -> Period:
    """An environment that wraps or drives its simulation in its own way is reset and stepped, to see."""
    layer, stated_us = _stating_layer(env)
    period = _measured(env, layer, stated_us) if _needs_trial(env, stated_us) else Period(stated_us)
    if period == Period(0) and stated_period_us(env) > 0:
        return Period(
            0,
            f"It has tau = {declared(env, 'tau'):g} and no dt. A tau is often a torque or a time constant, so it is "
            "not taken as the control period. Give the environment a dt: the seconds that one step takes.",
        )
    return period

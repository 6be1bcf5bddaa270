"""Refuses an environment that was written for the old Gym API, and says what Gymnasium's needs."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ...runtime.errors import InputError
from .layers import is_from_gymnasium, is_from_hdedge, layers_of

_RESET = "    def reset(self, *, seed=None, options=None):  # returns observation, info"
_STEP = "    def step(self, action):  # returns observation, reward, terminated, truncated, info"
NEEDED = f"hdedge needs a subclass of gymnasium.Env, with:\n{_RESET}\n{_STEP}"


def is_old_gym_env(env: Any) -> bool:
    return any(base.__module__.partition(".")[0] == "gym" for base in type(env).__mro__)


def _described(result: Any) -> str:
    if isinstance(result, tuple | list):
        return f"{len(result)} values"
    return "nothing" if result is None else f"one value ({type(result).__name__})"


def _refusal(layer: gym.Env, fault: str) -> InputError:
    return InputError(f"{type(layer).__name__}.{fault}, as in the old Gym API. {NEEDED}")


def _check_reset_result(layer: gym.Env, result: Any) -> None:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise _refusal(layer, f"reset() returns {_described(result)}, and not an observation with an info")
    if isinstance(result[1], int | float | np.number | np.ndarray):  # the second half of a bare observation
        raise _refusal(layer, "reset() returns an observation with no info after it")


def _check_step_result(layer: gym.Env, result: Any) -> None:
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise _refusal(layer, f"step() returns {_described(result)}, and not five")
    _, reward, terminated, truncated, info = result
    name = type(layer).__name__
    if not isinstance(info, Mapping):
        raise InputError(f"{name}.step() returns {type(info).__name__} last, where a dict is needed. {NEEDED}")
    for role, value in (("reward", reward), ("terminated", terminated), ("truncated", truncated)):
        if np.size(value) != 1:
            raise InputError(f"{name}.step() returns {np.size(value)} values as its {role}. It must be one value.")


def _check_first_call(layer: gym.Env, method: str, check: Callable[[gym.Env, Any], None]) -> None:
    """Stands in for the method until it has once returned what it should, so that later calls cost nothing more."""
    if method in vars(layer):
        return

    def checked(*args: Any, **kwargs: Any) -> Any:
        result = getattr(type(layer), method)(layer, *args, **kwargs)
        check(layer, result)
        if vars(layer).get(method) is checked:
            del vars(layer)[method]
        return result

    vars(layer)[method] = checked


def _check_reset_signature(layer: gym.Env, is_wrapped: bool) -> None:
    keywords = {"seed": 0, "options": None} if is_wrapped else {"seed": 0}  # a wrapper hands on both
    signature = inspect.signature(layer.reset)
    try:
        signature.bind(**keywords)
    except TypeError:
        raise _refusal(layer, f"reset{signature} does not take {' and '.join(keywords)}") from None


def require_gymnasium_api(env: gym.Env, will_be_wrapped: bool) -> None:
    """What a method returns is checked at its first call, so the environment is neither reset nor stepped here."""
    for space in ("observation_space", "action_space"):
        value = getattr(env, space, None)
        if not isinstance(value, gym.Space):
            found = "is missing" if value is None else f"is a {type(value).__module__}.{type(value).__name__}"
            raise InputError(f"The environment's {space} {found}. Set it to a space of gymnasium.spaces, such as Box.")
    gets_options = will_be_wrapped
    for layer in layers_of(env):
        if not is_from_gymnasium(layer) and not is_from_hdedge(layer):
            _check_reset_signature(layer, gets_options)
            _check_first_call(layer, "reset", _check_reset_result)
            _check_first_call(layer, "step", _check_step_result)
        gets_options = type(layer).reset.__module__.startswith("gymnasium.")

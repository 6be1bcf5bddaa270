"""Builds the Gymnasium environment that an EnvSpec names."""

import ctypes
import inspect
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...common.user_code import import_source, load_callable, split_reference
from ...runtime.errors import InputError, suggest
from ..perturbations.settings import SETTINGS
from .spec import BASE_CONTROLLER, FEATURE_FUNCTION, EnvSpec

_TIME_LIMIT = "max_episode_steps"


def _on_mujoco_warning(message: str) -> None:
    # Task reports instability itself, and Gymnasium's own models use deprecated attributes.
    if "unstable" not in message and "deprecated" not in message:
        warnings.warn(f"MuJoCo: {message}", stacklevel=1)


def quieten_mujoco() -> None:
    if mujoco.get_mju_user_warning() is None:  # the default prints, and drops a log file in the working folder
        mujoco.set_mju_user_warning(_on_mujoco_warning)


def stop_mujoco_timers() -> None:
    """MuJoCo times each stage of each step for its profiler, which takes an eighth of a small model's step.

    Its Python binding cannot switch that off, so this clears the C library's own callback, for the whole process.
    """
    with suppress(StopIteration, OSError, ValueError):
        library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
        ctypes.c_void_p.in_dll(library, "mjcb_time").value = None


def _make_registered(env_id: str, args: dict[str, Any]) -> gym.Env:
    try:
        return gym.make(env_id, **{"disable_env_checker": True, **args})
    except gym.error.UnregisteredEnv:
        hint = suggest(env_id, gym.registry)
        hint = hint if hint.startswith("Did") else "Name a Gymnasium id, module:id or file.py:function."
        raise InputError(f"There is no environment '{env_id}'. {hint}") from None
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"Cannot make '{env_id}': {error}") from None
    except (TypeError, ValueError, OSError) as error:
        if not args:
            raise
        reason = str(error).split(" was raised from")[0]
        raise InputError(f"'{env_id}' does not take the arguments {args}: {reason}. Check --env-arg.") from None


def _make_from_callable(reference: str, args: dict[str, Any]) -> gym.Env:
    factory = load_callable(reference)
    signature = inspect.signature(factory)
    limit = None if _TIME_LIMIT in signature.parameters else args.pop(_TIME_LIMIT, None)
    try:
        signature.bind(**args)
    except TypeError as error:
        raise InputError(f"{reference} cannot be called: {error}. Check --env-arg.") from None
    env = factory(**args)
    if not isinstance(env, gym.Env):
        raise InputError(f"{reference} returned {type(env).__name__}. It must return a gymnasium.Env.")
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def _with_features(env: gym.Env, reference: str) -> gym.Env:
    features = load_callable(reference)
    count = np.size(features(env.reset(seed=0)[0]))
    space = gym.spaces.Box(-np.inf, np.inf, (count,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda observation: np.ravel(features(observation)), space)


def make_env(spec: EnvSpec, render_mode: str | None = None) -> gym.Env:
    quieten_mujoco()
    args = {key: value for key, value in spec.args.items() if key not in (*SETTINGS, BASE_CONTROLLER)}  # Task's own
    args |= {"render_mode": render_mode} if render_mode else {}
    if not (type(args.get(_TIME_LIMIT, 1)) is int and args.get(_TIME_LIMIT, 1) > 0):
        raise InputError(f"{_TIME_LIMIT} must be a whole number above 0, not {args[_TIME_LIMIT]!r}.")
    features = args.pop(FEATURE_FUNCTION, None)
    source, name = split_reference(spec.name)
    module = import_source(source) if source else None
    if module and name not in gym.registry and (source.endswith(".py") or hasattr(module, name)):
        env = _make_from_callable(spec.name, args)
    else:
        env = _make_registered(name, args)
    return _with_features(env, features) if features else env

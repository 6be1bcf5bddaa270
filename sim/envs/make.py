"""Builds the Gymnasium environment that an EnvSpec names."""

import ctypes
import inspect
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...common.user_code import import_source, load_callable, split_reference
from ...runtime.errors import InputError, suggest
from ..mjcf.files import MODEL_SUFFIXES, advice_to_convert, refuse_cycles
from ..perturbations.settings import SETTINGS
from .api import NEEDED, is_old_gym_env, require_gymnasium_api
from .spec import BASE_CONTROLLER, FEATURE_FUNCTION, SET_POINTS, EnvSpec
from .time_limit import TIME_LIMIT, with_time_limit


class FeatureFunction(gym.wrappers.TransformObservation):
    """The wrapper that the argument `feature_function` asks for."""

    def __init__(self, env: gym.Env, reference: str) -> None:
        features = load_callable(reference)
        count = np.size(features(env.reset(seed=0)[0]))
        space = gym.spaces.Box(-np.inf, np.inf, (count,), np.float32)
        super().__init__(env, lambda observation: np.ravel(features(observation)), space)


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
        if "gym" in sys.modules:
            hint += f" One that was registered with the old `gym` package is not seen. {NEEDED}"
        raise InputError(f"There is no environment '{env_id}'. {hint}") from None
    except InputError:
        raise
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"Cannot make '{env_id}': {error}") from None
    except (TypeError, ValueError, OSError) as error:
        if "gymnasium.Env" in str(error):  # Gymnasium's refusal of another base class
            raise InputError(f"'{env_id}' is not a Gymnasium environment. {NEEDED}") from None
        if not args:
            raise
        reason = str(error).split(" was raised from")[0]
        raise InputError(f"'{env_id}' does not take the arguments {args}: {reason}. Check --env-arg.") from None


def _make_from_callable(reference: str, args: dict[str, Any]) -> gym.Env:
    factory = load_callable(reference)
    try:
        inspect.signature(factory).bind(**args)
    except TypeError as error:
        raise InputError(f"{reference} cannot be called: {error}. Check --env-arg.") from None
    env = factory(**args)
    if isinstance(env, gym.Env):
        return env
    if is_old_gym_env(env):
        raise InputError(f"{reference} gives an environment of the old `gym` package. {NEEDED}")
    if hasattr(env, "reset") and hasattr(env, "step") and not hasattr(env, "num_envs"):
        raise InputError(f"{reference} returned {type(env).__name__}. It must return a gymnasium.Env. {NEEDED}")
    raise InputError(f"{reference} returned {type(env).__name__}. It must return a gymnasium.Env.")


def is_callable(reference: str) -> bool:
    """Whether it names a function or a class, and not an id. A module may register ids, so it is imported."""
    source, name = split_reference(reference)
    if not source:
        return False
    try:
        module = import_source(source)
    except ModuleNotFoundError as error:
        if error.name != "gym":
            raise
        raise InputError(f"{source} imports the old `gym` package. Write `import gymnasium as gym`. {NEEDED}") from None
    return name not in gym.registry and (source.endswith(".py") or hasattr(module, name))


def _refuse_cyclic_models(args: dict[str, Any]) -> None:
    """Such as the `xml_file` of Gymnasium's environments."""
    for value in args.values():
        if isinstance(value, str) and value.lower().endswith(MODEL_SUFFIXES):
            path = os.path.expanduser(value)
            if os.path.isfile(path):
                refuse_cycles(Path(path))


def _refuse_model_as_task(name: str) -> None:
    for path in (name, split_reference(name)[0]):
        if path.lower().endswith((*MODEL_SUFFIXES, ".xacro")) and os.path.isfile(path):
            raise InputError(f"{path} is a URDF or an MJCF model, and not a task. {advice_to_convert(Path(path))}")


def make_env(spec: EnvSpec, render_mode: str | None = None) -> gym.Env:
    """The environment with its time limit and feature function, but no perturbations or base controller."""
    quieten_mujoco()
    args = {key: value for key, value in spec.args.items() if key not in (*SETTINGS, BASE_CONTROLLER)}
    if spec.fixed_set_points is not None:
        del args[SET_POINTS]
    if render_mode:
        args["render_mode"] = render_mode
    if TIME_LIMIT in args and not (type(args[TIME_LIMIT]) is int and args[TIME_LIMIT] > 0):
        raise InputError(f"{TIME_LIMIT} must be a whole number above 0, not {args[TIME_LIMIT]!r}.")
    limit = args.pop(TIME_LIMIT, None)
    features = args.pop(FEATURE_FUNCTION, None)
    _refuse_model_as_task(spec.name)
    _refuse_cyclic_models(args)
    if not is_callable(spec.name):
        env = _make_registered(split_reference(spec.name)[1], args)
    elif limit and TIME_LIMIT in inspect.signature(load_callable(spec.name)).parameters:
        env = _make_from_callable(spec.name, args | {TIME_LIMIT: limit})
        limit = None  # the function sees to it
    else:
        env = _make_from_callable(spec.name, args)
    require_gymnasium_api(env, will_be_wrapped=bool(limit or features))
    if limit:
        env = with_time_limit(env, limit)
    if features:
        env = FeatureFunction(env, features)
    if spec.front_end:
        vars(env)["front_end"] = spec.front_end  # on the outermost layer, where it hides any other
    return env

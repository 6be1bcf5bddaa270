"""A task with a fitted model in place of its own. The task files that `hdedge identify` writes call this."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from ...common.user_code import absolute_reference, load_callable, split_reference
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ..mjcf.fitted import fitted
from .layers import declared, mujoco_task_setting
from .make import is_callable, make_env
from .spec import EnvSpec


def _takes(reference: str, argument: str) -> bool:
    return is_callable(reference) and argument in inspect.signature(load_callable(reference)).parameters


def fitted_task(
    original: str,
    model: StrPath,
    *,
    action_delay_s: float,
    perturbations: Mapping[str, Any],
    randomised: bool = True,
    args: Mapping[str, Any] | None = None,
) -> gym.Env:
    """The task `original`, made with `args`, on `model` and with `perturbations` on top of its own.

    It is a MujocoTask, or one of Gymnasium's, which take an `xml_file`. `randomised` goes to a function that takes it.
    """
    original = absolute_reference(original)
    args = dict(args or {})
    if _takes(original, "randomised"):
        args["randomised"] = randomised
    if not is_callable(original):
        args["xml_file"] = str(model)
    with fitted(model, action_delay_s=action_delay_s, perturbations=perturbations) as fit:
        env = make_env(EnvSpec(original, args))
    if not is_callable(original):
        vars(env)["perturbations"] = fit.on_top_of(declared(env, "perturbations"))
    elif mujoco_task_setting(env, "fit") is None:
        raise InputError(f"{split_reference(original)[0]} makes no MujocoTask. Have it load {model} itself.")
    return env

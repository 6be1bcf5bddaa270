"""Which environment to make, in a form that files can store and workers can receive."""

import json
import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...common.trust import named_by_user, require_trust
from ...common.user_code import absolute_reference, split_reference
from ...runtime.errors import InputError
from ...runtime.interface.front_end import FrontEnd

DEFAULT_ENV = "InvertedPendulum-v5"
FEATURE_FUNCTION = "feature_function"  # the argument that names code to turn an observation into the policy's inputs
BASE_CONTROLLER = "base_controller"  # the argument that names a controller whose action joins the observation
SET_POINTS = "set_points"  # the argument that fixes the set-points, by name, in place of drawing them
_CODE_ARGUMENTS = (FEATURE_FUNCTION, BASE_CONTROLLER)


def _with_absolute_paths(args: Mapping[str, Any]) -> dict[str, Any]:
    return {key: absolute_reference(str(value)) if key in _CODE_ARGUMENTS else value for key, value in args.items()}


@dataclass(frozen=True)
class EnvSpec:
    """An environment's name, and the arguments that it is made with."""

    name: str  # a Gymnasium id, module:id or file.py:callable, with an absolute path
    args: dict[str, Any] = field(default_factory=dict)  # those of --env-arg
    front_end: FrontEnd | None = None  # in place of the environment's own, for one export; it is not stored

    @staticmethod
    def named_by_user(name: str, args: Mapping[str, Any] | None = None) -> "EnvSpec":
        return resolve_env(None, name, args)

    @property
    def label(self) -> str:
        """A short name for folders."""
        source, name = split_reference(self.name)
        stem = Path(source).stem if source.endswith(".py") else name
        return "".join(character if character.isalnum() else "-" for character in stem)

    @property
    def fixed_set_points(self) -> dict[str, Any] | None:
        """An argument of that name that is no dict is the environment's own."""
        fixed = self.args.get(SET_POINTS)
        return fixed if isinstance(fixed, dict) else None

    def to_json(self) -> dict[str, Any]:
        """With absolute paths. A file stores what `relative_env` makes of it."""
        return {"name": self.name, "args": deepcopy(self.args)} if self.args else {"name": self.name}


def with_set_points(env_args: Mapping[str, Any] | None, set_points: Mapping[str, float] | None) -> dict[str, Any]:
    """The arguments of a simulation whose set-points are fixed, if any are given."""
    return {**(env_args or {}), SET_POINTS: dict(set_points)} if set_points else dict(env_args or {})


def _is_same_task(stored: str, named: str) -> bool:
    """A script that is gone is taken to have moved, if the user names one of the same file name and function."""
    source = split_reference(stored)[0]
    has_moved = source.endswith(".py") and not os.path.exists(source)
    return stored == named or (has_moved and os.path.basename(stored) == os.path.basename(named))


def resolve_env(stored: Any, env: str | None = None, env_args: Mapping[str, Any] | None = None) -> EnvSpec:
    """The environment that the user names, or else the one that a file stores, with the user's arguments on top.

    `stored` has absolute paths: see `common.stored_env`. The stored arguments stay in force unless the file is for
    another environment than the user names.
    """
    if env is not None and not env.strip():
        raise InputError("The environment's name is empty. Name a Gymnasium id, module:id or file.py:function.")
    stored = stored if isinstance(stored, dict) else {}
    stored_name = stored.get("name")
    stored_args = stored.get("args", {})
    stored_name = absolute_reference(stored_name) if isinstance(stored_name, str) else None
    name = named_by_user(env) if env else stored_name
    own_args = _with_absolute_paths(env_args or {})
    if name is None:
        raise InputError("The file does not say which environment it is for. Pass --env.")
    if not isinstance(stored_args, dict):
        raise InputError("The file's arguments for its environment must be a table of names and values.")
    args = own_args
    if stored_name is None or _is_same_task(stored_name, name):
        args = _with_absolute_paths(stored_args) | own_args
    try:
        json.dumps(args, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Environment arguments must be finite numbers, text, lists or dicts: {error}.") from None
    if not env:
        require_trust(name, "--env ")
    for key in _CODE_ARGUMENTS:
        if key in own_args:
            named_by_user(args[key])
        elif key in args:
            require_trust(args[key], f"--env-arg {key}=")
    return EnvSpec(name, args)

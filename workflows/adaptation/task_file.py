"""The user's task file, as a robot needs it: the reward, the end, success, the time limit and the reset."""

import ast
import hashlib
import inspect
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from ...common.user_code import import_source, split_reference
from ...runtime.control.task import RobotTask
from ...runtime.errors import InputError
from ...runtime.files import read_limited

DEFAULT_EPISODE_STEPS = 1000
MAX_EPISODE_STEPS = 10**6
_MAX_SOURCE_BYTES = 2**22
# MujocoTask's arguments that a robot needs too, each with the name that it has at the top of a task file.
_TOP_NAMES = {
    "reward": "reward",
    "terminated": "terminated",
    "succeeded": "succeeded",
    "max_episode_steps": "MAX_EPISODE_STEPS",
}


def _syntax_of(code: Any) -> ast.Module:
    """Of the file that a module or a function is in. It is empty for one that has no source."""
    path = inspect.getsourcefile(code) if inspect.ismodule(code) or inspect.isfunction(code) else None
    return ast.parse(read_limited(Path(path), _MAX_SOURCE_BYTES) if path and Path(path).is_file() else "")


def code_digest(reference: str) -> str:
    """Changes with the code behind a name, but not with its place, its comments or its `reset` function."""
    source, name = split_reference(reference)
    statements = _syntax_of(import_source(source)).body if source else []
    kept = [each for each in statements if not (isinstance(each, ast.FunctionDef) and each.name == "reset")]
    # ast.unparse gives the same text on the Python versions that ast.dump tells apart.
    return hashlib.sha256("\n".join([name, *map(ast.unparse, kept)]).encode()).hexdigest()[:16]


def _says_batched(code: Any, names: dict[str, Any]) -> bool:
    """Whether its file passes `batched=True`. The call cannot be run to find out, since a robot has no MuJoCo."""
    for node in ast.walk(_syntax_of(code)):
        if isinstance(node, ast.keyword) and node.arg == "batched":
            if isinstance(node.value, ast.Constant) and node.value.value is True:
                return True
            if isinstance(node.value, ast.Name) and names.get(node.value.id) is True:
                return True
    return False


def _simulations_arguments(syntax: ast.Module) -> dict[str, ast.expr]:
    """Those of the file's call of MujocoTask, if it has just one."""
    calls = [
        node
        for node in ast.walk(syntax)
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "MujocoTask"
    ]
    if len(calls) != 1:
        return {}
    by_place = dict(zip(("model", "reward", "terminated"), calls[0].args, strict=False))
    return by_place | {keyword.arg: keyword.value for keyword in calls[0].keywords if keyword.arg}


def _with_simulations_definition(module: ModuleType) -> dict[str, Any]:
    """The file's names, and under its usual name whatever else it gives MujocoTask, so that both judge alike."""
    names = dict(vars(module))
    arguments = _simulations_arguments(_syntax_of(module))
    for argument, top_name in _TOP_NAMES.items():
        given = arguments.get(argument)
        if given is None or top_name in names:
            continue
        if isinstance(given, ast.Constant):
            names[top_name] = given.value
        elif isinstance(given, ast.Name) and given.id in names:
            names[top_name] = names[given.id]
        elif argument != "reward":  # the lack of that is an error
            warnings.warn(
                f"The simulation's `{argument}` is made inside a function of {module.__file__}, so a robot's episodes "
                f"go without it, and are judged otherwise. Define it at the top of the file, as {top_name}.",
                stacklevel=1,
            )
    return names


class TaskFile:
    """The functions of the script or module that `reference` names."""

    def __init__(self, reference: str) -> None:
        source = split_reference(reference)[0]
        module = import_source(source) if source else None
        self._names = _with_simulations_definition(module) if module else {}
        if not callable(self._names.get("reward")):
            raise InputError(
                f"A robot needs a task file with a function reward(observation, action), and {source or reference} "
                "is none. Name one with --env task.py; docs/adapt.md has an example."
            )
        self.reward = self._names["reward"]
        self._time_limit = self._names.get("MAX_EPISODE_STEPS", DEFAULT_EPISODE_STEPS)
        if type(self._time_limit) is not int or not 1 <= self._time_limit <= MAX_EPISODE_STEPS:
            raise InputError(f"MAX_EPISODE_STEPS in {source} must be a whole number from 1 to {MAX_EPISODE_STEPS:,}.")
        self._batched = _says_batched(module, self._names) or _says_batched(self.reward, self._names)

    def task_on(self, robot: object) -> RobotTask:
        """`robot` is what the file's `reset` is given."""
        reset = self._names.get("reset")
        return RobotTask(
            reward=self.reward,
            terminated=self._names.get("terminated"),
            succeeded=self._names.get("succeeded"),
            time_limit=self._time_limit,
            reset=(lambda: reset(robot)) if reset else None,
            batched=self._batched,
        )

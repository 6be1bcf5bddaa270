"""The user's task file, as a robot needs it: the reward, the end, success, the time limit and the reset."""

import ast
import hashlib
import inspect
from pathlib import Path
from typing import Any

from ...common.user_code import import_source, split_reference
from ...runtime.control.task import RobotTask
from ...runtime.errors import InputError
from ...runtime.files import read_limited

DEFAULT_EPISODE_STEPS = 1000
MAX_EPISODE_STEPS = 10**6
_MAX_SOURCE_BYTES = 2**22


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


class TaskFile:
    """The functions of the script or module that `reference` names."""

    def __init__(self, reference: str) -> None:
        source = split_reference(reference)[0]
        module = import_source(source) if source else None
        self._names = vars(module) if module else {}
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

"""The user's task file, as a robot needs it: the reward, the end of an episode, and the reset."""

import ast
import hashlib
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...common.user_code import import_source, split_reference
from ...runtime.errors import InputError, NotFiniteError
from ...runtime.files import read_limited

DEFAULT_EPISODE_STEPS = 1000
MAX_EPISODE_STEPS = 10**6
_MAX_SOURCE_BYTES = 2**22

Named = dict[str, float]


def code_digest(reference: str) -> str:
    """Changes with the code behind a name, but not with its place, its comments or its `reset` function."""
    source, name = split_reference(reference)
    path = inspect.getsourcefile(import_source(source)) if source else None
    statements = ast.parse(read_limited(Path(path), _MAX_SOURCE_BYTES)).body if path else []
    kept = [each for each in statements if not (isinstance(each, ast.FunctionDef) and each.name == "reset")]
    # ast.unparse gives the same text on the Python versions that ast.dump tells apart.
    return hashlib.sha256("\n".join([name, *map(ast.unparse, kept)]).encode()).hexdigest()[:16]


class TaskFile:
    def __init__(self, reference: str) -> None:
        source = split_reference(reference)[0]
        names = vars(import_source(source)) if source else {}
        if not callable(names.get("reward")):
            raise InputError(
                f"A robot needs a task file with a function reward(observation, action), and {source or reference} "
                "is none. Name one with --env task.py; docs/adapt.md has an example."
            )
        self._reward: Callable[[Named, Named], Any] = names["reward"]
        self.terminated: Callable[[Named], Any] = names.get("terminated") or (lambda observation: False)
        self.reset: Callable[[Any], Any] = names.get("reset") or (lambda robot: None)
        self.episode_limit = names.get("MAX_EPISODE_STEPS", DEFAULT_EPISODE_STEPS)
        if type(self.episode_limit) is not int or not 1 <= self.episode_limit <= MAX_EPISODE_STEPS:
            raise InputError(f"MAX_EPISODE_STEPS in {source} must be a whole number from 1 to {MAX_EPISODE_STEPS:,}.")

    def reward(self, observation: Named, action: Named) -> float:
        reward = float(self._reward(observation, action))
        if not abs(reward) < 1e30:
            kind = "too large" if math.isfinite(reward) else "not finite"
            raise NotFiniteError(f"The task's reward is {reward}, which is {kind}, at {observation}.")
        return reward

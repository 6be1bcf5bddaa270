"""A controller that is the user's own code, such as a PID."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.control.policies import FlatPolicy, LoopPolicy
from ..runtime.errors import InputError, NotFiniteError
from ..runtime.files import StrPath
from ..runtime.interface.channels import Interface
from ..runtime.interface.heads import Heads
from ..runtime.policy import Policy, load_policy
from .trust import named_by_user
from .user_code import load_callable

PolicySource = Policy | StrPath | Callable[..., Any]  # a policy, a controller, or the name of either


def names_controller(source: StrPath) -> bool:
    """Whether a command's POLICY is code, as in pid.py:PID, and not a file or a folder."""
    text = os.fspath(source)
    path = Path(text)
    return text.endswith(".py") or (":" in text.removeprefix(path.drive) and not path.exists())


def load_controller(reference: StrPath) -> Callable[..., Any]:
    """The function, class or instance that the user has named."""
    text = os.fspath(reference)
    if text.endswith(".py"):
        raise InputError(f"Name the controller's class or function too, as in {text}:PID")
    return load_callable(named_by_user(text))


def policy_or_controller(source: PolicySource, backend: str = "auto") -> Policy | Callable[..., Any]:
    if isinstance(source, Policy) or callable(source):
        return source
    return load_controller(source) if names_controller(source) else load_policy(source, backend)


class UserController:
    """`controller`, or the one that it names, maps a flat observation to a flat action.

    A class is called with no arguments to make one. If it has a `reset` method, that starts each episode. This is a
    policy for the control loop, and for a simulation's episodes.
    """

    remembers_actions = False

    def __init__(self, controller: str | Callable[..., Any], interface: Interface) -> None:
        self._source = load_callable(controller) if isinstance(controller, str) else controller
        self._heads = Heads(interface.actions)
        self._controller: Any = self._source
        if inspect.isclass(self._source):
            _require_no_arguments(self._source)
            self._controller = self._source()
        if not callable(self._controller):
            raise InputError(f"{self.name} needs a method __call__(self, observation) that returns the action.")

    @property
    def name(self) -> str:
        return getattr(self._source, "__name__", type(self._source).__name__)

    def reset(self) -> None:
        if hasattr(self._controller, "reset"):
            self._controller.reset()

    def act(self, observation: np.ndarray, elapsed: int = 1) -> np.ndarray:
        """Its action, within the bounds. It is not told of lost samples."""
        heads = self._heads
        answer = self._controller(observation.copy())
        action = np.ravel(answer)
        if action.size != heads.channels or action.dtype.kind not in "fiub":
            raise InputError(f"The controller {self.name} must return {heads.channels} numbers, not {answer!r:.80}.")
        if not np.isfinite(action).all():
            raise NotFiniteError(f"The controller {self.name} returned {action.tolist()}, which is not finite.")
        return action.clip(heads.low, heads.high).astype(np.float32)

    def acted(self, applied: np.ndarray) -> None:
        """It is not told what the motors were given."""

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        """The rows are consecutive steps."""
        return np.array([self.act(observation) for observation in observations])

    def extend(self, observation: np.ndarray) -> np.ndarray:
        """The observation, followed by the action, as a residual on this base reads it."""
        return np.concatenate([observation, self.act(observation)], dtype=np.float32)


def loop_policy(policy: Policy | Callable[..., Any], interface: Interface) -> LoopPolicy:
    """`interface` is what a controller reads and drives."""
    return FlatPolicy(policy) if isinstance(policy, Policy) else UserController(policy, interface)


def _require_no_arguments(made_by: type) -> None:
    try:
        inspect.signature(made_by).bind()
    except TypeError as error:
        raise InputError(
            f"{made_by.__name__} is made with no arguments, and is {error}. Give them defaults, or name an instance."
        ) from None

"""A base controller that is the user's own code, such as a PID."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.errors import InputError, NotFiniteError
from ..runtime.interface.channels import Interface
from ..runtime.interface.heads import Heads
from .user_code import load_callable


class OutsideBase:
    """`controller`, or the one that it names, maps a flat observation to a flat action.

    A class is called with no arguments to make one. If it has a `reset` method, that starts each episode.
    """

    def __init__(self, controller: str | Callable[..., Any], interface: Interface) -> None:
        controller = load_callable(controller) if isinstance(controller, str) else controller
        self._controller: Any = controller() if inspect.isclass(controller) else controller
        self._heads = Heads(interface.actions)

    def reset(self) -> None:
        if hasattr(self._controller, "reset"):
            self._controller.reset()

    def extend(self, observation: np.ndarray) -> np.ndarray:
        """The observation, followed by the controller's action within its bounds."""
        heads, answer = self._heads, self._controller(observation.copy())
        action = np.ravel(answer)
        if action.size != heads.channels or action.dtype.kind not in "fiub":
            raise InputError(f"The base controller must return {heads.channels} numbers, not {answer!r:.80}.")
        if not np.isfinite(action).all():
            raise NotFiniteError(f"The base controller returned {action.tolist()}, which is not finite.")
        return np.concatenate([observation, action.clip(heads.low, heads.high)], dtype=np.float32)

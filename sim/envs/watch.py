"""Records what one layer of an environment returns, while the whole stack is played."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym


@contextmanager
def watched(layer: gym.Env, method: str, see: Callable[[Any], object]) -> Iterator[None]:
    """Calls `see` with each result of the layer's `reset` or `step`."""
    original = getattr(layer, method)
    was_replaced = method in vars(layer)

    def watching(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        see(result)
        return result

    setattr(layer, method, watching)
    try:
        yield
    finally:
        if was_replaced:
            setattr(layer, method, original)
        else:
            delattr(layer, method)

"""Keeps the workers busy while this process fits a student."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class PlayAhead:
    """A queue of calls that play episodes which will be needed later, such as the teacher's at the gate."""

    def __init__(self, calls: Iterable[Callable[[], object]]) -> None:
        self._calls = deque(calls)

    def during(self, fit: Callable[[], T]) -> T:
        """The result of `fit`, with the next call made beside it."""
        if not self._calls:
            return fit()
        # This thread is the one to wait for the workers, so that it still takes Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            fitting = pool.submit(fit)
            self._calls.popleft()()
            return fitting.result()

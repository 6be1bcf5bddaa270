"""The critic's work, beside the actor's."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def begin(work: Callable[[], T], *, in_thread: bool) -> Future[T]:
    """A thread pays only if a core is free, and none is while the workers collect ahead."""
    if in_thread:
        thread = ThreadPoolExecutor(1)
        future = thread.submit(work)
        thread.shutdown(wait=False)
    else:
        future = Future[T]()
        future.set_result(work())
    return future

"""The process-wide streams of `np.random` and `random`, which many environments draw from in place of their own."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def seed_global_streams(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextmanager
def global_streams_restored() -> Iterator[None]:
    """So that the caller's own draws go on as if nothing had been seeded."""
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

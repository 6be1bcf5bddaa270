"""Delays and random draws for many copies, each of which is at its own step of its own episode."""

from collections.abc import Callable

import numpy as np

_BLOCK_STEPS = 64


class DelayLine:
    def __init__(self, copies: int, channels: int, longest: int) -> None:
        self._rows = np.zeros((copies, longest + 1, channels), np.float32)
        self._delays = np.zeros(copies, int)
        self._places = np.zeros(copies, int)

    def fill(self, copy: int, delay: int, row: np.ndarray) -> None:
        """`row` comes out until the first one that is put in has passed through."""
        self._rows[copy] = row
        self._delays[copy] = delay

    def refill(self, copy: int, columns: list[int], values: list[float]) -> None:
        self._rows[copy][:, columns] = values

    def pass_through(self, copies: np.ndarray, rows: np.ndarray) -> np.ndarray:
        places = (self._places[copies] + 1) % self._rows.shape[1]
        self._places[copies] = places
        self._rows[copies, places] = rows
        return self._rows[copies, places - self._delays[copies]]


class Draws:
    """A random row for each step of each copy. They are drawn in blocks, since a call for each would be slow."""

    def __init__(self, copies: int, channels: int) -> None:
        self._blocks = np.zeros((copies, _BLOCK_STEPS, channels))
        self._places = np.zeros(copies, int)
        self._sources: dict[int, Callable[[tuple[int, ...]], np.ndarray]] = {}

    def begin(self, copy: int, source: Callable[[tuple[int, ...]], np.ndarray]) -> None:
        """`source` gives random numbers in a shape."""
        self._sources[copy] = source
        self._places[copy] = 0

    def next(self, copies: np.ndarray) -> np.ndarray:
        places = self._places[copies]
        for copy in copies[places == 0].tolist():
            self._blocks[copy] = self._sources[copy](self._blocks.shape[1:])
        self._places[copies] = (places + 1) % _BLOCK_STEPS
        return self._blocks[copies, places]

"""SOAP (Vyas et al. 2024): Adam in the eigenbases of a matrix's gradients.

Waves are strongly correlated, so a small student gets further in a quarter of plain Adam's steps, and with smaller
weights, which round better.
"""

import numpy as np

MAX_ROTATED_SIDE = 600  # a longer side of a matrix keeps its own axes
_MEAN_RATE, _SQUARE_RATE, _SHAPE_RATE = 0.1, 0.01, 0.05
_FIRST_BASIS_STEP, _BASIS_EVERY, _SHAPE_EVERY = 20, 200, 4


class _Side:
    """The basis of a matrix's rows."""

    def __init__(self, size: int) -> None:
        self._rotates = 1 < size <= MAX_ROTATED_SIDE
        self._basis = np.eye(size * self._rotates, dtype=np.float32)
        self._shape = np.zeros_like(self._basis)

    def into(self, matrix: np.ndarray) -> np.ndarray:
        return self._basis.T @ matrix if self._rotates else matrix

    def out_of(self, matrix: np.ndarray) -> np.ndarray:
        return self._basis @ matrix if self._rotates else matrix

    def observe(self, gradient: np.ndarray) -> None:
        if self._rotates:
            self._shape += _SHAPE_RATE * (gradient @ gradient.T - self._shape)

    def turn(self, mean: np.ndarray, square: np.ndarray) -> None:
        """Take a new basis, and carry Adam's moments over to it."""
        if self._rotates:
            basis = np.linalg.eigh(self._shape)[1]
            change, self._basis = basis.T @ self._basis, basis
            mean[:], square[:] = change @ mean, np.square(change) @ square


class Soap:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._rows, self._columns = map(_Side, shape)
        self._mean, self._square = np.zeros((2, *shape), np.float32)
        self._steps = 0

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """What to subtract from the weights, at a rate of 1."""
        rows, columns, mean, square = self._rows, self._columns, self._mean, self._square
        if self._steps < _FIRST_BASIS_STEP or self._steps % _SHAPE_EVERY == 0:
            rows.observe(gradient)
            columns.observe(gradient.T)
        if self._steps % _BASIS_EVERY == _FIRST_BASIS_STEP:
            rows.turn(mean, square)
            columns.turn(mean.T, square.T)
        self._steps += 1
        rotated = columns.into(rows.into(gradient).T).T
        mean += _MEAN_RATE * (rotated - mean)
        square += _SQUARE_RATE * (rotated * rotated - square)
        # The floor keeps rounding noise, along directions that have no gradient, from being scaled up to full steps.
        spread = np.sqrt(square / (1 - (1 - _SQUARE_RATE) ** self._steps))
        return columns.out_of(rows.out_of(mean / (spread + (1e-5 * spread.max() + 1e-12))).T).T

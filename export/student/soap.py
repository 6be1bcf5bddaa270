"""SOAP (Vyas et al. 2024): Adam in the eigenbases of a matrix's gradients.

Waves are strongly correlated, so a small student gets further in a quarter of plain Adam's steps, and with smaller
weights, which round better.
"""

import numpy as np

MAX_ROTATED_SIDE = 600  # a longer side of a matrix keeps its own axes
_MEAN_RATE = 0.1  # Adam's 1 - β₁
_SQUARE_RATE = 0.01  # Adam's 1 - β₂
_COVARIANCE_RATE = 0.05
_COVARIANCE_EVERY = 4  # steps
_FIRST_BASIS_STEP = 20
_BASIS_EVERY = 200  # steps


class _Side:
    """The basis of a matrix's rows."""

    def __init__(self, size: int) -> None:
        self._rotates = 1 < size <= MAX_ROTATED_SIDE
        self._basis = np.eye(size if self._rotates else 0, dtype=np.float32)
        self._covariance = np.zeros_like(self._basis)

    def into(self, matrix: np.ndarray) -> np.ndarray:
        return self._basis.T @ matrix if self._rotates else matrix

    def out_of(self, matrix: np.ndarray) -> np.ndarray:
        return self._basis @ matrix if self._rotates else matrix

    def observe(self, gradient: np.ndarray) -> None:
        if self._rotates:
            self._covariance += _COVARIANCE_RATE * (gradient @ gradient.T - self._covariance)

    def update_basis(self, mean: np.ndarray, square: np.ndarray) -> None:
        """Take a new basis, and carry Adam's moments over to it."""
        if self._rotates:
            basis = np.linalg.eigh(self._covariance)[1]
            change = basis.T @ self._basis
            self._basis = basis
            mean[:] = change @ mean
            square[:] = np.square(change) @ square


class Soap:
    """The optimiser of one matrix."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._rows = _Side(shape[0])
        self._columns = _Side(shape[1])
        self._mean = np.zeros(shape, np.float32)
        self._square = np.zeros(shape, np.float32)
        self._steps = 0

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """What to subtract from the weights, at a rate of 1."""
        rows = self._rows
        columns = self._columns
        mean = self._mean
        square = self._square
        if self._steps < _FIRST_BASIS_STEP or self._steps % _COVARIANCE_EVERY == 0:
            rows.observe(gradient)
            columns.observe(gradient.T)
        if self._steps % _BASIS_EVERY == _FIRST_BASIS_STEP:
            rows.update_basis(mean, square)
            columns.update_basis(mean.T, square.T)
        self._steps += 1
        rotated = columns.into(rows.into(gradient).T).T
        mean += _MEAN_RATE * (rotated - mean)
        square += _SQUARE_RATE * (rotated * rotated - square)
        # The floor keeps rounding noise, along directions that have no gradient, from being scaled up to full steps.
        spread = np.sqrt(square / (1 - (1 - _SQUARE_RATE) ** self._steps))
        return columns.out_of(rows.out_of(mean / (spread + (1e-5 * spread.max() + 1e-12))).T).T

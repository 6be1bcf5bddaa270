"""Least squares on activations: the waves of an encoder, or the units of an MLP."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

RIDGE = 1e-4  # keeps weights from cancelling each other, which 8 bits could not express
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Covariances:
    """Those of activations, with each other and with the targets."""

    gram: np.ndarray  # with the ridge added
    cross: np.ndarray
    mean: np.ndarray
    target_mean: np.ndarray

    @classmethod
    def measure(cls, x: np.ndarray, targets: np.ndarray, activate: Callable[[np.ndarray], np.ndarray]) -> Self:
        """`activate` gives the activations for some rows of x."""
        count = len(x)
        width = activate(x[:1]).shape[1]
        gram = np.zeros((width, width))
        cross = np.zeros((width, targets.shape[1]))
        total = np.zeros(width)
        for start in range(0, count, _CHUNK_ROWS):
            activations = activate(x[start : start + _CHUNK_ROWS]).astype(np.float64)
            gram += activations.T @ activations
            cross += activations.T @ targets[start : start + _CHUNK_ROWS]
            total += activations.sum(0)
        mean = total / count
        target_mean = targets.mean(0, dtype=np.float64)
        gram = gram / count - np.outer(mean, mean) + RIDGE * np.eye(width)
        cross = cross / count - np.outer(mean, target_mean)
        return cls(gram=gram, cross=cross, mean=mean, target_mean=target_mean)

    @classmethod
    def of_waves(cls, x: np.ndarray, phi: np.ndarray, targets: np.ndarray) -> Self:
        """They are ordered cos θ₀, sin θ₀, cos θ₁, …"""

        def waves(rows: np.ndarray) -> np.ndarray:
            phases = rows @ phi.astype(np.float32)
            return np.stack([np.cos(phases), np.sin(phases)], -1).reshape(len(rows), -1)

        return cls.measure(x, targets, waves)

    def solve(self, prior: np.ndarray | float = 0.0) -> np.ndarray:
        """The weights (activations × outputs) that fit best. The ridge pulls them toward `prior`."""
        return np.linalg.solve(self.gram, self.cross + RIDGE * prior)

    def bias_for(self, weights: np.ndarray) -> np.ndarray:
        return self.target_mean - self.mean @ weights

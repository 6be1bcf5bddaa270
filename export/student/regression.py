"""Least squares on the waves of an encoder."""

from dataclasses import dataclass
from typing import Self

import numpy as np

RIDGE = 1e-4  # keeps weights from cancelling each other, which 8 bits could not express
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class WaveMoments:
    """Covariances of the waves, ordered (cos θ₀, sin θ₀, cos θ₁, …), with each other and with the targets."""

    gram: np.ndarray  # with the ridge added
    cross: np.ndarray
    wave_mean: np.ndarray
    target_mean: np.ndarray

    @classmethod
    def measure(cls, x: np.ndarray, phi: np.ndarray, targets: np.ndarray) -> Self:
        count = len(x)
        width = 2 * phi.shape[1]
        gram = np.zeros((width, width))
        cross = np.zeros((width, targets.shape[1]))
        total = np.zeros(width)
        for start in range(0, count, _CHUNK_ROWS):
            phases = x[start : start + _CHUNK_ROWS] @ phi.astype(np.float32)
            waves = np.stack([np.cos(phases), np.sin(phases)], -1).reshape(-1, width).astype(np.float64)
            gram += waves.T @ waves
            cross += waves.T @ targets[start : start + _CHUNK_ROWS]
            total += waves.sum(0)
        wave_mean = total / count
        target_mean = targets.mean(0, dtype=np.float64)
        gram = gram / count - np.outer(wave_mean, wave_mean) + RIDGE * np.eye(width)
        cross = cross / count - np.outer(wave_mean, target_mean)
        return cls(gram=gram, cross=cross, wave_mean=wave_mean, target_mean=target_mean)

    def solve(self, prior: np.ndarray | float = 0.0) -> np.ndarray:
        """The weights (waves × outputs) that fit best. The ridge pulls them toward `prior`."""
        return np.linalg.solve(self.gram, self.cross + RIDGE * prior)

    def bias_for(self, weights: np.ndarray) -> np.ndarray:
        return self.target_mean - self.wave_mean @ weights

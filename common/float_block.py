"""The HD policy form in floating point, as training produces it and export consumes it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class InputScaler:
    """x = clip((features - center) * inv_scale, ±clip)"""

    center: np.ndarray
    inv_scale: np.ndarray
    clip: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((features - self.center) * self.inv_scale, -self.clip), self.clip)


@dataclass(frozen=True)
class FloatBlock:
    """outputs = cos θ · w_re + sin θ · w_im + bias, with θ = scaler(features) · phi."""

    scaler: InputScaler
    phi: np.ndarray  # inputs × D
    w_re: np.ndarray  # D × outputs
    w_im: np.ndarray
    bias: np.ndarray
    squash: bool = False  # continuous outputs pass through tanh, not a clip

    @property
    def dimensions(self) -> int:
        return self.phi.shape[1]

    def phases(self, features: np.ndarray) -> np.ndarray:
        return self.scaler(features) @ self.phi

    def read_out(self, phases: np.ndarray) -> np.ndarray:
        return np.cos(phases) @ self.w_re + np.sin(phases) @ self.w_im + self.bias

    def outputs(self, features: np.ndarray) -> np.ndarray:
        return self.read_out(self.phases(features))

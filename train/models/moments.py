"""Running means and spreads."""

from typing import Any

import numpy as np

from ...common.float_block import InputScaler


class Moments:
    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.zeros(size)

    def add(self, rows: np.ndarray) -> None:
        rows = rows.astype(np.float64)
        self.count += len(rows)
        weight, shift = len(rows) / self.count, rows.mean(0) - self.mean
        self.mean = self.mean + weight * shift
        self.variance = (1 - weight) * self.variance + weight * rows.var(0) + weight * (1 - weight) * shift**2

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation, or 1 for a channel that has not varied by more than rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 1e-12 + 1e-7 * np.abs(self.mean), deviation, 1.0)

    def scaler(self, clip: float) -> InputScaler:
        return InputScaler(self.mean.astype(np.float32), (1 / self.spread).astype(np.float32), clip)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]

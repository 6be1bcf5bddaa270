"""Draws rows in proportion to their priorities, in logarithmic time."""

import numpy as np

_FAN = 32  # wide and shallow, since each level costs a few NumPy calls


class PriorityTree:
    def __init__(self, capacity: int) -> None:
        self._levels = [np.zeros((-(-capacity // _FAN), _FAN))]  # leaves first; a row holds one node's children
        while len(self._levels[-1]) > 1:
            self._levels.append(np.zeros((-(-len(self._levels[-1]) // _FAN), _FAN)))
        self.priorities = self._levels[0].reshape(-1)

    def set(self, rows: np.ndarray, priorities: np.ndarray | float) -> None:
        for level in self._levels:
            level.reshape(-1)[rows] = priorities
            rows = np.unique(rows // _FAN)
            priorities = level[rows].sum(1)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = np.zeros(count, np.int64)
        for level in reversed(self._levels):
            ends = level[rows].cumsum(1)
            # In (0, total], so that no child with a priority of zero is ever chosen.
            point = (1 - rng.random((count, 1))) * ends[:, -1:]
            rows = rows * _FAN + (ends < point).sum(1)
        return rows

"""How long PPO holds its noise, for a task whose reward has yet to be found.

Fresh noise at each step cancels out, and only shakes a robot where it stands. Held noise takes it further, but blurs
which action earned what. So noise is held only while rollouts are *blank*, and teach nothing but to keep still.
"""

from typing import Any

import numpy as np

from ...runtime.interface.heads import Heads
from ..collection.rollout import Rollout

_LONGEST_HOLD = 32.0  # steps
_MEMORY = 0.9  # of the running share of blank rollouts
_UNEXPLAINED = 1e-3  # of the rewards' spread


def is_blank(rollout: Rollout, heads: Heads) -> bool:
    """Whether no episode came to an end of its own, and the rewards were no more than a cost of time and effort."""
    if rollout.terminated.any() or rollout.rewards.max() > 0:
        return False
    rewards = rollout.rewards.astype(np.float64)
    efforts = np.abs(rollout.actions[:, heads.continuous].clip(-1, 1))
    costs = np.column_stack([np.ones(len(rollout)), efforts, efforts**2])
    unexplained = rewards - costs @ np.linalg.lstsq(costs, rewards, rcond=None)[0]
    return not np.ptp(rewards) or bool(unexplained.std() < _UNEXPLAINED * rewards.std())


class SparseSearch:
    def __init__(self, heads: Heads) -> None:
        self._heads = heads
        self._blank_share: float | None = None

    @property
    def noise_hold(self) -> float:
        return _LONGEST_HOLD ** (self._blank_share or 0.0)

    def add(self, rollout: Rollout) -> None:
        if self._blank_share is None:
            self._blank_share = float(is_blank(rollout, self._heads))
        elif self._blank_share:  # a task that paid from the start is not sparse
            self._blank_share += (1 - _MEMORY) * (is_blank(rollout, self._heads) - self._blank_share)

    def state(self) -> dict[str, Any]:
        return {"blank_share": self._blank_share}

    def restore(self, state: dict[str, Any]) -> None:
        self._blank_share = state["blank_share"]

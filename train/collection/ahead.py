"""A rollout that workers play while the actor is still learning from the one before. They run this, without torch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...runtime.interface.heads import Heads
from ...sim.envs.batched import Episode
from ..models.snapshots import Snapshot
from .rollout import Behaviour, Rollout


@dataclass(frozen=True, kw_only=True)
class AheadRollout(Rollout):
    log_probabilities: np.ndarray  # under the actor that played, which has moved on by the time they are learned from

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        fields: dict[str, Any] = state | {"episodes": [Episode(**episode) for episode in state["episodes"]]}
        return cls(**fields)


class AheadBehaviour(Behaviour):
    """For continuous actions."""

    def __init__(self, actor: Snapshot, std: np.ndarray, noise_hold: float = 1.0) -> None:
        super().__init__(actor, std, noise_hold)
        self._noises: list[np.ndarray] = []

    def sample(self, features: np.ndarray, heads: Heads, noise: np.ndarray) -> np.ndarray:
        self._noises.append(noise)
        return super().sample(features, heads, noise)

    def annotate(self, rollout: Rollout, order: np.ndarray) -> AheadRollout:
        squares = np.square(np.concatenate(self._noises)[order]).sum(1)
        self._noises.clear()
        normaliser = np.log(self.std * math.sqrt(2 * math.pi)).sum()
        return AheadRollout(**vars(rollout), log_probabilities=-0.5 * squares - normaliser)

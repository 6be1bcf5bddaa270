"""A rollout that workers play while the actor is still learning from the one before. They run this, without torch."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...sim.envs.batched import Episode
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

    def annotate(self, rollout: Rollout, order: np.ndarray) -> AheadRollout:
        noise = (rollout.actions - self.outputs(rollout.observations)) / self.std
        normaliser = np.log(self.std * math.sqrt(2 * math.pi)).sum()
        return AheadRollout(**vars(rollout), log_probabilities=-0.5 * np.square(noise).sum(1) - normaliser)

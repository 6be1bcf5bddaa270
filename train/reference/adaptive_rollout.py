"""Collecting with an adaptive β. Workers run this, so it needs no torch."""

from dataclasses import dataclass

import numpy as np

from ..collection.rollout import Behaviour, Rollout
from .adaptive_block import BETA_AVERAGE_DECAY, AdaptiveBlock


@dataclass(frozen=True, kw_only=True)
class AdaptiveRollout(Rollout):
    beta_factors: np.ndarray  # for each row
    beta_averages: np.ndarray  # where each worker's running average ended


class AdaptiveBehaviour(Behaviour):
    """For one rollout, through which its running average moves."""

    def __init__(self, actor: AdaptiveBlock, std: np.ndarray, noise_hold: float) -> None:
        super().__init__(actor, std, noise_hold)
        self._adaptive = actor
        self._average = actor.average
        self._factors: list[np.ndarray] = []

    def outputs(self, features: np.ndarray) -> np.ndarray:
        outputs, factors, self._average = self._adaptive.adapt(features, self._average, BETA_AVERAGE_DECAY)
        self._factors.append(factors)
        return outputs

    def annotate(self, rollout: Rollout, order: np.ndarray) -> AdaptiveRollout:
        factors = np.concatenate(self._factors)[order]
        return AdaptiveRollout(**vars(rollout), beta_factors=factors, beta_averages=np.array([self._average]))

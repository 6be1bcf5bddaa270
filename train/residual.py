"""Residual TD3 (after Johannink et al. 2019): the actor corrects a frozen base, and the critics score the sum."""

import numpy as np
import torch
from torch import Tensor

from ..common.float_block import FloatBlock, InputScaler
from ..common.perceptron import Perceptron
from ..runtime.interface.channels import ActionChannel, Channel, Interface
from ..runtime.interface.contract import Contract
from .algorithms.off_policy import Minibatch
from .algorithms.td3 import TD3
from .collection.rollout import Rollout
from .settings.config import ResidualConfig


def episode_rollout(inputs: np.ndarray, actions: np.ndarray, rewards: np.ndarray, gaps: np.ndarray) -> Rollout:
    """One episode's steps, less those in `gaps`. No return reaches across a gap."""
    kept = ~gaps
    no_truth = np.zeros((kept.sum(), 0), np.float32)
    return Rollout(
        observations=inputs[:-1][kept],
        actions=actions[kept],
        rewards=rewards[kept],
        next_observations=inputs[1:][kept],
        truth=no_truth,
        next_truth=no_truth,
        terminated=np.zeros(kept.sum(), bool),
        run_ends=np.append(gaps[1:], True)[kept],
        episodes=[],
        steps=len(gaps),
    )


class ResidualTD3(TD3[ResidualConfig]):
    """Its inputs are the features and then the base's unit action. Its actions are the corrected channels' sums."""

    def __init__(self, config: ResidualConfig, features: int, contract: Contract, seed: np.random.SeedSequence) -> None:
        inputs = tuple(Channel(str(index)) for index in range(features + len(contract.scale)))
        super().__init__(config, Interface(inputs, tuple(ActionChannel(str(at)) for at in contract.channels)), seed)
        self._features, self._base_columns = features, features + contract.channels
        self._scale, self._low, self._high = (
            self.tensor(values[contract.channels]) for values in (contract.scale, contract.low, contract.high)
        )
        self.trains_actor = False
        self.go_back(None)

    def scaler(self) -> InputScaler:
        """The base's action passes as it is, so that the contract can be applied to scaled inputs."""
        spread = np.maximum(np.sqrt(self.observations.variance), self.config.spread_floor)
        center, inv_scale = self.observations.mean.astype(np.float32), (1 / spread).astype(np.float32)
        center[self._features :], inv_scale[self._features :] = 0, 1
        return InputScaler(center, inv_scale, max(self.config.obs_clip, 1.0))

    def warm_up(self, rollout: Rollout) -> None:
        """The statistics take these episodes alone, and are frozen afterwards."""
        if len(rollout):
            super().add_statistics(rollout.states, rollout.rewards)
        self.remember(rollout)

    def add_statistics(self, states: np.ndarray, rewards: np.ndarray) -> None:
        """They are frozen."""

    def smooth(self, next_actions: Tensor) -> Tensor:
        return super().smooth(next_actions) if self.trains_actor else next_actions

    def applied(self, x: Tensor, actions: Tensor) -> Tensor:
        return torch.addcmul(x[:, self._base_columns], self._scale, actions).clamp(self._low, self._high)

    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        values = self.critics.first(batch.x, self.applied(batch.x, actions))
        return self.config.residual_penalty * actions.square().mean() - values.mean()

    def go_back(self, residual: FloatBlock | Perceptron | None) -> None:
        """Take on this residual, or one of zero. The critics keep what they have learned."""
        for actor in (self.actor, self.target_actor):
            if residual:
                actor.load(residual)
            else:
                actor.silence()
        self.actor_optimizer.forget()

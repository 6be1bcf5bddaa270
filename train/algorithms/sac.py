"""Soft actor-critic (Haarnoja et al. 2018): the actor climbs its critic, and is paid to keep its actions spread out."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...runtime.interface.channels import Interface
from ..collection.rollout import Behaviour, Rollout, SquashedBehaviour
from ..fused import VALUE_LIMIT
from ..fused.sac import FusedActorLoss
from ..models.actors import HDActor
from ..models.networks import to_numpy
from ..models.optimizer import Optimizer
from ..models.spread import UNIT_ENTROPY, Spread
from ..settings.config import SACConfig
from .off_policy import Minibatch, OffPolicy

_HEADROOM = 1.2  # of the critics' range, over the largest value that the rewards suggest


class LargestValue:
    """The largest discounted return, in size, that the rewards so far suggest."""

    def __init__(self, gamma: float) -> None:
        self._horizon = 1 / max(1 - gamma, 1e-3)
        self.size = 0.0

    def add(self, rewards: np.ndarray) -> None:
        self.size = max(self.size, float(np.abs(rewards).max()), abs(float(rewards.mean())) * self._horizon)

    def state(self) -> dict[str, Any]:
        return {"size": self.size}

    def restore(self, state: dict[str, Any]) -> None:
        self.size = state["size"]


class SAC(OffPolicy[SACConfig]):
    """With `update="torch"`, the actor's loss is the one in `actor_gradients`. With "c" it is its twin."""

    critic_count = 2
    curves = (*OffPolicy.curves, "temperature", "std")

    def __init__(
        self, config: SACConfig, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0
    ) -> None:
        super().__init__(config, interface, seed, truth_count)
        spread = Spread(self.heads.channels, config.log_std, config.temperature)
        self.spread: Spread = self.add_network("spread", spread)
        self.spread_optimizer = Optimizer([(list(self.spread.parameters()), config.spread_lr)])
        self.parts["spread_optimizer"] = self.spread_optimizer
        self.largest_value = LargestValue(config.gamma)
        self.statistics["largest_value"] = self.largest_value
        self._target_entropy = self.target_entropy(0)
        self._fused_loss = None
        if config.update == "c":
            assert isinstance(self.actor, HDActor)
            optimizers = (self.actor_optimizer, self.spread_optimizer)
            self._fused_loss = FusedActorLoss(self.actor, self.spread, self.critics, *optimizers)

    @property
    def policy_delay(self) -> int:
        return self.config.policy_delay

    @property
    def critic_bins(self) -> int:
        return self.config.critic_bins

    def target_entropy(self, steps: int) -> float:
        """It falls, since entropy keeps actions from their bounds, where the fastest gaits need them."""
        config = self.config
        noise = config.noise * (config.final_noise / config.noise) ** min(steps / config.steps, 1.0)
        return self.heads.channels * (math.log(noise) + UNIT_ENTROPY)

    def exploration(self) -> Behaviour:
        return SquashedBehaviour(self.snapshot(), to_numpy(self.spread.log_std.exp()), self.config.noise_hold)

    def add_statistics(self, states: np.ndarray, rewards: np.ndarray) -> None:
        super().add_statistics(states, rewards)
        if self.config.scale_rewards:
            self.largest_value.add(rewards)

    def reward_scale(self) -> float:
        return VALUE_LIMIT / (_HEADROOM * self.largest_value.size) if self.largest_value.size else 1.0

    def _noise(self, rows: int) -> np.ndarray:
        return self.rng.standard_normal((rows, self.heads.channels), np.float32)

    def next_values(self, next_x: Tensor) -> Tensor:
        actions, entropy = self.spread(self.actor(next_x[:, : self.inputs]), self.tensor(self._noise(len(next_x))))
        # Less the target, so that entropy pays no bonus for staying alive, and values stay in the critics' range.
        bonus = self.spread.temperature * (entropy - self._target_entropy)
        return self.target_critics(next_x, actions).amin(0) + bonus

    def actor_gradients(self, x: Tensor, noise: Tensor) -> tuple[float, float]:
        """Fills the gradients of the actor and of log_std. Returns the loss and the entropy."""
        actions, entropies = self.spread(self.actor(x[:, : self.inputs]), noise)
        entropy = entropies.mean()
        loss = -self.critics.first(x, actions).mean() - self.spread.temperature * entropy
        *by_actor, by_log_std = torch.autograd.grad(loss, [*self.actor_optimizer.parameters, self.spread.log_std])
        self.actor_optimizer.set_gradients(by_actor)
        self.spread_optimizer.gradients[self.spread.log_std].copy_(by_log_std)
        return loss.item(), entropy.item()

    def update_actor(self, batch: Minibatch, steps: int, rate_factor: float) -> dict[str, float]:
        noise = self._noise(len(batch.x))
        if self._fused_loss:
            loss, entropy = self._fused_loss.actor_gradients(batch.x.numpy(), noise)
        else:
            loss, entropy = self.actor_gradients(batch.x, self.tensor(noise))
        self.spread_optimizer.gradients[self.spread.log_temperature].fill_(entropy - self._target_entropy)
        self.actor_optimizer.step(rate_factor)
        self.spread_optimizer.step()
        return {"actor_loss": loss}

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        self._target_entropy = self.target_entropy(steps)
        report = super().learn(rollout, steps)
        std = self.spread.log_std.exp().mean().item()
        return report and report | {"temperature": self.spread.temperature, "std": std}

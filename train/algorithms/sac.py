"""Soft actor-critic (Haarnoja et al. 2018): the actor climbs its critic, and is paid to keep its actions spread out."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...runtime.interface.channels import Interface
from ..collection.rollout import Behaviour, SquashedBehaviour
from ..fused import VALUE_LIMIT
from ..models.networks import to_numpy
from ..models.optimizer import Optimizer
from ..settings.config import SACConfig
from .off_policy import Minibatch, OffPolicy

_UNIT_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # of a standard normal
_HEADROOM = 1.2  # of the critics' range, over the largest value that the rewards suggest


class Spread(nn.Module):
    """The noise on the actor's outputs, before tanh, and the temperature that pays for it."""

    def __init__(self, actions: int, config: SACConfig) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((actions,), config.log_std))
        self.log_temperature = nn.Parameter(torch.tensor([math.log(config.temperature)]))

    @property
    def temperature(self) -> float:
        return math.exp(self.log_temperature.item())

    def forward(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and an estimate of the entropy from each."""
        actions = torch.addcmul(outputs, self.log_std.exp(), noise).tanh()
        squashing = (1 + 1e-6 - actions.square()).log().sum(1)
        return actions, squashing + (self.log_std + _UNIT_ENTROPY).sum()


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
    critic_count = 2
    curves = (*OffPolicy.curves, "temperature", "std")

    def __init__(
        self, config: SACConfig, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0
    ) -> None:
        super().__init__(config, interface, seed, truth_count)
        self.spread: Spread = self.add_network("spread", Spread(self.heads.channels, config))
        self.spread_optimizer = Optimizer([(list(self.spread.parameters()), config.spread_lr)])
        self.parts["spread_optimizer"] = self.spread_optimizer
        self.largest_value = LargestValue(config.gamma)
        self.statistics["largest_value"] = self.largest_value
        self._target_entropy = self.heads.channels * (math.log(config.noise) + _UNIT_ENTROPY)

    @property
    def policy_delay(self) -> int:
        return self.config.policy_delay

    @property
    def critic_bins(self) -> int:
        return self.config.critic_bins

    def exploration(self) -> Behaviour:
        return SquashedBehaviour(self.snapshot(), to_numpy(self.spread.log_std.exp()), self.config.noise_hold)

    def add_statistics(self, states: np.ndarray, rewards: np.ndarray) -> None:
        super().add_statistics(states, rewards)
        if self.config.scale_rewards:
            self.largest_value.add(rewards)

    def reward_scale(self) -> float:
        return VALUE_LIMIT / (_HEADROOM * self.largest_value.size) if self.largest_value.size else 1.0

    def _draw(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.spread(outputs, self.tensor(self.rng.standard_normal(outputs.shape, np.float32)))

    def next_values(self, next_x: Tensor) -> Tensor:
        actions, entropy = self._draw(self.actor(next_x[:, : self.inputs]))
        # Less the target, so that entropy pays no bonus for staying alive, and values stay in the critics' range.
        bonus = self.spread.temperature * (entropy - self._target_entropy)
        return self.target_critics(next_x, actions).amin(0) + bonus

    def update_actor(self, batch: Minibatch, steps: int, rate_factor: float) -> dict[str, float]:
        temperature = self.spread.temperature
        actions, entropies = self._draw(self.actor(batch.x[:, : self.inputs]))
        entropy = entropies.mean()
        loss = -self.critics.first(batch.x, actions).mean() - temperature * entropy
        *by_actor, by_log_std = torch.autograd.grad(loss, [*self.actor_optimizer.parameters, self.spread.log_std])
        self.actor_optimizer.set_gradients(by_actor)
        self.actor_optimizer.step(rate_factor)
        self.spread_optimizer.set_gradients([by_log_std, entropy.detach() - self._target_entropy])
        self.spread_optimizer.step()
        return {"actor_loss": loss.item(), "temperature": temperature, "std": self.spread.log_std.exp().mean().item()}

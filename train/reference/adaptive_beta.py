"""PPO with the reference's adaptive β: each row is learned from at the β that it was played with."""

import torch
from torch import Tensor

from ...common.float_block import InputScaler
from ...runtime.interface.heads import Heads
from ..algorithms.gpro import GPRO
from ..algorithms.ppo import PPO
from ..collection.rollout import Behaviour, Rollout
from ..models.actors import HDActor
from ..models.networks import to_numpy
from ..settings.config import Config
from .adaptive_block import AdaptiveBlock
from .adaptive_rollout import AdaptiveBehaviour, AdaptiveRollout


class AdaptiveActor(HDActor):
    beta_average: Tensor  # the running average of the sensitivity

    def __init__(self, inputs: int, heads: Heads, config: Config, squash: bool) -> None:
        super().__init__(inputs, heads, config, squash)
        self.register_buffer("beta_average", torch.zeros((), dtype=torch.float64))

    def snapshot(self, scaler: InputScaler) -> AdaptiveBlock:
        return AdaptiveBlock(self.block(scaler), self.beta_average.item(), output_scale=to_numpy(1 / self.scale))


class AdaptivePPO(PPO):
    curves = (*PPO.curves, "beta_mean", "beta_std", "beta_min", "beta_max")

    def make_actor(self) -> AdaptiveActor:
        return AdaptiveActor(self.inputs, self.heads, self.config, self.squash)

    def behaviour(self) -> Behaviour:
        actor = self.snapshot()
        assert isinstance(actor, AdaptiveBlock)
        return AdaptiveBehaviour(actor, self.distribution.unit_std(), self.noise_hold)

    def actor_inputs(self, x: Tensor, rollout: Rollout) -> Tensor:
        assert isinstance(rollout, AdaptiveRollout)
        return x * self.tensor(rollout.beta_factors)[:, None]

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        assert isinstance(rollout, AdaptiveRollout) and isinstance(self.actor, AdaptiveActor)
        report = super().learn(rollout, steps)
        self.actor.beta_average.fill_(rollout.beta_averages.mean())
        betas = self.config.beta * rollout.beta_factors
        spread = {"beta_mean": betas.mean(), "beta_std": betas.std(), "beta_min": betas.min(), "beta_max": betas.max()}
        return report | {name: float(value) for name, value in spread.items()}


class AdaptiveGPRO(AdaptivePPO, GPRO):
    pass

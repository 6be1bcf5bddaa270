"""PPO's update with `update="c"`: an HD actor with Gaussian heads, and no autograd. A test holds it to PPO.fit."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from torch import nn

from .. import fused
from ..algorithms.beside import begin
from ..algorithms.ppo_batch import PPOBatch
from ..models.actors import HDActor
from ..models.critics import Critics
from ..models.optimizer import Optimizer
from ..settings.config import PPOConfig


@dataclass(kw_only=True)
class FusedUpdate:
    config: PPOConfig
    actor: HDActor
    log_std: nn.Parameter
    critic: Critics
    actor_optimizer: Optimizer
    critic_optimizer: Optimizer
    _critic_fit: Future[None] | None = field(default=None, init=False)

    def fit(
        self,
        batch: PPOBatch,
        minibatches: list[np.ndarray],
        *,
        critic_steps: int,
        entropy_weight: float,
        rate_factor: float,
    ) -> np.ndarray:
        """Returns once the actor has learned. The critic goes on beside the next rollout, which does not need it.

        The two share no weights, so the result is the same as if they learned in turn.
        """
        self.wait_for_critic()
        fit_critic = partial(self._fit_critic, batch, minibatches[:critic_steps], rate_factor)
        self._critic_fit = begin(fit_critic, in_thread=not self.config.collect_ahead)
        return self._fit_actor(batch, minibatches, entropy_weight, rate_factor)

    def wait_for_critic(self) -> None:
        if self._critic_fit:
            self._critic_fit.result()

    def _fit_critic(self, batch: PPOBatch, minibatches: list[np.ndarray], rate_factor: float) -> None:
        inputs = batch.critic_inputs.numpy()
        targets = batch.value_targets.numpy()
        weights = self.critic.weights.numpy(force=True)
        gradient = self.critic_optimizer.gradients[self.critic.weights].numpy()
        for rows in minibatches:
            shares = np.full(len(rows), 2 * self.config.value_weight / len(rows), np.float32)
            columns = (inputs.take(rows, 0), targets.take(rows, 0), shares)
            fused.regress(self.critic.shape, weights, gradient, *columns)
            self.critic_optimizer.step(rate_factor)

    def _fit_actor(
        self, batch: PPOBatch, minibatches: list[np.ndarray], entropy_weight: float, rate_factor: float
    ) -> np.ndarray:
        config, actor, optimizer = self.config, self.actor, self.actor_optimizer
        columns = [
            each.numpy() for each in (batch.actor_inputs, batch.actions, batch.log_probabilities, batch.advantages)
        ]
        parameters = (actor.phi, actor.w_re, actor.w_im, actor.bias, self.log_std)
        weights = [parameter.numpy(force=True) for parameter in parameters]
        gradients = [optimizer.gradient_array(parameter) for parameter in parameters]
        factors = (actor.gain, config.clip, config.bound_weight, entropy_weight)
        log_std = weights[-1]
        ratios = []
        for rows in minibatches:
            ratios.append(fused.surrogate(factors, weights, gradients, *(column.take(rows, 0) for column in columns)))
            optimizer.step(rate_factor)
            np.minimum(np.maximum(log_std, config.log_std_min), config.log_std_max, out=log_std)
        return np.concatenate(ratios)

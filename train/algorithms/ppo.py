"""Proximal policy optimisation (Schulman et al. 2017) with generalised advantage estimation."""

import itertools
import math
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...runtime.interface.channels import Interface
from ..collection.ahead import AheadBehaviour, AheadRollout
from ..collection.collector import Collector
from ..collection.rollout import Behaviour, Rollout
from ..fused.ppo import FusedUpdate
from ..models.actors import HDActor
from ..models.critics import Critics
from ..models.distribution import ActionDistribution
from ..models.moments import Moments
from ..models.networks import to_numpy
from ..models.optimizer import Optimizer
from ..settings.config import PPOConfig
from .beside import begin
from .learner import Learner
from .ppo_batch import PPOBatch
from .sparse_search import SparseSearch

C = TypeVar("C", bound=PPOConfig, covariant=True)

_MAX_LOG_IMPORTANCE = 1.0
_EPOCHS_AT_ONCE = 16  # bounds the memory of their shuffled rows


def standardise(values: np.ndarray) -> np.ndarray:
    """Zero mean and unit spread; zeros if there is no spread."""
    spread = values.std()
    return (values - values.mean()) / spread if spread > 1e-7 * np.abs(values).max() else np.zeros_like(values)


def estimate_advantages(
    rollout: Rollout, values: np.ndarray, next_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """GAE. It bootstraps at a time limit and at the rollout's end, but not at a terminal state."""
    deltas = rollout.rewards + gamma * next_values * ~rollout.terminated - values
    decays = np.where(rollout.run_ends, 0.0, gamma * gae_lambda)
    # Each advantage is its delta plus its decay times the next. A pass doubles the steps that each row has summed.
    advantages = deltas.astype(np.float64)
    reach = 1
    while reach < len(advantages) and decays.any():
        advantages[:-reach] += decays[:-reach] * advantages[reach:]
        decays[:-reach] *= decays[reach:]
        reach *= 2
    return advantages


class PPO(Learner[C]):
    """With the setting `update="torch"`, the loss that runs is the one in `fit`. With "c" it is its twin in C."""

    curves = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance", "std")

    def __init__(self, config: C, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0) -> None:
        super().__init__(config, interface, seed, truth_count)
        distribution = ActionDistribution(self.heads, config.log_std, self.actor.scale)
        self.distribution: ActionDistribution = self.add_network("distribution", distribution)
        critic = Critics(
            count=1, inputs=self.critic_inputs(), hidden=config.critic_hidden, activation=config.activation
        )
        self.critic: Critics = self.add_network("value", critic)
        self.returns = Moments(1)
        self.statistics["returns"] = self.returns
        actor_groups = [*self.actor.parameter_groups(), ([self.distribution.log_std], config.log_std_lr)]
        critic_groups = [(list(self.critic.parameters()), config.critic_lr)]
        self.actor_optimizer = Optimizer(actor_groups, eps=config.adam_eps, max_grad_norm=config.max_grad_norm)
        self.critic_optimizer = Optimizer(critic_groups, eps=config.adam_eps, max_grad_norm=config.max_grad_norm)
        self.parts |= {"actor_optimizer": self.actor_optimizer, "critic_optimizer": self.critic_optimizer}
        self.search = SparseSearch(self.heads)
        self.parts["search"] = self.search
        self.update = self._fused_update() if config.update == "c" else self

    def _fused_update(self) -> FusedUpdate:
        assert isinstance(self.actor, HDActor)
        return FusedUpdate(
            config=self.config,
            actor=self.actor,
            log_std=self.distribution.log_std,
            critic=self.critic,
            actor_optimizer=self.actor_optimizer,
            critic_optimizer=self.critic_optimizer,
        )

    def finish_learning(self) -> None:
        if isinstance(self.update, FusedUpdate):
            self.update.wait_for_critic()

    def critic_inputs(self) -> int:
        return self.state_size

    def predict_values(self, x: Tensor) -> Tensor:
        return self.critic(x)[0]

    def actor_inputs(self, x: Tensor, rollout: Rollout) -> Tensor:
        """What the actor reads, given the rollout's scaled observations."""
        return x

    def restore(self, state: dict[str, Any]) -> None:
        parts = {"search": {"blank_share": 0.0}} | state["parts"]  # the first release held no noise
        super().restore(state | {"parts": parts})

    @property
    def noise_hold(self) -> float:
        return self.config.noise_hold or self.search.noise_hold

    def behaviour(self) -> Behaviour:
        return Behaviour(self.snapshot(), self.distribution.unit_std(), self.noise_hold)

    def collect(self, collector: Collector, steps: int) -> Rollout:
        config = self.config
        count = min(config.rollout_steps, config.steps - steps)
        if not config.collect_ahead:
            return collector.steps(self.behaviour(), count)
        behaviour = AheadBehaviour(self.snapshot(), self.distribution.unit_std(), self.noise_hold)
        return collector.steps_ahead(behaviour, count, min(config.rollout_steps, config.steps - steps - count))

    def weigh(self, advantages: np.ndarray, rollout: Rollout) -> np.ndarray:
        """How much each step's action is encouraged."""
        return standardise(advantages)

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        config = self.config
        self.finish_learning()
        self.search.add(rollout)
        steps_before = steps - rollout.steps
        moves_statistics = steps_before <= config.statistics_until * config.steps
        batch, report = self._prepare(rollout, moves_statistics=moves_statistics)
        rate_factor = self.rate_factor(steps_before)
        decay = config.entropy_decay ** (steps_before // config.rollout_steps)
        entropy_weight = max(config.entropy * decay, config.entropy_floor)
        minibatch_count = max(round(len(rollout) / config.minibatch), 1)
        edges = np.linspace(0, len(rollout), minibatch_count + 1).astype(int).tolist()
        epochs_at_once = 1 if config.target_kl else _EPOCHS_AT_ONCE
        critic_epochs = math.ceil(config.critic_share * config.epochs)
        last_epoch = slice(-len(rollout), None)
        for first in range(0, config.epochs, epochs_at_once):
            orders = [self.rng.permutation(len(rollout)) for _ in range(min(config.epochs - first, epochs_at_once))]
            ratios = self.update.fit(
                batch,
                [order[start:end] for order in orders for start, end in itertools.pairwise(edges)],
                critic_steps=max(critic_epochs - first, 0) * minibatch_count,
                entropy_weight=entropy_weight,
                rate_factor=rate_factor,
            )
            report |= self._measure(batch, orders[-1], ratios[last_epoch])
            if 0 < config.target_kl < report["kl"]:
                break
        if len(self.heads.continuous):
            report["std"] = float(self.distribution.unit_std().mean())
        return report

    @torch.no_grad()
    def _values(self, x: Tensor) -> np.ndarray:
        """In the units of a return."""
        return to_numpy(self.predict_values(x)) * self.returns.spread + self.returns.mean

    @torch.no_grad()
    def _prepare(self, rollout: Rollout, *, moves_statistics: bool) -> tuple[PPOBatch, dict[str, float]]:
        """The batch, and the curves of the networks as they were when it was played."""
        config = self.config
        actions = self.tensor(rollout.actions)
        # The log-probabilities are the behaviour's own, so they take the statistics from before this rollout.
        as_played = self.tensor(self.scaler()(rollout.observations))
        states = rollout.states
        if moves_statistics:
            self.observe(states)
        scaler = self.state_scaler()
        x = self.tensor(scaler(states))
        valuing = begin(partial(self._values, x), in_thread=not config.collect_ahead)
        log_probabilities, entropy = self.distribution(self.actor(self.actor_inputs(as_played, rollout)), actions)
        values = valuing.result()
        next_values = np.roll(values, -1)
        next_values[rollout.run_ends] = self._values(self.tensor(scaler(rollout.next_states[rollout.run_ends])))
        advantages = estimate_advantages(rollout, values, next_values, config.gamma, config.gae_lambda)
        returns = values + advantages
        if config.scale_values:
            self.returns.add(returns[:, None])
        weights = self.weigh(advantages, rollout).clip(-config.advantage_clip, config.advantage_clip)
        if isinstance(rollout, AheadRollout):
            # The clip stays centred on this actor, and a row counts by how likely it is to act so (Hilton et al. 2022).
            log_ratios = to_numpy(log_probabilities) - rollout.log_probabilities
            weights *= np.exp(np.minimum(log_ratios, _MAX_LOG_IMPORTANCE))
        batch = PPOBatch(
            actor_inputs=self.actor_inputs(x[:, : self.inputs].contiguous(), rollout),
            critic_inputs=x,
            actions=actions,
            log_probabilities=log_probabilities,
            advantages=self.tensor(weights),
            value_targets=self.tensor((returns - self.returns.mean) / self.returns.spread),
        )
        return batch, {
            "entropy": entropy.item(),
            "value_loss": float(np.square(advantages / self.returns.spread).mean()),
            "explained_variance": float(1 - advantages.var() / max(returns.var(), 1e-12)),
        }

    def fit(
        self,
        batch: PPOBatch,
        minibatches: list[np.ndarray],
        *,
        critic_steps: int,
        entropy_weight: float,
        rate_factor: float,
    ) -> np.ndarray:
        """One step of the actor for each array of rows, and of the critic for the first `critic_steps` of them.

        Returns each row's probability ratio.
        """
        config = self.config
        ratios = []
        for step, minibatch in enumerate(map(batch.take, minibatches)):
            outputs = self.actor(minibatch.actor_inputs)
            log_probabilities, entropy = self.distribution(outputs, minibatch.actions)
            ratio = (log_probabilities - minibatch.log_probabilities).clamp(-20, 20).exp()
            loss = self._policy_loss(ratio, minibatch.advantages)
            optimizers = [self.actor_optimizer]
            if step < critic_steps:
                error = self.predict_values(minibatch.critic_inputs) - minibatch.value_targets
                loss = loss + config.value_weight * error.square().mean()
                optimizers.append(self.critic_optimizer)
            if entropy_weight:
                loss = loss - entropy_weight * entropy
            if config.bound_weight:
                excess = torch.nn.functional.softshrink(self.distribution.means(outputs), 1.0)
                loss = loss + config.bound_weight * excess.square().sum() / len(outputs)
            self._step(loss, optimizers, rate_factor)
            ratios.append(ratio.detach())
        return to_numpy(torch.cat(ratios))

    def _policy_loss(self, ratio: Tensor, advantages: Tensor) -> Tensor:
        clipped = ratio.clamp(1 - self.config.clip, 1 + self.config.clip)
        return -torch.minimum(ratio * advantages, clipped * advantages).mean()

    def _step(self, loss: Tensor, optimizers: list[Optimizer], rate_factor: float) -> None:
        gradients = iter(torch.autograd.grad(loss, [each for own in optimizers for each in own.parameters]))
        for optimizer in optimizers:
            optimizer.set_gradients([next(gradients) for _ in optimizer.parameters])
            optimizer.step(rate_factor)
        self.distribution.log_std.data.clamp_(self.config.log_std_min, self.config.log_std_max)

    @torch.no_grad()
    def _measure(self, batch: PPOBatch, order: np.ndarray, ratios: np.ndarray) -> dict[str, float]:
        """The curves of an epoch that took the batch's rows in `order`."""
        return {
            "policy_loss": self._policy_loss(self.tensor(ratios), batch.advantages[order]).item(),
            "kl": float(np.mean(ratios - 1 - np.log(ratios))),
            "clip_fraction": float(np.mean(np.abs(ratios - 1) > self.config.clip)),
        }

"""Proximal policy optimisation (Schulman et al. 2017) with generalised advantage estimation."""

from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...runtime.interface.channels import Interface
from ..collection.collector import Collector
from ..collection.rollout import Behaviour, Rollout
from ..fused import ppo as ppo_fused
from ..models.actors import HDActor
from ..models.critics import Critics
from ..models.distribution import ActionDistribution
from ..models.moments import Moments
from ..models.networks import to_numpy
from ..models.optimizer import Optimizer
from ..settings.config import PPOConfig
from .learner import Learner

C = TypeVar("C", bound=PPOConfig, covariant=True)

_EPOCHS_AT_ONCE = 16  # bounds the memory of their shuffled rows


class Batch(NamedTuple):
    x: Tensor
    beta_factors: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    targets: Tensor

    def take(self, rows: np.ndarray) -> "Batch":
        places = torch.as_tensor(rows, device=self.x.device)
        return Batch(*(column.index_select(0, places) for column in self))


def standardise(values: np.ndarray) -> np.ndarray:
    """Zero mean and unit spread; zeros if there is no spread."""
    spread = values.std()
    return (values - values.mean()) / spread if spread > 1e-7 * np.abs(values).max() else np.zeros_like(values)


def estimate_advantages(
    rollout: Rollout, values: np.ndarray, next_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Bootstraps at a time limit and at the rollout's end, but not at a terminal state."""
    errors = (rollout.rewards + gamma * next_values * ~rollout.terminated - values).tolist()
    advantages, carried = np.empty(len(errors)), 0.0
    for row, run_ends in reversed(list(enumerate(rollout.run_ends.tolist()))):
        advantages[row] = carried = errors[row] + (0.0 if run_ends else gamma * gae_lambda * carried)
    return advantages


class PPO(Learner[C]):
    curves = (
        *("policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance", "std"),
        *("beta_mean", "beta_std", "beta_min", "beta_max"),
    )

    def __init__(self, config: C, interface: Interface, seed: np.random.SeedSequence) -> None:
        super().__init__(config, interface, seed)
        distribution = ActionDistribution(self.heads, config.log_std, self.actor.scale)
        self.distribution: ActionDistribution = self.add_network("distribution", distribution)
        critic = Critics(1, self.critic_inputs(), config.critic_hidden, config.activation)
        self.critic: Critics = self.add_network("value", critic)
        self.returns = self.statistics["returns"] = Moments(1)
        actor_groups = [*self.actor.parameter_groups(), ([self.distribution.log_std], config.log_std_lr)]
        critic_groups = [(list(self.critic.parameters()), config.critic_lr)]
        self.optimizers = [Optimizer(g, config.adam_eps, config.max_grad_norm) for g in (actor_groups, critic_groups)]
        self.parts |= {"actor_optimizer": self.optimizers[0], "critic_optimizer": self.optimizers[1]}

    def critic_inputs(self) -> int:
        return self.inputs

    def predict_values(self, x: Tensor) -> Tensor:
        return self.critic(x)[0]

    def behaviour(self) -> Behaviour:
        return Behaviour(self.snapshot(), self.distribution.unit_std())

    def collect(self, collector: Collector, steps: int) -> Rollout:
        return collector.steps(self.behaviour(), min(self.config.rollout_steps, self.config.steps - steps))

    def weigh(self, advantages: np.ndarray, rollout: Rollout) -> np.ndarray:
        """How much each step's action is encouraged."""
        return standardise(advantages)

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        config = self.config
        batch, explained_variance = self._prepare(rollout)
        steps_before = steps - rollout.steps
        rate_factor = self.rate_factor(steps_before)
        decay = config.entropy_decay ** (steps_before // config.rollout_steps)
        entropy_weight = max(config.entropy * decay, config.entropy_floor)
        edges = np.linspace(0, len(rollout), max(round(len(rollout) / config.minibatch), 1) + 1).astype(int)[1:-1]
        fit, report = ppo_fused.fit if ppo_fused.applies(self) else PPO.fit, {}
        at_once = 1 if config.target_kl else _EPOCHS_AT_ONCE
        for left in range(config.epochs, 0, -at_once):
            orders = [self.rng.permutation(len(rollout)) for _ in range(min(left, at_once))]
            minibatches = [rows for order in orders for rows in np.split(order, edges)]
            ratios, errors = (
                each[-len(rollout) :] for each in fit(self, batch, minibatches, entropy_weight, rate_factor)
            )
            if config.target_kl or left <= at_once:
                report = self._measure(batch.take(orders[-1]), ratios, errors)
                if 0 < config.target_kl < report["kl"]:
                    break
        report["explained_variance"] = explained_variance
        if len(self.heads.continuous):
            report["std"] = float(self.distribution.unit_std().mean())
        if isinstance(self.actor, HDActor) and config.encoder == "adaptive":
            self.actor.beta_average.fill_(rollout.beta_average)
            betas = config.beta * rollout.beta_factors
            report |= {f"beta_{name}": float(getattr(betas, name)()) for name in ("mean", "std", "min", "max")}
        return report

    @torch.no_grad()
    def _prepare(self, rollout: Rollout) -> tuple[Batch, float]:
        config = self.config
        actions, beta_factors = self.tensor(rollout.actions), self.tensor(rollout.beta_factors)
        # The log-probabilities are the behaviour's own, so they come before the statistics move.
        outputs = self.actor(self.tensor(self.scaler()(rollout.observations)), beta_factors)
        log_probabilities, _ = self.distribution(outputs, actions)
        self.observe(rollout.observations)
        last_observations = rollout.next_observations[rollout.run_ends]
        x, last_x = (self.tensor(self.scaler()(rows)) for rows in (rollout.observations, last_observations))
        values, last_values = (
            to_numpy(self.predict_values(rows)) * self.returns.spread + self.returns.mean for rows in (x, last_x)
        )
        next_values = np.roll(values, -1)
        next_values[rollout.run_ends] = last_values
        advantages = estimate_advantages(rollout, values, next_values, config.gamma, config.gae_lambda)
        returns = values + advantages
        if config.scale_values:
            self.returns.add(returns[:, None])
        weights = self.weigh(advantages, rollout).clip(-config.advantage_clip, config.advantage_clip)
        targets = (returns - self.returns.mean) / self.returns.spread
        batch = Batch(x, beta_factors, actions, log_probabilities, self.tensor(weights), self.tensor(targets))
        return batch, float(1 - advantages.var() / max(returns.var(), 1e-12))

    def fit(
        self, whole: Batch, minibatches: list[np.ndarray], entropy_weight: float, rate_factor: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step for each array of rows. Returns each row's probability ratio and value error."""
        config, ratios, errors = self.config, [], []
        for batch in map(whole.take, minibatches):
            outputs = self.actor(batch.x, batch.beta_factors)
            log_probabilities, entropy = self.distribution(outputs, batch.actions)
            ratio = (log_probabilities - batch.log_probabilities).clamp(-20, 20).exp()
            error = self.predict_values(batch.x) - batch.targets
            loss = self._policy_loss(ratio, batch.advantages).add(error.square().mean(), alpha=config.value_weight)
            if entropy_weight:
                loss = loss.sub(entropy, alpha=entropy_weight)
            if config.bound_weight:
                excess = torch.nn.functional.softshrink(self.distribution.means(outputs), 1.0)
                loss = loss.add(excess.square().sum(), alpha=config.bound_weight / len(outputs))
            self._descend(loss, rate_factor)
            ratios.append(ratio.detach())
            errors.append(error.detach())
        return to_numpy(torch.cat(ratios)), to_numpy(torch.cat(errors))

    def _policy_loss(self, ratio: Tensor, advantages: Tensor) -> Tensor:
        clipped = ratio.clamp(1 - self.config.clip, 1 + self.config.clip)
        return -torch.minimum(ratio * advantages, clipped * advantages).mean()

    @torch.no_grad()
    def _measure(self, batch: Batch, ratios: np.ndarray, errors: np.ndarray) -> dict[str, float]:
        sample = Batch(*(column[: self.config.minibatch] for column in batch))
        return {
            "policy_loss": self._policy_loss(self.tensor(ratios), batch.advantages).item(),
            "value_loss": float(np.square(errors).mean()),
            "entropy": self.distribution(self.actor(sample.x, sample.beta_factors), sample.actions)[1].item(),
            "kl": float(np.mean(ratios - 1 - np.log(ratios))),
            "clip_fraction": float(np.mean(np.abs(ratios - 1) > self.config.clip)),
        }

    def _descend(self, loss: Tensor, rate_factor: float) -> None:
        actor, critic = self.optimizers
        gradients = torch.autograd.grad(loss, actor.parameters + critic.parameters)
        actor.step(gradients[: len(actor.parameters)], rate_factor)
        critic.step(gradients[len(actor.parameters) :], rate_factor)
        self.distribution.log_std.data.clamp_(self.config.log_std_min, self.config.log_std_max)

"""What DDPG, TD3, SPG and SPGR share: replay, critics, target networks and the update loop."""

import copy
import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.errors import NotFiniteError
from ..runtime.interface import Interface
from .collector import Collector
from .config import OffPolicyConfig
from .critics import Critics
from .learner import Learner
from .moments import Moments
from .networks import to_numpy
from .optimizer import Optimizer, flatten_parameters
from .replay import Replay, n_step_transitions
from .rollout import Behaviour, Rollout

C = TypeVar("C", bound=OffPolicyConfig, covariant=True)

_TANH_LINEAR_ENOUGH = 2.0  # outputs beyond this hardly move the action, and their gradients vanish
_REWARD_SIZE = 0.1  # of a typical scaled reward, which puts values near 10


class Minibatch(NamedTuple):
    x: Tensor
    next_x: Tensor
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    observations: np.ndarray  # as they were, before scaling
    next_observations: np.ndarray


class UpdateCount:
    def __init__(self) -> None:
        self.done = 0
        self.owed = 0.0  # the fraction of an update that the steps so far have earned

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        self.done, self.owed = state["done"], state["owed"]


class OffPolicy(Learner[C]):
    """A subclass gives `actor_loss`, and may change `critic_count`, `policy_delay` and `smooth`."""

    squash = True
    critic_count = 1
    curves = ("critic_loss", "actor_loss", "q", "updates")

    def __init__(self, config: C, interface: Interface, seed: np.random.SeedSequence) -> None:
        super().__init__(config, interface, seed)
        critics = Critics(self.critic_count, self.inputs + self.heads.channels, config.critic_hidden, config.activation)
        self.critics: Critics = self.add_network("critics", critics)
        self.target_actor = self.add_network("target_actor", copy.deepcopy(self.actor))
        self.target_critics: Critics = self.add_network("target_critics", copy.deepcopy(self.critics))
        self.actor_optimizer = self.make_optimizer(self.actor.parameter_groups())
        self.critic_optimizer = self.make_optimizer([(list(self.critics.parameters()), config.critic_lr)])
        target_actor_parameters = [each for group, _ in self.target_actor.parameter_groups() for each in group]
        self._followers = [
            (flatten_parameters(target_actor_parameters), self.actor_optimizer.weights),
            (flatten_parameters(list(self.target_critics.parameters())), self.critic_optimizer.weights),
        ]
        self.rewards = self.statistics["rewards"] = Moments(1)
        self.replay = self.parts["replay"] = Replay(config, self.inputs, self.heads.channels)
        self.updates = self.parts["updates"] = UpdateCount()
        self.parts |= {"actor_optimizer": self.actor_optimizer, "critic_optimizer": self.critic_optimizer}

    def make_optimizer(self, groups: list[tuple[list[nn.Parameter], float]]) -> Optimizer:
        return Optimizer(groups, self.config.adam_eps, self.config.max_grad_norm)

    @property
    def policy_delay(self) -> int:
        """Critic updates for each update of the actor and the targets."""
        return 1

    def smooth(self, next_actions: Tensor) -> Tensor:
        """The action that the critics' target is taken at."""
        return next_actions

    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        raise NotImplementedError

    def collect(self, collector: Collector, steps: int) -> Rollout:
        config = self.config
        warming_up = steps < config.learning_starts and len(self.replay) < config.learning_starts
        behaviour = Behaviour(self.snapshot(), config.warm_up_noise if warming_up else config.noise)
        return collector.steps(behaviour, min(config.rollout_steps, config.steps - steps))

    def seed_replay(self, state: dict[str, Any]) -> None:
        transitions = self.replay.split(np.roll(state["rows"], -state["next"], 0))
        self.replay.add(transitions)
        self._add_statistics(transitions.observations, transitions.returns / self.config.n_step)

    def _add_statistics(self, observations: np.ndarray, rewards: np.ndarray) -> None:
        self.observe(observations)
        if self.config.scale_rewards:
            self.rewards.add(rewards[:, None])

    def remember(self, rollout: Rollout) -> None:
        self.replay.add(n_step_transitions(rollout, self.config.n_step, self.config.gamma))
        self._add_statistics(rollout.observations, rollout.rewards)

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        self.remember(rollout)
        if len(self.replay) < self.config.learning_starts:
            return {}
        # Only new steps earn updates, so a buffer that had to fill again brings no burst of them.
        count, self.updates.owed = divmod(self.updates.owed + rollout.steps * self.config.updates_per_step, 1)
        return self.update(int(count), steps)

    def update(self, count: int, steps: int, critics_only: bool = False) -> dict[str, float]:
        scaler, rate_factor, latest = self.scaler(), self.rate_factor(steps), {}
        reward_size = math.sqrt(self.rewards.variance[0] + self.rewards.mean[0] ** 2)
        reward_scale = _REWARD_SIZE / reward_size if reward_size else 1.0
        for _ in range(count):
            drawn, places, weights = self.replay.draw(steps, self.rng)
            scaled = (scaler(drawn.observations), scaler(drawn.next_observations))
            columns = (*scaled, drawn.actions, drawn.returns * reward_scale, drawn.discounts)
            x, next_x, actions, returns, discounts = map(self.tensor, columns)
            batch = Minibatch(x, next_x, actions, returns, discounts, drawn.observations, drawn.next_observations)
            latest |= self._update_critics(batch, places, weights, rate_factor, critics_only)
            self.updates.done += 1
            if self.updates.done % self.policy_delay == 0:
                if not critics_only:
                    latest["actor_loss"] = self._update_actor(batch, steps, rate_factor)
                for target, online in self._followers:
                    target.lerp_(online, self.config.tau)
        report = {name: value.mean().item() for name, value in latest.items()}
        if not all(map(math.isfinite, report.values())):
            raise NotFiniteError("A loss is not finite: learning has diverged. Lower the learning rates or rewards.")
        return report | {"updates": self.updates.done}

    def next_actions(self, batch: Minibatch, critics_only: bool) -> Tensor:
        actions = self.target_actor(batch.next_x).tanh_()
        return actions if critics_only else self.smooth(actions)

    def _update_critics(
        self, batch: Minibatch, places: np.ndarray, weights: np.ndarray | None, rate_factor: float, critics_only: bool
    ) -> dict[str, Tensor]:
        with torch.no_grad():
            next_values = self.target_critics(batch.next_x, self.next_actions(batch, critics_only)).amin(0)
            targets = torch.addcmul(batch.returns, batch.discounts, next_values)
        values = self.critics(batch.x, batch.actions)
        if weights is None:
            loss = nn.functional.mse_loss(values, targets.expand_as(values))
        else:
            loss = ((values - targets).square() * self.tensor(weights)).mean()
        self.critic_optimizer.minimise(loss, rate_factor)
        if weights is not None:
            self.replay.prioritise(places, to_numpy((values - targets).abs().mean(0)))
        return {"critic_loss": loss.detach(), "q": values.detach()}

    def _update_actor(self, batch: Minibatch, steps: int, rate_factor: float) -> Tensor:
        outputs = self.actor(batch.x)
        loss = self.actor_loss(batch, outputs.tanh(), steps)
        if self.config.bound_weight:
            excess = nn.functional.softshrink(outputs, _TANH_LINEAR_ENOUGH)
            loss = loss.add(excess.square().mean(), alpha=self.config.bound_weight)
        self.actor_optimizer.minimise(loss, rate_factor)
        return loss.detach()

"""What DDPG, TD3, SAC, SPG and SPGR share: replay, critics, target networks and the update loop."""

import copy
import math
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ...common.float_block import InputScaler
from ...runtime.interface.channels import Interface
from ..collection.collector import Collector
from ..collection.rollout import Behaviour, Rollout
from ..models.critics import Critics
from ..models.moments import Moments
from ..models.networks import to_numpy
from ..models.optimizer import Optimizer, flatten_parameters
from ..settings.config import OffPolicyConfig
from .learner import Learner
from .replay import Replay, Transitions, n_step_transitions

C = TypeVar("C", bound=OffPolicyConfig, covariant=True)

_TANH_LINEAR_ENOUGH = 2.0  # outputs beyond this hardly move the action, and their gradients vanish
_REWARD_SIZE = 0.1  # of a typical scaled reward, which puts values near 10
_FIRST_EPISODE_SHARE = 0.1


class Minibatch(NamedTuple):
    x: Tensor  # scaled states
    actions: Tensor  # as replayed


class UpdateCount:
    def __init__(self) -> None:
        self.done = 0
        self.owed = 0.0  # updates that the steps so far have earned, too few for a block

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        self.done, self.owed = state["done"], state["owed"]


class OffPolicy(Learner[C]):
    """A subclass with a deterministic actor gives `actor_loss`. Any other replaces `update_actor` and `next_values`."""

    squash = True
    critic_count = 1
    trains_actor = True
    curves = ("critic_loss", "actor_loss", "q", "updates")

    def __init__(self, config: C, interface: Interface, seed: np.random.SeedSequence, truth_count: int = 0) -> None:
        super().__init__(config, interface, seed, truth_count)
        critic_inputs = self.state_size + self.heads.channels
        critics = Critics(self.critic_count, critic_inputs, config.critic_hidden, config.activation, self.critic_bins)
        self.critics: Critics = self.add_network("critics", critics)
        self.target_actor = self.add_network("target_actor", copy.deepcopy(self.actor))
        self.target_critics: Critics = self.add_network("target_critics", copy.deepcopy(self.critics))
        self.actor_optimizer, self.critic_optimizer = (
            Optimizer(groups, config.adam_eps, config.max_grad_norm, config.weight_decay)
            for groups in (self.actor.parameter_groups(), [([self.critics.weights], config.critic_lr)])
        )
        target_actor_parameters = [each for group, _ in self.target_actor.parameter_groups() for each in group]
        self._followers = [
            (flatten_parameters(target_actor_parameters), self.actor_optimizer.weights),
            (flatten_parameters(list(self.target_critics.parameters())), self.critic_optimizer.weights),
        ]
        self.rewards = self.statistics["rewards"] = Moments(1)
        self.replay = self.parts["replay"] = Replay(config, self.state_size, self.heads.channels)
        self.updates = self.parts["updates"] = UpdateCount()
        self.parts |= {"actor_optimizer": self.actor_optimizer, "critic_optimizer": self.critic_optimizer}

    @property
    def policy_delay(self) -> int:
        """Critic updates for each update of the actor and the targets."""
        return 1

    @property
    def critic_bins(self) -> int:
        return 0

    def exploration(self) -> Behaviour:
        return Behaviour(self.snapshot(), self.config.noise, self.config.noise_hold)

    def reward_scale(self) -> float:
        size = math.sqrt(self.rewards.variance[0] + self.rewards.mean[0] ** 2)
        return _REWARD_SIZE / size if size else 1.0

    def smooth(self, next_actions: Tensor) -> Tensor:
        """The action that the critics' target is taken at."""
        return next_actions

    def applied(self, x: Tensor, actions: Tensor) -> Tensor:
        """What reaches the plant when the actor gives `actions`."""
        return actions

    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        raise NotImplementedError

    def collect(self, collector: Collector, steps: int) -> Rollout:
        config = self.config
        if steps < config.learning_starts and len(self.replay) < config.learning_starts:
            behaviour = Behaviour(self.snapshot(), config.warm_up_noise, config.noise_hold)
        else:
            behaviour = self.exploration()
        count = min(config.rollout_steps, config.steps - steps)
        return collector.steps(behaviour, count, self.episode_share(steps))

    def episode_share(self, steps: int) -> float:
        """Of the time limit. A fallen robot would otherwise fill the buffer, and learn to move on its back."""
        until = self.config.short_episodes_until * self.config.steps
        return _FIRST_EPISODE_SHARE ** (1 - steps / until) if steps < until else 1.0

    def seed_replay(self, state: dict[str, Any]) -> None:
        transitions = self.replay.split(np.roll(state["rows"], -state["next"], 0))
        self.replay.add(transitions)
        self.add_statistics(transitions.states, transitions.returns / self.config.n_step)

    def add_statistics(self, states: np.ndarray, rewards: np.ndarray) -> None:
        self.observe(states)
        if self.config.scale_rewards:
            self.rewards.add(rewards[:, None])

    def remember(self, rollout: Rollout) -> None:
        self.replay.add(n_step_transitions(rollout, self.config.n_step, self.config.gamma))
        # Only new steps earn updates, so a buffer that had to fill again brings no burst of them.
        if len(self.replay) >= max(self.config.learning_starts, 1):
            self.updates.owed += rollout.steps * self.config.updates_per_step

    def learn(self, rollout: Rollout, steps: int) -> dict[str, float]:
        self.remember(rollout)
        self.add_statistics(rollout.states, rollout.rewards)
        blocks, self.updates.owed = divmod(self.updates.owed, self.config.target_every)
        scaler = self.state_scaler()
        report: dict[str, float] = {}
        for _ in range(int(blocks)):
            report |= self._update_block(scaler, steps)
        return report and {**report, "updates": self.updates.done}

    def next_values(self, next_x: Tensor) -> Tensor:
        actions = self.applied(next_x, self.smooth(self.target_actor(next_x[:, : self.inputs]).tanh_()))
        return self.target_critics(next_x, actions).amin(0)

    @torch.no_grad()
    def _targets(self, drawn: Transitions, scaler: InputScaler) -> np.ndarray:
        next_values = to_numpy(self.next_values(self.tensor(scaler(drawn.next_states))))
        return drawn.returns * self.reward_scale() + drawn.discounts * next_values

    def _update_block(self, scaler: InputScaler, steps: int) -> dict[str, float]:
        """The target networks stand still for a block of updates, so all its targets come from one call."""
        config, size, rate_factor = self.config, self.config.minibatch, self.rate_factor(steps)
        drawn, places, weights = self.replay.draw(config.target_every * size, steps, self.rng)
        targets, shares = self._targets(drawn, scaler), weights / size
        inputs = self.tensor(np.concatenate([scaler(drawn.states), drawn.actions], 1))
        gradient = self.critic_optimizer.gradients[self.critics.weights]
        errors, report, target_moves = [], {}, 0
        for rows in (slice(start, start + size) for start in range(0, len(places), size)):
            errors.append(self.critics.regress(inputs[rows], targets[rows], shares[rows], gradient))
            self.critic_optimizer.step(rate_factor)
            self.updates.done += 1
            if self.updates.done % self.policy_delay == 0:
                target_moves += 1
                if self.trains_actor:
                    batch = Minibatch(inputs[rows, : self.state_size], inputs[rows, self.state_size :])
                    report = self.update_actor(batch, steps, rate_factor)
        for target, online in self._followers:
            target.lerp_(online, 1 - (1 - config.tau) ** target_moves)
        error_sizes = np.abs(np.concatenate(errors, 1)).mean(0)
        if config.prioritised:
            self.replay.prioritise(places, error_sizes)
        return report | {"critic_loss": float(np.square(error_sizes).mean()), "q": float(targets.mean())}

    def update_actor(self, batch: Minibatch, steps: int, rate_factor: float) -> dict[str, float]:
        outputs = self.actor(batch.x[:, : self.inputs])
        loss = self.actor_loss(batch, outputs.tanh(), steps)
        loss = loss + self.config.bound_weight * nn.functional.softshrink(outputs, _TANH_LINEAR_ENOUGH).square().mean()
        self.actor_optimizer.minimise(loss, rate_factor)
        return {"actor_loss": loss.item()}

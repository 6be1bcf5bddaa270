"""Experience, and the behaviour that gathers it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ...runtime.interface.heads import Heads
from ...sim.envs.batched import Episode
from ..models.snapshots import Snapshot, quick_outputs


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """Transitions in runs: within a run, each row is the step after the row before.

    Its observations are the front end's features, where the task has a front end.
    """

    observations: np.ndarray
    actions: np.ndarray  # unit actions, as drawn
    rewards: np.ndarray
    next_observations: np.ndarray  # at an episode's end, its true last observation
    truth: np.ndarray  # beside each observation, for critics alone. Most tasks give it no columns
    next_truth: np.ndarray
    terminated: np.ndarray  # nothing follows, so nothing is bootstrapped
    run_ends: np.ndarray  # the episode or the rollout ends with this row
    episodes: list[Episode]  # those that ended, in the order of their rows
    steps: int  # taken in the environment; a step that MuJoCo found unstable has no row

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def states(self) -> np.ndarray:
        """What a critic reads: each observation, and then the truth."""
        return np.hstack([self.observations, self.truth])

    @property
    def next_states(self) -> np.ndarray:
        return np.hstack([self.next_observations, self.next_truth])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        array_names = [field.name for field in fields(cls) if field.type is np.ndarray]
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in array_names},
            episodes=[episode for part in parts for episode in part.episodes],
            steps=sum(part.steps for part in parts),
        )


class Behaviour:
    """Gaussian noise on the continuous actions, and discrete ones drawn from their softmax."""

    def __init__(self, actor: Snapshot, std: np.ndarray | float, noise_hold: float = 1.0) -> None:
        self.actor = actor
        self.std = std
        self.noise_hold = noise_hold  # the mean steps for which a copy keeps its noise

    def outputs(self, features: np.ndarray) -> np.ndarray:
        return quick_outputs(self.actor, features)

    def sample(self, features: np.ndarray, heads: Heads, noise: np.ndarray) -> np.ndarray:
        """Unit actions. They are not clipped, since a log-probability must be that of the action as drawn."""
        outputs = self.outputs(features)
        means = np.tanh(outputs) if self.actor.squash else outputs
        if not heads.discrete:
            return means + self.std * noise
        unit = np.empty((len(outputs), heads.channels), np.float32)
        unit[:, heads.continuous] = means[:, heads.continuous_outputs] + self.std * noise[:, heads.continuous_outputs]
        for channel, span in heads.discrete:
            unit[:, channel] = (outputs[:, span] + noise[:, span]).argmax(1)
        return unit

    def annotate(self, rollout: Rollout, order: np.ndarray) -> Rollout:
        """For a behaviour that records more. Row `i` of the rollout is the `order[i]`th that was sampled."""
        return rollout


class SquashedBehaviour(Behaviour):
    """Its noise goes in before tanh, so that every action is within the bounds."""

    def sample(self, features: np.ndarray, heads: Heads, noise: np.ndarray) -> np.ndarray:
        return np.tanh(self.outputs(features) + self.std * noise)

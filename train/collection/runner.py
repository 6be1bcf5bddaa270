"""A worker's side of collection: steps its environments with one batched call of the actor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.errors import NotFiniteError
from ...runtime.features import FeatureStream
from ...runtime.interface.heads import Heads
from ...sim import seeds
from ...sim.envs.lockstep import Lockstep
from ...sim.envs.task import Outcome, Task
from ..models.snapshots import BETA_AVERAGE_DECAY, AdaptiveBlock
from .rollout import Behaviour, FinishedEpisode, Rollout


class _Lane:
    """One environment and its episode so far. The seed and the actions are enough to get back to the same state."""

    def __init__(self, task: Task) -> None:
        self.task, self._features = task, FeatureStream(task.interface)
        self.rows: list[tuple] = []
        self.run_ends: list[int] = []
        self.finished: list[FinishedEpisode] = []

    def begin(self, seed: int) -> None:
        self.seed, self.actions, self.total_reward = seed, [], 0.0
        self._features.reset()
        self.observation = self._features.step(self.task.reset(seed))

    def _follow(self, action: np.ndarray, outcome: Outcome) -> Outcome:
        self.actions.append(action)
        self._features.acted(action)
        self.observation = self._features.step(outcome.observation)
        self.total_reward += outcome.reward
        return outcome

    def record_step(self, unit: np.ndarray, action: np.ndarray, beta_factor: float, outcome: Outcome) -> bool:
        """Returns whether the episode has ended."""
        observation, ended = self.observation, outcome.ended
        self._follow(action, outcome)
        if not outcome.unstable:
            self.rows.append((observation, unit, outcome.reward, self.observation, outcome.terminated, beta_factor))
        if ended:
            self.run_ends.append(len(self.rows))
            score = float(outcome.info.get("episode_score", self.total_reward))
            if not math.isfinite(score):
                raise NotFiniteError(f"An episode's episode_score is {score}. Make it finite.")
            length = len(self.actions) - outcome.unstable
            self.finished.append(FinishedEpisode(self.total_reward, length, score, outcome.unstable))
        return ended

    def take_rollout(self, beta_average: float) -> Rollout:
        count, interface = len(self.rows), self.task.interface
        columns = list(zip(*self.rows, strict=True)) or [()] * 6
        observations, actions, rewards, following, terminated, factors = (np.array(c, np.float32) for c in columns)
        run_ends = np.zeros(count + 1, bool)
        run_ends[[*self.run_ends, count]] = True
        rollout = Rollout(
            observations.reshape(count, interface.feature_count),
            actions.reshape(count, len(interface.actions)),
            rewards,
            following.reshape(count, interface.feature_count),
            terminated.astype(bool),
            run_ends[1:],
            factors,
            self.finished,
            count + sum(episode.unstable for episode in self.finished),
            beta_average,
        )
        self.rows, self.run_ends, self.finished = [], [], []
        return rollout

    def state(self) -> dict[str, Any]:
        return {"seed": self.seed, "actions": np.array(self.actions, np.float32), "observation": self.observation}

    def restore(self, state: dict[str, Any]) -> bool:
        """Replays the episode. False if the environment then is not where it was."""
        self.begin(state["seed"])
        ended = any(self._follow(action, self.task.step(action)).ended for action in state["actions"])
        return not ended and np.array_equal(self.observation, state["observation"])


class Runner:
    def __init__(self, tasks: list[Task], seed: np.random.SeedSequence) -> None:
        self._rng = np.random.default_rng(seed)
        self._heads = Heads(tasks[0].interface.actions)
        self._lockstep = Lockstep(tasks)
        self._lanes = [_Lane(task) for task in tasks]
        self._beta_average = 0.0
        for lane in self._lanes:
            self._begin_episode(lane)

    def _begin_episode(self, lane: _Lane) -> None:
        lane.begin(int(self._rng.integers(seeds.TRAINING.start, seeds.TRAINING.stop)))

    def _step(self, behaviour: Behaviour, which: Sequence[int]) -> None:
        lanes = [self._lanes[index] for index in which]
        observations, actor = np.array([lane.observation for lane in lanes]), behaviour.actor
        if isinstance(actor, AdaptiveBlock):
            outputs, factors, self._beta_average = actor.adapt(observations, self._beta_average, BETA_AVERAGE_DECAY)
        else:
            outputs, factors = actor.outputs(observations), [1.0] * len(lanes)
        unit = behaviour.sample(outputs, self._heads, self._rng)
        actions = self._heads.to_actions(unit)
        outcomes = self._lockstep.step(which, actions)
        for lane, drawn, action, factor, outcome in zip(lanes, unit, actions, factors, outcomes, strict=True):
            if lane.record_step(drawn, action, factor, outcome):
                self._begin_episode(lane)

    def collect(self, behaviour: Behaviour, count: int, whole_episodes: bool) -> Rollout:
        """`count` steps, or `count` whole episodes, shared among the environments."""
        self._beta_average = behaviour.actor.average if isinstance(behaviour.actor, AdaptiveBlock) else 0.0
        if whole_episodes:
            quotas = share_out(count, len(self._lanes))
            while which := [at for at, lane in enumerate(self._lanes) if len(lane.finished) < quotas[at]]:
                self._step(behaviour, which)
        else:
            for left in range(count, 0, -len(self._lanes)):
                self._step(behaviour, range(min(left, len(self._lanes))))
        return Rollout.join([lane.take_rollout(self._beta_average) for lane in self._lanes])

    def state(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state, "lanes": [lane.state() for lane in self._lanes]}

    def restore(self, state: dict[str, Any]) -> bool:
        """False if any environment could not be restored, and has begun a new episode instead."""
        self._rng.bit_generator.state = state["rng"]
        lost = [lane for lane, saved in zip(self._lanes, state["lanes"], strict=True) if not lane.restore(saved)]
        for lane in lost:
            self._begin_episode(lane)
        return not lost


def share_out(total: int, parts: int) -> list[int]:
    return [total // parts + (index < total % parts) for index in range(parts)]

"""A worker's side of collection: it steps a batched environment with one call of the actor for all copies."""

from typing import Any, NamedTuple

import numpy as np

from ...runtime.interface.heads import ActionMap
from ...sim import seeds
from ...sim.envs.batched import BatchedEnv, Step
from .noise import HeldNoise
from .rollout import Behaviour, Rollout


class _SampledStep(NamedTuple):
    copies: np.ndarray
    features: np.ndarray
    truth: np.ndarray
    unit_actions: np.ndarray
    result: Step


class _ActionHistory:
    """The actions of each copy's episode so far. With its seed, they lead back to the same state."""

    def __init__(self, copies: int) -> None:
        self._steps: list[tuple[np.ndarray, np.ndarray]] = []
        self._starts = np.zeros(copies, int)

    def begin(self, copy: int) -> None:
        self._starts[copy] = len(self._steps)

    def add(self, copies: np.ndarray, actions: np.ndarray) -> None:
        self._steps.append((copies, actions))

    def forget_ended_episodes(self) -> None:
        oldest = self._starts.min()
        del self._steps[:oldest]
        self._starts -= oldest

    def by_copy(self) -> list[np.ndarray]:
        if not self._steps:
            return [np.zeros(0, np.float32) for _ in self._starts]
        copies, actions = map(np.concatenate, zip(*self._steps, strict=True))
        times = np.repeat(np.arange(len(self._steps)), [len(each) for each, _ in self._steps])
        is_current = times >= self._starts[copies]
        copies, actions = copies[is_current], actions[is_current]
        ends = np.bincount(copies, minlength=len(self._starts)).cumsum()
        return np.split(actions[np.argsort(copies, kind="stable")], ends[:-1])


class Runner:
    def __init__(self, env: BatchedEnv, copies: int, seed: np.random.SeedSequence) -> None:
        """It uses the first `copies` of the environment."""
        self._env = env
        self._copies = copies
        self._rng = np.random.default_rng(seed)
        self._action_map = ActionMap(env.interface)
        self._heads = self._action_map.heads
        self._all_copies = np.arange(copies)
        self.progress = 0.0  # of the run, which sets a curriculum's ranges for the episodes that begin
        self._seeds = [0] * copies
        self._progress_at_start = np.zeros(copies)
        self._history = _ActionHistory(copies)
        self._noise = HeldNoise(self._heads, copies)
        self.begin_episodes()
        # Copies that begin together would all be at one stage of their episodes in each rollout. So each but the first
        # gives its first episode up after this many more steps. 0: it has no such episode.
        self._steps_to_stagger = self._all_copies * env.time_limit // copies

    def begin_episodes(self) -> None:
        """On every copy."""
        for copy in range(self._copies):
            self._begin_episode(copy)

    def _begin_episode(self, copy: int, seed: int | None = None, progress: float | None = None) -> None:
        self._seeds[copy] = seed or int(self._rng.integers(seeds.TRAINING.start, seeds.TRAINING.stop))
        self._progress_at_start[copy] = self.progress if progress is None else progress
        self._env.set_progress(float(self._progress_at_start[copy]))
        self._env.reset(copy, self._seeds[copy])
        self._history.begin(copy)
        self._noise.forget(copy)

    def _step(self, behaviour: Behaviour, copies: np.ndarray) -> _SampledStep:
        features = self._env.features[copies]
        truth = self._env.truth[copies]
        noise = self._noise.next(copies, behaviour.noise_hold, self._rng)
        unit_actions = behaviour.sample(features, self._heads, noise)
        actions = self._action_map.to_actions(unit_actions, features).astype(np.float32, copy=False)
        result = self._env.step(copies, actions)
        self._history.add(copies, actions)
        for copy in result.episodes:
            self._steps_to_stagger[copy] = 0
            self._begin_episode(copy)
        return _SampledStep(copies, features, truth, unit_actions, result)

    def collect_steps(self, behaviour: Behaviour, count: int, episode_share: float = 1.0) -> Rollout:
        """`count` steps, shared among the copies. An episode then past that share of its limit is given up."""
        steps = [self._step(behaviour, self._all_copies[:left]) for left in range(count, 0, -self._copies)]
        is_due = (self._steps_to_stagger > 0) & (self._steps_to_stagger <= len(steps))
        is_due |= self._env.periods[: self._copies] >= episode_share * self._env.time_limit
        self._steps_to_stagger = np.maximum(self._steps_to_stagger - len(steps), 0)
        for copy in np.flatnonzero(is_due).tolist():
            self._begin_episode(copy)
        return self._rollout(behaviour, steps)

    def collect_episodes(self, behaviour: Behaviour, count: int) -> Rollout:
        """`count` whole episodes, shared among the copies."""
        quotas = np.array(share_out(count, self._copies))
        steps = []
        while quotas.any():
            steps.append(self._step(behaviour, quotas.nonzero()[0]))
            quotas[list(steps[-1].result.episodes)] -= 1
        return self._rollout(behaviour, steps)

    def _rollout(self, behaviour: Behaviour, steps: list[_SampledStep]) -> Rollout:
        """The steps, sorted into runs."""
        self._history.forget_ended_episodes()
        copies = np.concatenate([step.copies for step in steps])
        unstable = np.concatenate([step.result.unstable for step in steps])
        terminated = np.concatenate([step.result.terminated for step in steps])
        ended = terminated | np.concatenate([step.result.truncated for step in steps])
        order = np.argsort(copies, kind="stable")
        run_ends = ended[order]
        run_ends[:-1] |= (np.diff(copies[order]) > 0) | unstable[order][1:]
        run_ends[-1] = True
        is_kept = ~unstable[order]
        order = order[is_kept]
        episodes = [pair for step in steps for pair in step.result.episodes.items()]
        rollout = Rollout(
            observations=np.concatenate([step.features for step in steps])[order],
            actions=np.concatenate([step.unit_actions for step in steps], dtype=np.float32)[order],
            rewards=np.concatenate([step.result.rewards for step in steps], dtype=np.float32)[order],
            next_observations=np.concatenate([step.result.features for step in steps])[order],
            truth=np.concatenate([step.truth for step in steps])[order],
            next_truth=np.concatenate([step.result.truth for step in steps])[order],
            terminated=terminated[order],
            run_ends=run_ends[is_kept],
            episodes=[episode for _, episode in sorted(episodes, key=lambda pair: pair[0])],
            steps=len(copies),
        )
        return behaviour.annotate(rollout, order)

    def state(self) -> dict[str, Any]:
        copies = zip(self._seeds, self._history.by_copy(), self._env.features[: self._copies], strict=True)
        return {
            "rng": self._rng.bit_generator.state,
            "lanes": [
                {"seed": seed, "actions": actions, "observation": features} for seed, actions, features in copies
            ],
            "steps_to_stagger": self._steps_to_stagger,
            "held_noise": self._noise.held,
            "progress": self.progress,
            "progress_at_start": self._progress_at_start,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Replays each copy's episode. False if any then is not where it was, and has begun a new one instead."""
        saved = state["lanes"]
        if len(saved) != self._copies:
            return False
        self._rng.bit_generator.state = state["rng"]
        self._steps_to_stagger[:] = state.get("steps_to_stagger", 0)
        self.progress = state.get("progress", 0.0)
        progress_at_start = state.get("progress_at_start", np.zeros(len(saved)))
        for copy, episode in enumerate(saved):
            self._begin_episode(copy, episode["seed"], progress_at_start[copy])
        self._noise.held[:] = state.get("held_noise", np.nan)
        lengths = np.array([len(episode["actions"]) for episode in saved])
        lost = set()
        for step in range(lengths.max()):
            if len(copies := np.flatnonzero(lengths > step)):
                actions = np.array([saved[copy]["actions"][step] for copy in copies], np.float32)
                self._history.add(copies, actions)
                ended = list(self._env.step(copies, actions).episodes)
                lengths[ended] = 0
                lost.update(ended)
        for copy, episode in enumerate(saved):
            if copy in lost or not np.array_equal(self._env.features[copy], episode["observation"]):
                lost.add(copy)
                self._begin_episode(copy)
        return not lost


def share_out(total: int, parts: int) -> list[int]:
    """As evenly as can be, with the larger shares first."""
    share, rest = divmod(total, parts)
    return [share + 1] * rest + [share] * (parts - rest)

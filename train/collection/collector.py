"""The trainer's side of collection: one Runner in each worker."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from ...sim.workbench import Workbench
from ...sim.workers import Workers
from .ahead import AheadBehaviour, AheadRollout
from .rollout import Behaviour, Rollout
from .runner import Runner, share_out

_Method = Callable[[Runner, Behaviour, int], Rollout]


def make_copies(workers: Workers, envs: int) -> Callable[[], object]:
    """Has the workers begin on what a Collector will need. Returns a function that waits for them."""
    return workers.submit([partial(_make_copies, copies) for copies in share_out(envs, workers.count)])


def _make_copies(copies: int, bench: Workbench) -> None:
    bench.training_copies(copies)


def _start_runner(copies: int, seed: np.random.SeedSequence, bench: Workbench) -> None:
    env, indices = bench.training_copies(copies)
    bench.kept["runner"] = Runner(env, len(indices), seed)


def _runner_of(bench: Workbench) -> Runner:
    runner: Runner = bench.kept["runner"]
    if bench.training_was_disturbed:
        bench.training_was_disturbed = False
        runner.begin_episodes()
    return runner


def _collect(method: _Method, behaviour: Behaviour, count: int, progress: float, bench: Workbench) -> Rollout | None:
    runner = _runner_of(bench)
    runner.progress = progress
    return method(runner, behaviour, count) if count else None


def _state(bench: Workbench) -> dict[str, Any]:
    return _runner_of(bench).state()


def _restore(state: dict[str, Any], bench: Workbench) -> bool:
    return _runner_of(bench).restore(state)


def _joined(wait: Callable[[], list[Rollout | None]]) -> Rollout:
    parts = [part for part in wait() if part is not None]
    return parts[0].join(parts)


class Collector:
    def __init__(self, workers: Workers, envs: int, seed: np.random.SeedSequence) -> None:
        self._workers = workers
        self.progress = 0.0  # the share of the run that is done, for a task's curriculum
        self._ahead: Callable[[], Rollout] | None = None  # waits for the rollout that the workers have begun early
        starts = zip(share_out(envs, workers.count), seed.spawn(workers.count), strict=True)
        workers.run([partial(_start_runner, copies, own_seed) for copies, own_seed in starts])

    def _submit(self, method: _Method, behaviour: Behaviour, count: int) -> Callable[[], Rollout]:
        shares = share_out(count, self._workers.count)
        jobs = [partial(_collect, method, behaviour, share, self.progress) for share in shares]
        return partial(_joined, self._workers.submit(jobs))

    def steps(self, behaviour: Behaviour, count: int, episode_share: float = 1.0) -> Rollout:
        return self._submit(partial(Runner.collect_steps, episode_share=episode_share), behaviour, count)()

    def episodes(self, behaviour: Behaviour, count: int) -> Rollout:
        return self._submit(Runner.collect_episodes, behaviour, count)()

    def steps_ahead(self, behaviour: AheadBehaviour, count: int, next_count: int) -> Rollout:
        """The rollout that the last call began, or else a new one. The workers go straight on to `next_count` steps."""
        wait = self._ahead or self._submit(Runner.collect_steps, behaviour, count)
        self._ahead = self._submit(Runner.collect_steps, behaviour, next_count) if next_count else None
        return wait()

    def state(self) -> list[dict[str, Any]]:
        """Each worker's. A rollout that they have played ahead goes with the first."""
        states = self._workers.run([_state] * self._workers.count)
        if self._ahead:
            states[0]["ahead"] = asdict(self._ahead())
        return states

    def restore(self, states: list[dict[str, Any]]) -> bool:
        """Whether every environment is again where it was."""
        if len(states) != self._workers.count:
            return False
        if "ahead" in states[0]:
            rollout = AheadRollout.from_state(states[0]["ahead"])
            self._ahead = lambda: rollout
        return all(self._workers.run([partial(_restore, state) for state in states]))

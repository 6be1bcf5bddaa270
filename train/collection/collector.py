"""The trainer's side of collection: one Runner in each worker."""

from functools import partial
from typing import Any

import numpy as np

from ...sim.workers import Workbench, Workers
from .rollout import Behaviour, Rollout
from .runner import Runner, share_out


def _start_runner(envs: int, seed: np.random.SeedSequence, bench: Workbench) -> None:
    bench.kept["runner"] = Runner([bench.new_task() for _ in range(envs)], seed)


def _call_runner(method: Any, arguments: tuple, bench: Workbench) -> Any:
    return method(bench.kept["runner"], *arguments)


class Collector:
    def __init__(self, workers: Workers, envs: int, seed: np.random.SeedSequence) -> None:
        self._workers = workers
        self._env_counts = share_out(envs, workers.count)
        seeds = seed.spawn(workers.count)
        workers.run([partial(_start_runner, *start) for start in zip(self._env_counts, seeds, strict=True)])

    def _each(self, method: Any, arguments: list[tuple]) -> list[Any]:
        return self._workers.run([partial(_call_runner, method, own) for own in arguments])

    def _collect(self, behaviour: Behaviour, count: int, whole_episodes: bool) -> Rollout:
        shares = share_out(count, self._workers.count)
        return Rollout.join(self._each(Runner.collect, [(behaviour, share, whole_episodes) for share in shares]))

    def steps(self, behaviour: Behaviour, count: int) -> Rollout:
        return self._collect(behaviour, count, whole_episodes=False)

    def episodes(self, behaviour: Behaviour, count: int) -> Rollout:
        return self._collect(behaviour, count, whole_episodes=True)

    def state(self) -> list[dict[str, Any]]:
        return self._each(Runner.state, [()] * self._workers.count)

    def restore(self, states: list[dict[str, Any]]) -> bool:
        """Whether every environment is again where it was."""
        if [len(state["lanes"]) for state in states] != self._env_counts:
            return False
        return all(self._each(Runner.restore, [(state,) for state in states]))

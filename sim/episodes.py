"""Plays whole episodes with any controller."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..runtime.interface import Interface
from .task import Task
from .workers import Workbench, Workers


class Controller(Protocol):
    """Rows of flat observations in, rows of flat actions out. A Policy is one."""

    def reset(self) -> None: ...

    def act_batch(self, observations: np.ndarray) -> np.ndarray: ...


class IdleController:
    """Always the neutral action."""

    def __init__(self, interface: Interface) -> None:
        self._action = np.array([channel.neutral for channel in interface.actions], np.float32)

    def reset(self) -> None:
        """It has no state."""

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return np.tile(self._action, (len(observations), 1))


@dataclass(frozen=True)
class Episode:
    total_reward: float
    length: int
    failed: bool  # it ended early, without `is_success` in its info
    unstable: bool


def play_episode(task: Task, controller: Controller, seed: int) -> Episode:
    observation, total, length = task.reset(seed), 0.0, 0
    controller.reset()
    while True:
        outcome = task.step(controller.act_batch(observation[None])[0])
        observation, total, length = outcome.observation, total + outcome.reward, length + 1
        if outcome.ended:
            failed = outcome.unstable or not outcome.info.get("is_success", not outcome.terminated)
            return Episode(total, length, failed, outcome.unstable)


def _play_share(
    controller: Controller, seeds: Sequence[int], changes: Mapping[str, Any], bench: Workbench
) -> list[Episode]:
    with Task(replace(bench.spec, args={**bench.spec.args, **changes})) if changes else nullcontext(bench.task) as task:
        return [play_episode(task, controller, seed) for seed in seeds]


def play(workers: Workers, controller: Controller, seeds: Sequence[int], **changes: Any) -> list[Episode]:
    """One episode for each seed, in the order of the seeds. `changes` replace arguments of the workers' task."""
    count = workers.count
    shares = workers.run([partial(_play_share, controller, seeds[index::count], changes) for index in range(count)])
    return [shares[index % count][index // count] for index in range(len(seeds))]

"""Plays whole episodes with any controller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from ...runtime.interface.channels import Interface
from ..envs.lockstep import Lockstep
from ..envs.task import Outcome, Task
from ..workers import Workbench, Workers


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

    @classmethod
    def ended_by(cls, last: Outcome, total_reward: float, length: int) -> Self:
        failed = last.unstable or not last.info.get("is_success", not last.terminated)
        return cls(total_reward, length, failed, last.unstable)


def play_episode(task: Task, controller: Controller, seed: int) -> Episode:
    observation, total, length = task.reset(seed), 0.0, 0
    controller.reset()
    while True:
        outcome = task.step(controller.act_batch(observation[None])[0])
        observation, total, length = outcome.observation, total + outcome.reward, length + 1
        if outcome.ended:
            return Episode.ended_by(outcome, total, length)


def _play_together(lockstep: Lockstep, controller: Controller, seeds: Sequence[int]) -> list[Episode]:
    observations = {at: lockstep.tasks[at].reset(seed) for at, seed in enumerate(seeds)}
    totals, episodes, length = [0.0] * len(seeds), {}, 0
    controller.reset()
    while which := list(observations):
        length += 1
        actions = controller.act_batch(np.array(list(observations.values())))
        for at, outcome in zip(which, lockstep.step(which, actions), strict=True):
            observations[at] = outcome.observation
            totals[at] += outcome.reward
            if outcome.ended:
                episodes[at] = Episode.ended_by(outcome, totals[at], length)
                del observations[at]
    return [episodes[at] for at in range(len(seeds))]


def _play_share(
    controller: Controller, seeds: Sequence[int], width: int, changes: Mapping[str, Any], bench: Workbench
) -> list[Episode]:
    if changes:
        with Task(replace(bench.spec, args={**bench.spec.args, **changes})) as task:
            return [play_episode(task, controller, seed) for seed in seeds]
    groups = (seeds[start : start + width] for start in range(0, len(seeds), width))
    return [episode for group in groups for episode in _play_together(bench.lockstep(len(group)), controller, group)]


def play(
    workers: Workers, controller: Controller, seeds: Sequence[int], width: int = 1, **changes: Any
) -> list[Episode]:
    """One episode for each seed, in the order of the seeds. `changes` replace arguments of the workers' task.

    Each worker plays up to `width` episodes side by side. Above 1, the controller must keep no state.
    """
    count = workers.count
    jobs = [partial(_play_share, controller, seeds[index::count], width, changes) for index in range(count)]
    shares = workers.run(jobs)
    return [shares[index % count][index // count] for index in range(len(seeds))]

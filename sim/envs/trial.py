"""A short play of a task with random actions, such as training begins with."""

import time
from dataclasses import dataclass, field

import numpy as np

from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from .task import Task

_SPREAD = 0.6  # of the actions around their neutral, in halves of their travel
_MIN_STEPS = 3


@dataclass
class TrialResult:
    """What a task gave. Two trials of a sound task have the same `trace`, as far as both went."""

    trace: list[bytes] = field(default_factory=list)  # each observation, and each reward
    step_seconds: list[float] = field(default_factory=list)
    unstable_steps: int = 0

    @property
    def steps(self) -> int:
        return len(self.step_seconds)

    def agrees_with(self, other: "TrialResult") -> bool:
        return all(ours == theirs for ours, theirs in zip(self.trace, other.trace, strict=False))


def _random_actions(interface: Interface, count: int) -> np.ndarray:
    """The first rows are the same for any count."""
    heads = Heads(interface.actions)
    draws = np.random.default_rng(0).uniform(-1, 1, (count, heads.channels))
    neutral = np.array([channel.neutral for channel in interface.actions], np.float32)
    unit = heads.to_unit(neutral) + _SPREAD * draws
    for channel, logits in heads.discrete:
        unit[:, channel] = np.floor((draws[:, channel] + 1) / 2 * (logits.stop - logits.start))
    return heads.to_actions(unit).astype(np.float32)


def try_task(task: Task, *, steps: int, seconds: float) -> TrialResult:
    """Plays `steps` steps from seed 0 on, or fewer if they take over `seconds`."""
    trial = TrialResult()
    deadline = time.perf_counter() + seconds
    episodes = 0
    has_ended = True
    for action in _random_actions(task.interface, steps):
        if trial.steps >= _MIN_STEPS and time.perf_counter() > deadline:
            break
        if has_ended:
            trial.trace.append(task.reset(episodes).tobytes())
            episodes += 1
        began = time.perf_counter()
        outcome = task.step(action)
        trial.step_seconds.append(time.perf_counter() - began)
        trial.trace += [outcome.observation.tobytes(), np.float64(outcome.reward).tobytes()]
        if outcome.unstable:
            trial.unstable_steps += 1
        has_ended = outcome.ended
    return trial

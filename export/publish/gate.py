"""The closed-loop gate: a student plays beside its teacher and the idle action, on the same seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...sim.envs.batched import Episode
from ...sim.rollouts.controllers import Controller
from ..options import Options
from .verdict import GateResult, judge, returns_of

FIRST_LOOK = 20  # episodes: enough to refuse a student that is far off
SECOND_LOOK = 64  # about the fewest clean episodes that rule out one fall in twenty
USUAL_CAP = 200
_LOOK_GROWTH = 1.5
_CAP_STEPS = 200_000  # of the teacher's: a task with long episodes gets fewer of them
_LOWEST_CAP = 100
_HIGHEST_CAP = 1000
_FALLS_UNSEEN = 3  # a run of clean episodes leaves room for a rate of this many among them
_FALLS_ALLOWED_AT_CAP = 5  # more, so that a student need not be faultless to be decided

_IDLE_PROBE_EPISODES = 6
_LONG_EPISODE_STEPS = 500
_STEADY_SHARE = 0.01  # of the teacher's gain


@dataclass(frozen=True, kw_only=True)
class Arena:
    """Where students are measured, and against what."""

    play: Callable[[Controller, Sequence[int]], list[Episode]]  # one episode for each seed
    teacher: Controller
    idle: Controller
    # Episodes are played this many ahead, where one call for many costs about as much as for few.
    fewest_at_once: int = 1


class Contestant:
    """A controller with the episodes that it has played, so that it plays each seed once."""

    def __init__(self, controller: Controller, arena: Arena, seeds: range) -> None:
        self._controller = controller
        self._play = arena.play
        self._fewest_at_once = arena.fewest_at_once
        self._seeds = seeds
        self._played: list[Episode] = []

    def episodes(self, count: int) -> list[Episode]:
        """Those of the first `count` seeds."""
        if len(self._played) < count:
            end = max(count, len(self._played) + self._fewest_at_once)
            self._played += self._play(self._controller, self._seeds[len(self._played) : end])
        return self._played[:count]


def episode_cap(options: Options, episode_steps: float) -> int:
    """The most episodes to play: the user's number, or one that suits the task's length and the gate's strictness."""
    if options.max_episodes is not None:
        return options.max_episodes
    cap = min(max(round(_CAP_STEPS / max(episode_steps, 1)), _LOWEST_CAP), USUAL_CAP)
    for allowance in (1 - options.keep, options.max_failure_rate or 0):
        if allowance > 0:
            cap = max(cap, round(min(_FALLS_ALLOWED_AT_CAP / allowance, _HIGHEST_CAP)))
    return cap


def _idle_is_steady(teacher: list[Episode], idle: list[Episode]) -> bool:
    """Whether more idle episodes would be slow to play, and could hardly move the gate's threshold."""
    least_gain = (returns_of(teacher[: len(idle)]) - returns_of(idle)).min()
    is_slow = all(episode.length >= _LONG_EPISODE_STEPS for episode in idle)
    return is_slow and np.ptp(returns_of(idle)) < _STEADY_SHARE * least_gain


class Gate:
    """Measures students on one range of seeds."""

    def __init__(self, arena: Arena, seeds: range, options: Options) -> None:
        self._arena = arena
        self._seeds = seeds
        self._options = options
        self._teacher = self.contestant(arena.teacher)
        self._idle = self.contestant(arena.idle)
        self.first_look = min(FIRST_LOOK, options.max_episodes or FIRST_LOOK)

    def on_seeds(self, seeds: range) -> "Gate":
        return Gate(self._arena, seeds, self._options)

    def cap(self) -> int:
        """The most episodes that a verdict may take."""
        lengths = [episode.length for episode in self._teacher.episodes(self.first_look)]
        return episode_cap(self._options, float(np.mean(lengths)))

    def contestant(self, controller: Controller) -> Contestant:
        return Contestant(controller, self._arena, self._seeds)

    def references(self, count: int) -> tuple[list[Episode], list[Episode]]:
        """The teacher's first episodes, and the idle action's. A steady idle action's best stands for its rest."""
        teacher = self._teacher.episodes(count)
        idle = self._idle.episodes(min(count, _IDLE_PROBE_EPISODES))
        if _idle_is_steady(teacher, idle):
            best = idle[returns_of(idle).argmax()]
            return teacher, idle + [best] * (count - len(idle))
        return teacher, self._idle.episodes(count)

    def play_references(self) -> None:
        """Play now the teacher's and the idle action's episodes that any pass will need."""
        if (1 - self._options.keep) * self.first_look < _FALLS_UNSEEN:
            self.references(min(SECOND_LOOK, self._options.max_episodes or SECOND_LOOK))

    def compare(self, student: Contestant, count: int, *, allow_for_unseen: bool = True) -> GateResult:
        """The verdict on the first `count` seeds."""
        teacher, idle = self.references(count)
        return judge(student.episodes(count), teacher, idle, self._options, allow_for_unseen=allow_for_unseen)

    def judge_teacher(self, count: int) -> GateResult:
        """The verdict on a perfect copy of the teacher."""
        return self.compare(self._teacher, count)

    def test(self, student: Controller) -> GateResult:
        """Play until the verdict is decided, or to the cap. Looks are few, since each is a chance to err."""
        contestant = self.contestant(student)
        count = self.first_look
        cap = self.cap()
        while True:
            result = self.compare(contestant, count)
            if result.decided or count >= cap:
                return result
            count = min(max(SECOND_LOOK, math.ceil(_LOOK_GROWTH * count)), cap)

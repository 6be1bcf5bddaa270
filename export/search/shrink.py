"""Makes the integer student of one size: prune, distil, quantise, and choose on the selection seeds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...common.float_block import FloatBlock
from ...runtime.format.model import PolicyModel
from ..options import Options
from ..student.distil import Distiller
from ..student.imitate import Student
from ..teachers.teacher import Teacher
from .bar import Bar, DecidedPass, kept_at_best
from .play_ahead import PlayAhead
from .selection import Selection, StudentTrial, play_off

NOTABLE_ROUNDING_SHARE = 0.05  # of the loss; below it, rounding is not why a student fails
NOTABLE_ROUNDING_LOSS = 1e-4  # below it, rounding is not why a student that passes has no room to spare
ROUGH_LOSS = 1e-4  # an error of 1% in each action
GRID_STEPS = 2500


class DistilStage(NamedTuple):
    """Some rounds of distillation, after which the student is tried."""

    rounds: int
    states: int  # visited in each round
    steps: int  # of fitting in each round
    reach: float  # a search gives up on a student that is then further than this below the share to keep
    noisy: bool = False  # the student's actions are disturbed, so that it learns to recover


# A student that starts from its teacher's own Φ needs little. One that is short of capacity does better to spend it on
# its own path than on states that only noise leads to, so later stages add none of those.
STAGES_FROM_HD = (
    DistilStage(rounds=2, states=6000, steps=400, reach=1.0, noisy=True),
    DistilStage(rounds=2, states=10_000, steps=2000, reach=0.3),
    DistilStage(rounds=3, states=15_000, steps=5000, reach=0.0),
)
STAGES_FROM_OTHER = (
    DistilStage(rounds=2, states=8000, steps=1500, reach=0.6, noisy=True),
    DistilStage(rounds=3, states=12_000, steps=4000, reach=0.15),
    DistilStage(rounds=3, states=25_000, steps=10_000, reach=0.03),
    DistilStage(rounds=3, states=50_000, steps=25_000, reach=0.0),
)


def first_states(teacher: Teacher) -> int:
    return 10_000 if teacher.block else 15_000


class Shrinker:
    """Makes students of one teacher, from one distiller's states."""

    def __init__(
        self,
        *,
        teacher: Teacher,
        layers: int,
        selection: Selection,
        bar: Bar,
        distiller: Distiller,
        play_ahead: PlayAhead,
        options: Options,
        say: Callable[[str], None],
    ) -> None:
        """`layers` are those of an MLP student, and 0 for HD."""
        self._teacher = teacher
        self._layers = layers
        self._starts_from_teacher = teacher.block is not None and not layers
        self._selection = selection
        self._bar = bar
        self._is_search = isinstance(bar, DecidedPass)
        self._play_ahead = play_ahead
        self._options = options
        self._say = say
        self.distiller = distiller

    def _stages(self) -> list[list[DistilStage]]:
        """The rounds before each trial."""
        table = STAGES_FROM_HD if self._starts_from_teacher else STAGES_FROM_OTHER
        stages = [[stage] * stage.rounds for stage in table]
        if (count := self._options.rounds) is not None:
            every_round = [stage for rounds in stages for stage in rounds] + [table[-1]] * count
            return [every_round[:count]]
        return stages[:1] if self._options.finetune else stages

    def _first_student(self, dimensions: int, parent: Student | None) -> Student:
        rounds = self._stages()[0]
        if self._layers:
            student = self.distiller.first_mlp(dimensions, self._layers)
            return self.distiller.fit(student, STAGES_FROM_OTHER[0].steps)
        assert parent is None or isinstance(parent, FloatBlock)
        student = self.distiller.first_student(dimensions, self._options.prune, parent)
        return self.distiller.fit(student, rounds[0].steps) if rounds else student

    def _is_too_rough(self, student: Student) -> bool:
        """Such a student falls more often than its teacher, but too rarely for a few episodes to show."""
        can_go_on = self._starts_from_teacher and not self._is_search and len(self._stages()) > 1
        return can_go_on and self.distiller.loss(student) > ROUGH_LOSS

    def _try(self, student: Student, bits: int, note: str = "") -> StudentTrial:
        interface = self._teacher.interface
        observations = self.distiller.observations
        block = self.distiller.quantise(student, bits)
        ranges = np.stack([observations.min(0), observations.max(0)], 1)
        model = PolicyModel(interface=interface, base=block, ranges=ranges)
        # No figure and no outcome: these episodes choose the student, so only the gate's can speak for it.
        self._say(f"Trying {block.size_text}, {bits} bits{note}")
        return self._selection.test(student, model, self._bar)

    def is_rounding_to_blame(self, trial: StudentTrial) -> bool:
        loss, added = self.distiller.rounding_cost(trial.student, trial.block)
        return added > NOTABLE_ROUNDING_SHARE * loss and (added > NOTABLE_ROUNDING_LOSS or not trial.result.passed)

    def _roundings(self, student: Student, widths: list[int]) -> Iterator[StudentTrial]:
        """Plain rounding; then, while rounding is to blame, training for it and wider weights."""
        for bits in widths:
            trial = self._try(student, bits)
            yield trial
            if not self.is_rounding_to_blame(trial):
                return
            may_fit = self._options.rounds != 0 and not self._options.finetune
            if bits == 8 and may_fit and isinstance(student, FloatBlock):
                yield self._try(self.distiller.fit_on_grid(student, bits, GRID_STEPS), bits, ", trained for rounding")

    def shrink(
        self,
        dimensions: int,
        widths: list[int],
        parent: Student | None = None,
    ) -> StudentTrial:
        """The first student and bit width that hold, or else those that came closest."""
        options = self._options
        trials: list[StudentTrial] = []
        student = self._play_ahead.during(partial(self._first_student, dimensions, parent))
        for number, rounds in enumerate(self._stages()):
            for stage in rounds:
                self.distiller.add_rollouts(student, stage.states, stage.noisy)
                student = self._play_ahead.during(partial(self.distiller.fit, student, stage.steps))
            if number == 0 and self._is_too_rough(student):
                continue
            if options.finetune:
                from ..student.finetune import finetune  # the only part of export that needs torch

                assert isinstance(student, FloatBlock)
                student = finetune(student, self._teacher, options)
            for trial in self._roundings(student, widths):
                if trial.is_final:
                    return trial
                trials.append(trial)
            if self._is_search and rounds:
                hope = max(kept_at_best(trial.result) for trial in trials)
                if hope < options.keep - rounds[0].reach:
                    break
        if self._is_search:  # the search only needs to know that none held
            return max(trials, key=lambda trial: trial.result.return_mean)
        return play_off(trials)

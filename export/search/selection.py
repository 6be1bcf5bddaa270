"""Tries students, on seeds that the gate never plays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...common.stats import ci95
from ...runtime.format.model import Block, PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from ...sim import seeds
from ..options import Options
from ..publish.gate import Arena, Contestant, Gate
from ..publish.publisher import with_verdict
from ..publish.report import Size
from ..publish.verdict import GateResult, returns_of
from ..student.imitate import Student
from .bar import FIRST_LOOK, SECOND_LOOK, Bar

_PLAY_OFF_LOOKS = (FIRST_LOOK, SECOND_LOOK, 2 * SECOND_LOOK)


@dataclass(frozen=True, kw_only=True)
class StudentTrial:
    """One integer student, and how it did on the selection seeds."""

    student: Student  # before rounding
    model: PolicyModel
    contestant: Contestant
    result: GateResult
    holds: bool  # it is worth taking to the gate
    bytes: int  # of its policy file

    @property
    def block(self) -> Block:
        assert self.model.base
        return self.model.base

    @property
    def is_final(self) -> bool:
        """More work on the student would change nothing."""
        return self.holds or "untrained" in self.result.failures

    @property
    def size(self) -> Size:
        return Size(
            D=self.block.dimensions,
            bits=self.block.bits,
            bytes=self.bytes,
            return_mean=self.result.return_mean,
            passed=self.holds,
            form=self.block.form,
        )


def play_off(trials: Sequence[StudentTrial]) -> StudentTrial:
    """The one of the highest return on the same seeds. Those that are not clearly behind the leader play on."""
    for count in _PLAY_OFF_LOOKS:
        if len(trials) == 1:
            break
        played = [(trial, returns_of(trial.contestant.episodes(count))) for trial in trials]
        played.sort(key=lambda pair: -pair[1].mean())
        leader, best = played[0]
        trials = [leader] + [trial for trial, own in played[1:] if (best - own).mean() < ci95(best - own)]
    return trials[0]


class Selection:
    """Measures each student against a bar, and keeps the trials."""

    def __init__(self, arena: Arena, options: Options, meta: dict[str, Any]) -> None:
        """`meta` is what each student's policy file is to keep, which counts toward its bytes."""
        self._meta = meta
        arena = replace(arena, fewest_at_once=min(arena.fewest_at_once, SECOND_LOOK))
        self._gate = Gate(arena, seeds.SELECTION, options)
        self.trials: list[StudentTrial] = []

    def play_references(self) -> None:
        """Play the teacher's and the idle action's first episodes now, ahead of the first student."""
        self._gate.references(FIRST_LOOK)

    def test(self, student: Student, model: PolicyModel, bar: Bar) -> StudentTrial:
        model = replace(model, meta=self._meta)
        contestant = self._gate.contestant(Policy(encode(model)))
        result, holds = bar.measure(self._gate, contestant)
        size = len(encode(with_verdict(model, result)))
        trial = StudentTrial(
            student=student, model=model, contestant=contestant, result=result, holds=holds, bytes=size
        )
        self.trials.append(trial)
        return trial

    def withdraw(self, refused: StudentTrial) -> None:
        """Note that a student did not stand up to more episodes."""
        self.trials = [replace(trial, holds=False) if trial is refused else trial for trial in self.trials]

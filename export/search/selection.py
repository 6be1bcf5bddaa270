"""Decides, on seeds that the gate never plays, whether a student is worth taking to the gate."""

from dataclasses import dataclass, replace
from typing import Any

from ...common.float_block import FloatBlock
from ...runtime.format.model import IntegerBlock, PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from ...sim import seeds
from ..options import Options
from ..publish.gate import Arena, Gate
from ..publish.publisher import with_verdict
from ..publish.report import Size
from ..publish.verdict import GateResult

FIRST_LOOK = 10  # episodes
EPISODES_PER_LOOK = 20
SEARCH_EPISODES = 60  # the most for each student of `--D auto`, unless `--max-episodes` is given


@dataclass(frozen=True, kw_only=True)
class StudentTrial:
    """One integer student, and how it did on the selection seeds."""

    student: FloatBlock  # before rounding
    model: PolicyModel
    result: GateResult
    holds: bool  # it is worth taking to the gate
    bytes: int  # of its policy file

    @property
    def block(self) -> IntegerBlock:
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
        )


class Selection:
    """Tries students. One *holds* if it passes with room to spare, so that it is not left to luck at the gate.

    At a fixed D the room is two thirds of the gate's allowance, since more fitting is all that it costs. The search for
    the smallest D pays for room in bytes, so it plays more episodes instead, and takes a pass that they decide.
    Ruling out a rare fall takes many more, and is left to the gate.
    """

    def __init__(self, arena: Arena, options: Options, meta: dict[str, Any]) -> None:
        """`meta` is what each student's policy file is to keep, which counts toward its bytes."""
        self._meta = meta
        arena = replace(arena, fewest_at_once=min(arena.fewest_at_once, EPISODES_PER_LOOK))
        self._gate = Gate(arena, seeds.SELECTION, options)
        self._aim = max(options.keep, (2 + options.keep) / 3)
        self._is_search = options.D == "auto"
        most = EPISODES_PER_LOOK
        if self._is_search:
            most = max(most, options.max_episodes or SEARCH_EPISODES)
        self._looks = [FIRST_LOOK, *range(EPISODES_PER_LOOK, most, EPISODES_PER_LOOK), most]
        self.trials: list[StudentTrial] = []

    def play_references(self) -> None:
        """Play the teacher's and the idle action's first episodes now, ahead of the first student."""
        self._gate.references(FIRST_LOOK)

    def _holds(self, result: GateResult) -> bool | None:
        """None while more episodes could change it."""
        if not result.passed:
            is_clear = result.decided and "untrained" not in result.failures
            return False if is_clear or result.episodes > FIRST_LOOK else None
        has_room = result.kept is not None and result.kept >= self._aim
        is_last = result.episodes == self._looks[-1]
        if result.decided and self._is_search:  # many students are tried, and one must not get by on a short run
            return True if is_last or result.episodes > EPISODES_PER_LOOK else None
        return has_room if is_last or (has_room and result.decided) else None

    def test(self, student: FloatBlock, model: PolicyModel) -> StudentTrial:
        model = replace(model, meta=self._meta)
        contestant = self._gate.contestant(Policy(encode(model)))
        for count in self._looks:
            result = self._gate.compare(contestant, count, allow_for_unseen=False)
            holds = self._holds(result)
            if holds is not None:
                size = len(encode(with_verdict(model, result)))
                self.trials.append(StudentTrial(student=student, model=model, result=result, holds=holds, bytes=size))
                return self.trials[-1]
        raise AssertionError("the last look always settles it")

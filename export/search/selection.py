"""Decides, on seeds that the gate never plays, whether a student is worth taking to the gate."""

from dataclasses import dataclass
from typing import Any

from ...common.float_block import FloatBlock
from ...runtime.format.model import IntegerBlock, PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from ...sim import seeds
from ...sim.evaluation.returns import Evaluation
from ...sim.rollouts.episodes import Episode
from ...sim.workers import Workers
from ..options import Options
from ..publish.gate import EPISODES_PER_LOOK, Gate, GateResult, with_record
from ..teachers.teacher import Teacher

FIRST_LOOK = 10


@dataclass(frozen=True)
class Trial:
    student: FloatBlock  # before rounding
    model: PolicyModel
    result: GateResult
    holds: bool
    bytes: int

    @property
    def block(self) -> IntegerBlock:
        assert self.model.base
        return self.model.base

    @property
    def is_final(self) -> bool:
        """More work on the student would change nothing."""
        return self.holds or "untrained" in self.result.failures

    def to_json(self) -> dict[str, Any]:
        size = {"D": self.student.dimensions, "bits": self.block.bits, "bytes": self.bytes}
        return size | {"return_mean": self.result.return_mean, "passed": self.holds}


class Selection:
    """A student *holds* if it passes with room to spare, so that it is not left to luck at the gate.

    At a fixed D the room is two thirds of the gate's allowance, since more fitting is all that it costs. The search for
    the smallest D pays for room in bytes, so it plays more episodes instead, and takes a pass that they decide.
    """

    def __init__(self, teacher: Teacher, workers: Workers, options: Options) -> None:
        self._gate = Gate(teacher, workers, seeds.SELECTION, options)
        self._aim = max(options.keep, (2 + options.keep) / 3)
        self._is_search = options.D == "auto"
        most = max(options.max_episodes if self._is_search else 0, EPISODES_PER_LOOK)
        self._looks = [FIRST_LOOK, *range(EPISODES_PER_LOOK, most, EPISODES_PER_LOOK), most]
        self.trials: list[Trial] = []

    def references(self) -> tuple[Evaluation, Evaluation]:
        """The teacher's returns and the idle action's."""
        teacher, idle = self._gate.references(FIRST_LOOK)
        return Evaluation.of(teacher), Evaluation.of(idle)

    def _verdict(self, result: GateResult) -> bool | None:
        """None while more episodes could change it."""
        if not result.passed:
            is_clear = result.decided and "untrained" not in result.failures
            return False if is_clear or result.episodes > FIRST_LOOK else None
        has_room = result.kept is not None and result.kept >= self._aim
        is_last = result.episodes == self._looks[-1]
        if result.decided and self._is_search:  # many students are tried, and one must not get by on a short run
            return True if is_last or result.episodes > EPISODES_PER_LOOK else None
        return has_room if is_last or (has_room and result.decided) else None

    def test(self, student: FloatBlock, model: PolicyModel) -> Trial:
        policy, played, looks = Policy(encode(model)), list[Episode](), iter(self._looks)
        while (holds := self._verdict(result := self._gate.compare(policy, played, next(looks)))) is None:
            pass
        self.trials.append(Trial(student, model, result, holds, len(encode(with_record(model, result)))))
        return self.trials[-1]

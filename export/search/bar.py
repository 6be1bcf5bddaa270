"""What a student must show on the selection seeds to be worth taking to the gate. One that does so *holds*."""

import math
from dataclasses import dataclass

from ..options import Options
from ..publish.gate import Contestant, Gate
from ..publish.verdict import AMPLE_ROOM, GateResult

FIRST_LOOK = 10  # episodes
SECOND_LOOK = 20
_FEWEST_FOR_A_PASS = 40  # a search tries many students, and one must not get by on a short run
_LOOK_GROWTH = 1.5
_ROOM_FOR_THE_BEST = 0.9  # of the gate's allowance; more fitting could then gain next to nothing


def kept_at_best(result: GateResult) -> float:
    """The share that the student keeps, plus about one standard error."""
    if result.kept is None:
        return 0.0
    return result.kept + result.margin_ci95 / 2 / (result.teacher_return - result.idle_return)


@dataclass(frozen=True)
class RoomToSpare:
    """The bar at a given size: a pass with room to spare, since more fitting is all that room costs."""

    room: float = AMPLE_ROOM

    def measure(self, gate: Gate, student: Contestant) -> tuple[GateResult, bool]:
        """The verdict on the episodes that it took, and whether the student holds."""
        result = gate.compare(student, FIRST_LOOK, allow_for_unseen=False)
        is_clear = result.decided and "untrained" not in result.failures
        if not is_clear or (result.passed and not result.has_room(self.room)):
            result = gate.compare(student, SECOND_LOOK, allow_for_unseen=False)
        return result, result.passed and result.has_room(self.room)


class DecidedPass:
    """The bar of `--D auto`, where room would cost bytes. It plays on, up to the gate's cap, until a pass is decided.

    So one early fall does not rule a student out. Falls too rare to show here are left to the gate.
    """

    def measure(self, gate: Gate, student: Contestant) -> tuple[GateResult, bool]:
        """The verdict on the episodes that it took, and whether the student holds."""
        cap = max(gate.cap(), SECOND_LOOK)
        count = FIRST_LOOK
        while True:
            result = gate.compare(student, count, allow_for_unseen=False)
            if count == cap:
                return result, result.passed and (result.decided or result.has_room())
            if result.passed and result.decided and count >= _FEWEST_FOR_A_PASS:
                return result, True
            if self._is_hopeless(result, cap):
                return result, False
            count = min(2 * count if count < _FEWEST_FOR_A_PASS else math.ceil(_LOOK_GROWTH * count), cap)

    def _is_hopeless(self, result: GateResult, cap: int) -> bool:
        """Whether it has clearly failed, or is so near the line that the cap's episodes would hardly decide a pass."""
        if result.kept is None:
            return result.episodes > FIRST_LOOK
        if result.decided:
            return not result.passed
        interval_at_cap = result.margin_ci95 * math.sqrt(result.episodes / cap)
        needed = result.keep + interval_at_cap / (result.teacher_return - result.idle_return)
        return result.episodes > FIRST_LOOK and kept_at_best(result) < needed


Bar = RoomToSpare | DecidedPass


def bar_for(options: Options) -> Bar:
    if options.wants_smallest:
        return DecidedPass()
    return RoomToSpare(_ROOM_FOR_THE_BEST) if options.wants_best else RoomToSpare()

"""Finds a joint's servo, sign, range and zero while the user moves it, with the torque off."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...runtime.interface.channels import ActionChannel
from ..wire.protocol import LinkError
from .feetech import FEETECH
from .robot_file import RADIANS_PER_COUNT, Motor
from .servo_line import ServoLine
from .servo_protocol import COUNTS_PER_TURN
from .servo_setup import store

_HALF_TURN = COUNTS_PER_TURN // 2
_LAST_COUNT = COUNTS_PER_TURN - 1
_SAMPLE_S = 0.01
_LEAST_TRAVEL = 60  # counts, or 5°
_CLEAR_LEAD = 2  # the joint's servo must have turned this many times as far as any other
_END_SLACK = 32  # counts by which the known angle may be beyond an end


@dataclass(frozen=True)
class Dialogue:
    """How the user is spoken to."""

    tell: Callable[[str], None]
    ask: Callable[[str, str], str]  # a question and its default answer, which may be empty
    confirm: Callable[[str], bool]


class _Turns:
    """Each servo's count, which goes on past the end of a turn for as long as it is watched."""

    def __init__(self, line: ServoLine, ids: Sequence[int]) -> None:
        self._line = line
        self._ids = ids
        self._counts = {servo_id: line.read(servo_id, "position") for servo_id in ids}

    def _take(self, servo_id: int, position: int) -> None:
        self._counts[servo_id] += (position - self._counts[servo_id] + _HALF_TURN) % COUNTS_PER_TURN - _HALF_TURN

    def _follow(self, stopping: threading.Event) -> None:
        with contextlib.suppress(LinkError):  # `now` raises it again
            while not stopping.wait(_SAMPLE_S):
                for servo_id, position in self._line.sync_read("position", self._ids).items():
                    self._take(servo_id, position)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        stopping = threading.Event()
        thread = threading.Thread(target=self._follow, args=(stopping,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def now(self) -> dict[int, int]:
        for servo_id in self._ids:
            self._take(servo_id, self._line.read(servo_id, "position"))
        return dict(self._counts)


def _degrees(counts: float) -> str:
    return f"{math.degrees(counts * RADIANS_PER_COUNT):.0f}°"


def _usual_angle(action: ActionChannel | None) -> float:
    """In degrees: 0 if the joint is known to reach that, or else its rest pose."""
    if action is None or action.rest is None or action.low <= 0 <= action.high:
        return 0.0
    return math.degrees(action.rest / action.gear)


def _ask_angle(dialogue: Dialogue, name: str, usual: float) -> float:
    question = f"  Hold '{name}' at an angle that you know in the model. What is it, in degrees?"
    while True:
        answer = dialogue.ask(question, f"{usual:.1f}".removesuffix(".0"))
        with contextlib.suppress(ValueError):
            if abs(degrees := float(answer.strip().removesuffix("°"))) <= 360:
                return math.radians(degrees)
        dialogue.tell("  That must be a number from -360 to 360, such as -22.5.")


def _servo_that_turned(dialogue: Dialogue, name: str, travels: dict[int, int]) -> int | None:
    turned = sorted(travels, key=lambda servo_id: -abs(travels[servo_id]))
    furthest = abs(travels[turned[0]])
    if furthest < _LEAST_TRAVEL:
        dialogue.tell(f"  None of the servos {', '.join(map(str, travels))} turned. Try again, or stop with Ctrl-C.")
        return None
    rivals = [servo_id for servo_id in turned if _CLEAR_LEAD * abs(travels[servo_id]) > furthest]
    if len(rivals) == 1:
        return rivals[0]
    listed = ", ".join(f"{servo_id} by {_degrees(abs(travels[servo_id]))}" for servo_id in rivals)
    answer = dialogue.ask(f"  Several servos turned: {listed}. Type the id of '{name}', or Enter to try again", "")
    return {str(servo_id): servo_id for servo_id in rivals}.get(answer.strip())


def _measure(line: ServoLine, dialogue: Dialogue, name: str, ids: Sequence[int], usual: float) -> Motor | None:
    """Its range may pass the ends of the servo's turn. None if the user must try again."""
    turns = _Turns(line, ids)
    with turns.watched():
        dialogue.ask(f"  Turn '{name}' to the end at which its angle in the model is lowest, and press Enter", "")
    lowest = turns.now()
    with turns.watched():
        dialogue.ask("  Turn it to its other end, with the other joints still, and press Enter", "")
    highest = turns.now()
    servo_id = _servo_that_turned(dialogue, name, {each: highest[each] - lowest[each] for each in ids})
    if servo_id is None:
        return None
    with turns.watched():
        angle = _ask_angle(dialogue, name, usual)
    known = turns.now()[servo_id]
    low, high = sorted((lowest[servo_id], highest[servo_id]))
    if not low - _END_SLACK <= known <= high + _END_SLACK:
        dialogue.tell("  That is beyond the two ends. Try again.")
        return None
    sign = 1 if highest[servo_id] > lowest[servo_id] else -1
    motor = Motor(name, servo_id, zero=known - round(sign * angle / RADIANS_PER_COUNT), sign=sign, range=(low, high))
    middle = min(max(known, low + 1), high - 1)
    return _shifted(motor, middle % COUNTS_PER_TURN - middle)


def _shifted(motor: Motor, counts: int) -> Motor:
    assert motor.range
    return replace(motor, zero=motor.zero + counts, range=(motor.range[0] + counts, motor.range[1] + counts))


def _within_one_turn(line: ServoLine, dialogue: Dialogue, motor: Motor) -> Motor:
    """A servo cannot be sent across the place where its count starts again. A Feetech can move that place."""
    assert motor.range
    low, high = motor.range
    offset = line.read(motor.id, "homing_offset")
    if low >= 0 and high <= _LAST_COUNT:
        return replace(motor, homing_offset=offset)
    dialogue.tell(f"  Its range crosses the place where the count of servo {motor.id} goes from 4095 to 0.")
    question = "  Store a new homing offset and limits in its EEPROM? Any LeRobot calibration must then be made again"
    if line.protocol is FEETECH and dialogue.confirm(question):
        centred = (offset + (low + high) // 2) % COUNTS_PER_TURN - _HALF_TURN
        centred = max(centred, 1 - _HALF_TURN)  # its register has 11 bits and a sign
        shift = offset - centred
        shift += COUNTS_PER_TURN * round((_HALF_TURN - (low + high) / 2 - shift) / COUNTS_PER_TURN)
        motor = _shifted(motor, shift)
        limits = (max(low + shift, 0), min(high + shift, _LAST_COUNT))
        store(line, motor.id, {"homing_offset": centred, "min_position": limits[0], "max_position": limits[1]})
        return replace(motor, range=limits, homing_offset=centred)
    kept = (max(low, 0), min(high, _LAST_COUNT))
    dialogue.tell(
        f"  It keeps {_degrees(kept[1] - kept[0])} of its {_degrees(high - low)}. For all of it, fit the horn at "
        "another angle, and calibrate this joint again."
    )
    return replace(motor, range=kept, homing_offset=offset)


def calibrate_joint(
    line: ServoLine, dialogue: Dialogue, name: str, ids: Sequence[int], action: ActionChannel | None
) -> Motor:
    """The joint's servo is one of `ids`. `action` is the policy's for it, if there is a policy."""
    while (motor := _measure(line, dialogue, name, ids, _usual_angle(action))) is None:
        pass
    return _within_one_turn(line, dialogue, motor)

"""Finds the servos on a line, and changes what they store. Nothing else writes to an EEPROM."""

from collections.abc import Mapping

from ...runtime.errors import CheckError, InputError
from ..wire.protocol import LinkError
from .feetech import FEETECH
from .servo_line import ServoLine
from .servo_protocol import MAX_ID

_SCANS = 3  # a reply may be lost
_ATTEMPTS = 3
_LIKELY_IDS = range(21)


def no_servo_answers(line: ServoLine, baud: int | None) -> LinkError:
    rate = f"{baud:,} baud" if baud else "any baud rate"
    return LinkError(
        f"No {line.protocol.name} servo answers on {line.port} at {rate}. Check the servos' own power supply, the "
        "cable, and which maker's they are. New servos all have id 1, and garble each other: connect one at a time."
    )


def find_servos(line: ServoLine, baud: int | None) -> dict[int, int]:
    """The model number of each servo, by id. With no `baud`, the line is left at the rate at which they answer."""
    bauds = [baud] if baud else list(line.protocol.bauds.values())
    found = {}
    if line.find_baud(_LIKELY_IDS, bauds):
        found = line.scan()
    else:
        for each in bauds:
            if line.set_baud(each) and (found := line.scan()):
                break
    if not found:
        raise no_servo_answers(line, baud)
    for _ in range(_SCANS - 1):
        found |= line.scan(range(min(max(found) + len(_LIKELY_IDS), MAX_ID + 1)))
    return dict(sorted(found.items()))


def write_checked(line: ServoLine, servo_id: int, name: str, value: int) -> None:
    answers_as = value if name == "id" else servo_id
    for _ in range(_ATTEMPTS):
        line.write(servo_id, name, value)
        if line.try_read(answers_as, name) == value:
            return
    raise CheckError(f"Servo {servo_id} on {line.port} did not take {name} = {value}. Check its cable and its power.")


def store(line: ServoLine, servo_id: int, values: Mapping[str, int]) -> None:
    """Write these registers so that they outlast a loss of power. The servo's torque must be off."""
    has_lock = line.protocol is FEETECH
    if has_lock:
        write_checked(line, servo_id, "lock", 0)
    try:
        for name, value in values.items():
            write_checked(line, servo_id, name, value)
            if name == "id":
                servo_id = value
    finally:
        if has_lock:
            write_checked(line, servo_id, "lock", 1)


def only_servo(line: ServoLine, found: Mapping[int, int]) -> int:
    if len(found) > 1:
        raise InputError(
            f"{line.port} has the servos {', '.join(map(str, found))}. Connect only the one that is to get the id."
        )
    return next(iter(found))

"""Reads a LeRobot calibration file as motors."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ...runtime.errors import InputError
from ...runtime.files import read_limited
from .robot_file import MAX_MOTORS, MAX_ROBOT_FILE_BYTES, Motor, require_distinct_ids, require_motor_name
from .servo_protocol import COUNTS_PER_TURN, MAX_ID

_BOUNDS = {
    "id": (0, MAX_ID),
    "drive_mode": (0, 1),
    "homing_offset": (-(2**20), 2**20),
    "range_min": (0, COUNTS_PER_TURN - 1),
    "range_max": (0, COUNTS_PER_TURN - 1),
}
_WHERE = "LeRobot keeps it in ~/.cache/huggingface/lerobot/calibration/robots"


class LeRobotCalibration(NamedTuple):
    motors: list[Motor]
    inverted: list[str]  # the motors whose drive_mode is 1


def _motor(name: str, entry: dict[str, Any], path: Path) -> Motor:
    """In LeRobot's degrees, a joint is at 0 in the middle of its range, and drive_mode is not applied."""
    require_motor_name(name)
    for key, (low, high) in _BOUNDS.items():
        value = entry.get(key)
        if type(value) is not int or not low <= value <= high:
            found = f"{key} = {value!r:.40}" if key in entry else f"no {key}"
            raise InputError(f"{path} has {found} for {name!r}. It must be a whole number from {low} to {high}.")
    low = entry["range_min"]
    high = entry["range_max"]
    if low >= high:
        raise InputError(f"{path} gives {name!r} the range {low} to {high}. Move that joint as you calibrate it.")
    # The servo holds the offset and has applied it to every count, so it is kept only to be compared.
    return Motor(
        name=name,
        id=entry["id"],
        zero=(low + high) // 2,
        sign=1,
        range=(low, high),
        homing_offset=entry["homing_offset"],
    )


def read_lerobot_calibration(path: Path) -> LeRobotCalibration:
    content = read_limited(path, MAX_ROBOT_FILE_BYTES)
    try:
        entries = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a LeRobot calibration, which is JSON: {error}. {_WHERE}.") from None
    is_by_motor = isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values())
    if not is_by_motor or not 1 <= len(entries) <= MAX_MOTORS:
        raise InputError(
            f"{path} must have {', '.join(_BOUNDS)} for each of 1 to {MAX_MOTORS} motors, by name. "
            "If it is from an old LeRobot, calibrate with a newer one, or leave out --lerobot."
        )
    motors = [_motor(name, entry, path) for name, entry in entries.items()]
    require_distinct_ids(motors, path)
    return LeRobotCalibration(motors, [name for name, entry in entries.items() if entry["drive_mode"]])

"""robot.toml: which servo drives each joint, and how its counts become the model's units."""

import json
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from ...common.settings_files import read_settings
from ...common.user_code import absolute_reference, split_reference
from ...runtime.errors import InputError, suggest
from ...runtime.files import StrPath, write_atomically
from ...runtime.interface.channels import MAX_TEXT_BYTES
from ..port_names import BUSES
from .servo_protocol import COUNTS_PER_TURN, MAX_ID

DEFAULT_ROBOT_FILE = "robot.toml"
ROBOT_FILE_VERSION = 1
RADIANS_PER_COUNT = 2 * math.pi / COUNTS_PER_TURN
MAX_ROBOT_FILE_BYTES = 1 << 18
MAX_MOTORS = 64  # a Feetech frame has room for the goals of 83

_LAST_COUNT = COUNTS_PER_TURN - 1
_SHARED_KEYS = ("safe", "slew", "max_temperature")  # at the top of the file, they are every motor's default
_TOP_KEYS = ("bus", "baud", "hz", "timeout_ms", *_SHARED_KEYS)


@dataclass(frozen=True)
class Motor:
    """One [motors.NAME] table. An optional key that is not given is None."""

    name: str  # of its action
    id: int
    zero: int  # the count at which the model's joint is at 0
    sign: int  # 1 if the count rises with the model's angle, or else -1
    range: tuple[int, int] | None = None  # the lowest and the highest count that the joint may have
    homing_offset: int | None = None  # what the servo's register held when `zero` was found
    safe: float | Literal["hold", "off"] | None = None
    slew: float | None = None  # rad/s
    max_temperature: float | None = None  # °C

    def angle(self, count: float) -> float:
        return self.sign * (count - self.zero) * RADIANS_PER_COUNT

    def count(self, angle: float) -> int:
        return self.zero + round(self.sign * angle / RADIANS_PER_COUNT)


@dataclass(frozen=True)
class ReadingSource:
    """One [sources.NAME] table: a user's class that gives more readings. Reading the file does not import it."""

    name: str
    reference: str  # FILE.py:CLASS with the script's full path, or MODULE:CLASS
    args: Mapping[str, Any]  # the table's other keys


@dataclass(frozen=True)
class RobotFile:
    """What a robot.toml holds. Its `safe`, `slew` and `max_temperature` are already in the motors that give none."""

    path: Path
    motors: tuple[Motor, ...]
    sources: tuple[ReadingSource, ...] = ()
    bus: str | None = None
    baud: int | None = None
    hz: float | None = None
    timeout_ms: float | None = None
    safe: float | Literal["hold", "off"] | None = None
    slew: float | None = None
    max_temperature: float | None = None


def _check_keys(table: Any, known: Collection[str], where: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, with the keys {', '.join(known)}.")
    for key in table:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key!r:.70}. {suggest(key, known)}")


def _is_whole(value: Any, low: int, high: int) -> bool:
    return type(value) in (int, float) and low <= value <= high and value == int(value)


def _is_number(value: Any, above: float, below: float) -> bool:
    return type(value) in (int, float) and above < value < below


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(_is_whole(count, 0, _LAST_COUNT) for count in value) and value[0] < value[1]


_RULES = {  # for each key that holds a value: its test, and what it must be
    "version": (lambda value: _is_whole(value, 1, ROBOT_FILE_VERSION), "1. A later one needs a newer hdedge"),
    "bus": (lambda value: value in BUSES, '"feetech" or "dynamixel"'),
    "baud": (lambda value: type(value) is int and 1200 <= value <= 12_000_000, "a whole number such as 1000000"),
    "hz": (lambda value: _is_number(value, 0.1, 10_000), "a rate such as 50"),
    "timeout_ms": (lambda value: _is_number(value, 1, 10_000), "a time such as 100, and below 10000"),
    "id": (lambda value: _is_whole(value, 0, MAX_ID), f"a whole number from 0 to {MAX_ID}"),
    "zero": (lambda value: _is_whole(value, -COUNTS_PER_TURN, 2 * COUNTS_PER_TURN), "a count such as 2048"),
    "sign": (lambda value: _is_whole(value, -1, 1) and value != 0, "1 or -1"),
    "range": (_is_range, f"[lowest, highest], in counts from 0 to {_LAST_COUNT}"),
    "homing_offset": (lambda value: _is_whole(value, -(2**31), 2**31), "a whole number of counts"),
    "safe": (lambda value: value in ("hold", "off") or _is_number(value, -1e6, 1e6), '"hold", "off" or an action'),
    "slew": (lambda value: _is_number(value, 0, 1e6), "a speed above 0, in rad/s"),
    "max_temperature": (lambda value: _is_number(value, 0, 150), "in °C, above 0 and below 150"),
}


def _check_values(table: dict[str, Any], where: str) -> None:
    for key, (is_valid, expected) in _RULES.items():
        if key in table and not is_valid(table[key]):
            raise InputError(f"{where} has {key} = {table[key]!r:.40}. It must be {expected}.")


def require_motor_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name.encode()) <= MAX_TEXT_BYTES):
        raise InputError(f"A motor's name must be printable text of up to {MAX_TEXT_BYTES} bytes, not {name!r:.80}.")


def require_distinct_ids(motors: Sequence[Motor], path: Path) -> None:
    for motor in motors:
        first = next(each for each in motors if each.id == motor.id)
        if first is not motor:
            raise InputError(f"{path} gives id {motor.id} to {first.name!r} and {motor.name!r}. Each needs its own.")


def _parse_motor(name: str, table: Any, defaults: dict[str, Any], path: Path) -> Motor:
    require_motor_name(name)
    where = f"{path}: [motors.{_toml_key(name)}]"
    if isinstance(table, dict) and any(isinstance(value, dict) for value in table.values()):
        raise InputError(f'{where} holds another table. Quote a name that has a dot, as in [motors."left.hip"].')
    _check_keys(table, [each.name for each in fields(Motor) if each.name != "name"], where)
    _check_values(table, where)
    if missing := [key for key in ("id", "zero", "sign") if key not in table]:
        raise InputError(f"{where} has no {' or '.join(missing)}. Add what is missing, or run: hdedge calibrate")
    table = defaults | table
    safe = table.get("safe")
    return Motor(
        name=name,
        id=int(table["id"]),
        zero=int(table["zero"]),
        sign=int(table["sign"]),
        range=(int(table["range"][0]), int(table["range"][1])) if "range" in table else None,
        homing_offset=int(table["homing_offset"]) if "homing_offset" in table else None,
        safe=float(safe) if isinstance(safe, int) else safe,
        slew=table.get("slew"),
        max_temperature=table.get("max_temperature"),
    )


def _parse_source(name: str, table: Any, path: Path) -> ReadingSource:
    reference = table.get("class") if isinstance(table, dict) else None
    if not isinstance(reference, str) or not re.fullmatch(r"[^\0]+:\w+", reference):
        raise InputError(f'{path}: [sources.{_toml_key(name)}] must name a class, as in class = "imu.py:Imu".')
    if split_reference(reference)[0].endswith(".py"):
        reference = absolute_reference(os.path.join(path.parent, os.path.expanduser(reference)))
    return ReadingSource(name, reference, {key: value for key, value in table.items() if key != "class"})


def read_robot_file(path: StrPath) -> RobotFile:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name the robot's file with --robot, or make it: hdedge calibrate")
    content = read_settings(path, MAX_ROBOT_FILE_BYTES)
    _check_keys(content, ("version", *_TOP_KEYS, "motors", "sources"), str(path))
    _check_values(content, str(path))
    tables = content.get("motors", {})
    sources = content.get("sources", {})
    if not isinstance(tables, dict) or len(tables) > MAX_MOTORS:
        raise InputError(f"{path} must have a table such as [motors.elbow] for each servo, and at most {MAX_MOTORS}.")
    if not isinstance(sources, dict):
        raise InputError(f"{path} must have a table such as [sources.imu] for each source of readings.")
    defaults = {key: content[key] for key in _SHARED_KEYS if key in content}
    motors = tuple(_parse_motor(name, table, defaults, path) for name, table in tables.items())
    require_distinct_ids(motors, path)
    return RobotFile(
        path=path,
        motors=motors,
        sources=tuple(_parse_source(name, table, path) for name, table in sources.items()),
        **{key: content.get(key) for key in _TOP_KEYS},
    )


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_value(key)


def _toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml_key(key)} = {_toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def _toml_lines(values: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {_toml_value(value)}" for key, value in values.items() if value is not None]


def _portable_reference(reference: str, folder: Path) -> str:
    """A script in the file's own folder is named from there, so that the two can be moved together."""
    source, name = split_reference(reference)
    if Path(source).is_relative_to(folder):
        return f"{Path(source).relative_to(folder).as_posix()}:{name}"
    return reference


def write_robot_file(robot: RobotFile) -> None:
    shared = {key: getattr(robot, key) for key in _TOP_KEYS}
    lines = ["# A joint's angle, in the model's radians, is sign * (count - zero) * 2 pi / 4096."]
    lines += _toml_lines({"version": ROBOT_FILE_VERSION, **shared})
    for motor in robot.motors:
        lines += ["", f"[motors.{_toml_key(motor.name)}]"]
        own = {key: value for key, value in vars(motor).items() if key != "name" and value != shared.get(key)}
        lines += _toml_lines(own)
    for source in robot.sources:
        lines += ["", f"[sources.{_toml_key(source.name)}]"]
        reference = _portable_reference(source.reference, robot.path.parent.resolve())
        lines += _toml_lines({"class": reference, **source.args})
    write_atomically(robot.path, "\n".join(lines) + "\n")

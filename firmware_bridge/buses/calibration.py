"""`hdedge calibrate`: makes robot.toml from the servos on a bus, the user's hands, and any LeRobot calibration."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ..port_names import BUSES, parse_port
from .bus import ServoBus
from .by_hand import Dialogue, calibrate_joint
from .channels import range_differences, unreachable_ranges
from .feetech import FEETECH
from .fit import require_fit, require_servo_actions, servo_problem
from .lerobot import read_lerobot_calibration
from .robot_file import MAX_MOTORS, Motor, RobotFile, read_robot_file, require_motor_name, write_robot_file
from .servo_line import DEFAULT_BAUD, PROTOCOLS, ServoLine
from .servo_protocol import MAX_ID
from .servo_setup import find_servos, only_servo, store, write_checked


@dataclass(frozen=True)
class Calibration:
    """The file that was written. With `differences`, the policy cannot run on it yet."""

    robot: RobotFile
    warnings: list[str]
    differences: list[str]


@contextlib.contextmanager
def _open_line(port: str, baud: int | None) -> Iterator[ServoLine]:
    named = parse_port(port)
    if named.kind not in BUSES:
        raise InputError(f"Only a servo bus is calibrated. Name it, as in feetech:{port} or dynamixel:{port}")
    with contextlib.closing(ServoLine(PROTOCOLS[named.kind], named.address, baud or DEFAULT_BAUD)) as line:
        yield line


def _turn_torque_off(line: ServoLine, ids: Sequence[int], dialogue: Dialogue) -> None:
    powered = [servo_id for servo_id in ids if line.read(servo_id, "torque")]
    if not powered:
        return
    if not dialogue.confirm(f"Servos {', '.join(map(str, powered))} have torque. Support the robot. Turn it off?"):
        raise InputError("This needs the torque off. Nothing was changed.")
    for servo_id in powered:
        write_checked(line, servo_id, "torque", 0)


def set_servo_id(port: str, new_id: int, dialogue: Dialogue, *, baud: int | None = None) -> int:
    """Store an id in the only servo on the bus. Returns the one that it had."""
    if not 0 <= new_id <= MAX_ID:
        raise InputError(f"An id is from 0 to {MAX_ID}, not {new_id}.")
    with _open_line(port, baud) as line:
        found = find_servos(line, baud)
        old_id = only_servo(line, found)
        if found[old_id] not in line.protocol.models:
            raise InputError(f"Servo {old_id} {servo_problem(line, old_id, found[old_id])}. Use the maker's tool.")
        if old_id != new_id:
            _turn_torque_off(line, [old_id], dialogue)
            store(line, old_id, {"id": new_id})
    return old_id


def _earlier_file(out: Path, *, may_change: bool, must_read: bool) -> RobotFile:
    """What is kept of the file that is there. All that could stop the writing is found before the user's work."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file, such as {out / 'robot.toml'}")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(f"Cannot write {out}: its folder does not exist, or is not yours. Choose another --out.")
    if not out.exists():
        return RobotFile(out, ())
    if not may_change:
        raise InputError(
            f"{out} exists. Do one joint again with --joint NAME, or all with --force, or use another --out."
        )
    try:
        return read_robot_file(out)
    except InputError:
        if must_read:
            raise
        return RobotFile(out, ())


def _ask_names(dialogue: Dialogue, most: int) -> list[str]:
    while True:
        answer = dialogue.ask(f"Name up to {most} joints as the model names their actuators, with commas between", "")
        names = [name.strip() for name in answer.split("," if "," in answer else None) if name.strip()]
        try:
            for name in names:
                require_motor_name(name)
        except InputError as error:
            dialogue.tell(str(error))
            continue
        if 1 <= len(set(names)) == len(names) <= most:
            return names
        dialogue.tell(f"That must be from 1 to {most} different names.")


def _usable_servos(line: ServoLine, baud: int | None, dialogue: Dialogue) -> list[int]:
    found = find_servos(line, baud)
    listed = ", ".join(f"{each} ({line.protocol.models.get(model, model)})" for each, model in found.items())
    dialogue.tell(f"At {line.baud:,} baud, {line.port} has the servos {listed}.")
    usable = []
    for servo_id, model in found.items():
        if problem := servo_problem(line, servo_id, model):
            dialogue.tell(f"Servo {servo_id} is left out: it {problem}.")
        else:
            usable.append(servo_id)
    if not usable:
        raise InputError(f"No servo on {line.port} can be used. The lines above say why.")
    return usable


def _by_hand(
    line: ServoLine, dialogue: Dialogue, names: Sequence[str], free: list[int], interface: Interface | None
) -> dict[str, Motor]:
    if len(free) < len(names):
        raise InputError(
            f"The joints {', '.join(names)} need a servo each, and {line.port} has {len(free)} for them. Check the "
            "cables. New servos all have id 1: connect one at a time, and give each its own with --set-id."
        )
    _turn_torque_off(line, free, dialogue)
    actions = {action.name: action for action in interface.actions} if interface else {}
    motors = {}
    for number, name in enumerate(names, start=1):
        dialogue.tell(f"Joint {number} of {len(names)}: {name}")
        motor = calibrate_joint(line, dialogue, name, free, actions.get(name))
        dialogue.tell(f"  It is servo {motor.id}, with zero {motor.zero} and sign {motor.sign}.")
        free = [servo_id for servo_id in free if servo_id != motor.id]
        motors[name] = motor
    return motors


def _with_settings(motor: Motor, earlier: RobotFile) -> Motor:
    """A safe action or a limit that the user has written down stays."""
    old = next((each for each in earlier.motors if each.name == motor.name), earlier)
    return replace(motor, safe=old.safe, slew=old.slew, max_temperature=old.max_temperature)


def _require_known(names: Sequence[str], given: Mapping[str, Motor], joints: Sequence[str], source: Path) -> None:
    for name in joints:
        if name not in names:
            raise InputError(f"There is no joint {name!r}. {suggest(name, names)}")
    if missing := [name for name in names if name not in given and name not in joints]:
        has = f"has only {', '.join(given)}" if given else "has no motors"
        raise InputError(
            f"{source} does not fit the policy: it {has}, and not {', '.join(missing)}. "
            "Use the policy's names in it, or do those by hand with --joint NAME."
        )


def calibrate(
    port: str,
    out: Path,
    dialogue: Dialogue,
    *,
    interface: Interface | None = None,
    lerobot: Path | None = None,
    joints: Sequence[str] = (),
    baud: int | None = None,
    force: bool = False,
) -> Calibration:
    """Write `out`, for the actions of `interface` if there is one.

    With `joints`, only those are done by hand, and the others are taken from `lerobot` or else from `out`.
    """
    edits = bool(joints) and lerobot is None
    earlier = _earlier_file(out, may_change=force or edits, must_read=edits)
    imported = read_lerobot_calibration(lerobot) if lerobot else None
    given = {motor.name: motor for motor in (imported.motors if imported else earlier.motors if edits else ())}
    for name in joints:
        require_motor_name(name)
    names = list(dict.fromkeys([*given, *joints]))
    warnings = []
    if interface:
        require_servo_actions(interface, "the policy")
        if unused := [name for name in given if name not in interface.names[1]]:
            warnings.append(f"{', '.join(unused)} is left out, since the policy has no such action.")
        names = interface.names[1]
    if imported or edits:
        _require_known(names, given, joints, lerobot or out)
    motors = {name: given[name] for name in names if name in given and name not in joints}

    with _open_line(port, baud) as line:
        if motors:
            require_fit(line, RobotFile(lerobot or out, tuple(motors.values())), baud)
        if not names or len(motors) < len(names):
            taken = {motor.id for motor in motors.values()}
            free = [each for each in _usable_servos(line, line.baud if motors else baud, dialogue) if each not in taken]
            names = names or _ask_names(dialogue, min(len(free), MAX_MOTORS))
            motors |= _by_hand(line, dialogue, [name for name in names if name not in motors], free, interface)
        if imported and line.protocol is FEETECH:
            warnings += [
                f"'{name}' has drive_mode 1, which LeRobot's degrees ignore, so its sign is 1. Check it in a dry run."
                for name in imported.inverted
                if name in names and name not in joints
            ]
        in_order = tuple(_with_settings(motors[name], earlier) for name in names)
        robot = replace(earlier, motors=in_order, bus=line.protocol.name, baud=line.baud)
        write_robot_file(robot)
        if interface is None:
            return Calibration(robot, warnings, [])
        bus = ServoBus(line, in_order)
    return Calibration(robot, warnings + unreachable_ranges(bus, interface), range_differences(bus, interface))

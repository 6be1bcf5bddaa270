"""Opens the bus of a robot.toml, and refuses a file that does not fit the policy or the servos."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ...runtime.control.limit import is_position_servo
from ...runtime.errors import InputError
from ...runtime.interface.channels import ActionChannel, Interface
from .bus import ServoBus, own_limits
from .robot_file import Motor, RobotFile
from .servo_line import DEFAULT_BAUD, PROTOCOLS, ServoLine
from .servo_setup import find_servos

_ABSENT = "does not answer"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


class JointColumns(NamedTuple):
    """Where a servo's readings are among an interface's sensors, if they are there."""

    position: int | None
    velocity: int | None


def joint_columns(interface: Interface, action: ActionChannel) -> JointColumns:
    """The velocity is NAME.vel, or else is named as the position is, with "vel" for its last "pos"."""
    position = interface.joint_reading(action)
    names = [] if action.reading == "" else [action.name.removesuffix(".pos") + ".vel"]
    if position is not None and "pos" in (name := interface.sensors[position].name):
        names.insert(0, "vel".join(name.rsplit("pos", 1)))
    speeds = {each.name: column for column, each in enumerate(interface.sensors) if each.unit in ("", "rad/s")}
    return JointColumns(position, next((speeds[name] for name in names if name in speeds), None))


def _slides(interface: Interface, action: ActionChannel) -> bool:
    column = interface.joint_reading(action)
    return action.unit == "m" or (column is not None and interface.sensors[column].unit == "m")


def require_servo_actions(interface: Interface, owner: str) -> None:
    others = [each.name for each in interface.actions if not is_position_servo(each) or _slides(interface, each)]
    if others:
        raise InputError(
            f"A bus servo takes an angle, and {owner} has another kind of action for {_listed(others)}. "
            "In the model, give each servo a <position> actuator on a hinge."
        )


def motors_for(robot: RobotFile, interface: Interface, other_name: str = "the policy") -> tuple[Motor, ...]:
    """The file's motors in the order of the actions. Refuses a file that does not fit them, with the difference."""
    require_servo_actions(interface, other_name)
    by_name = {motor.name: motor for motor in robot.motors}
    actions = interface.names[1]
    differences = []
    if missing := [name for name in actions if name not in by_name]:
        differences.append(f"it has no motor for {_listed(missing)}")
    if extra := [name for name in by_name if name not in actions]:
        differences.append(f"{other_name} has no action for {_listed(extra)}")
    if differences:
        raise InputError(
            f"{robot.path} does not fit {other_name}: {'; '.join(differences)}.\n"
            "It needs a [motors.NAME] for each action. Correct it, or make it again with: hdedge calibrate"
        )
    return tuple(by_name[name] for name in actions)


def servo_problem(line: ServoLine, servo_id: int, model: int) -> str | None:
    """Why hdedge cannot drive this servo, if it cannot."""
    protocol = line.protocol
    if model not in protocol.models:
        return f"is of model {model}, whose registers hdedge does not know"
    mode = line.read(servo_id, "mode")
    if mode not in protocol.position_modes:
        return f"is in mode {mode}, not position mode ({protocol.position_modes[0]}), which the maker's tool can set"
    return None


def _difference(line: ServoLine, motor: Motor) -> str | None:
    model = line.try_read(motor.id, "model")
    if model is None:
        return _ABSENT
    if problem := servo_problem(line, motor.id, model):
        return problem
    if motor.homing_offset is not None:
        offset = line.read(motor.id, "homing_offset")
        if offset != motor.homing_offset:
            return f"has the homing offset {offset}, and was calibrated with {motor.homing_offset}"
    low, high = own_limits(line, motor.id)
    lowest, highest = motor.range or (low, high)
    if max(low, lowest) >= min(high, highest):
        return f"takes goals from {low} to {high}, which leaves nothing of its range"
    return None


def require_fit(line: ServoLine, robot: RobotFile, baud: int | None) -> None:
    """With no `baud`, it finds the servos' own."""
    present = None
    if line.find_baud([motor.id for motor in robot.motors], [baud] if baud else list(line.protocol.bauds.values())):
        found = [(motor, _difference(line, motor)) for motor in robot.motors]
    else:
        present = find_servos(line, baud)
        found = [(motor, _difference(line, motor) if motor.id in present else _ABSENT) for motor in robot.motors]
    differences = [f"{motor.name!r} (id {motor.id}) {problem}" for motor, problem in found if problem]
    if not differences:
        return
    if any(problem == _ABSENT for _, problem in found):
        differences.append(f"the ids on the bus are {', '.join(map(str, present or line.scan()))}")
    raise InputError(
        f"{robot.path} does not fit the servos on {line.port}: {'; '.join(differences)}.\n"
        "Check the cables, and that the file is this robot's. Correct it, or start afresh with: hdedge calibrate"
    )


def require_bus_kind(robot: RobotFile, kind: str) -> None:
    if robot.bus not in (None, kind):
        raise InputError(f"{robot.path} is for a {robot.bus} bus, not {kind}. Name that bus, or another robot file.")


def open_bus(
    kind: str, port: str, robot: RobotFile, motors: Sequence[Motor] | None = None, baud: int | None = None
) -> ServoBus:
    """The "feetech" or "dynamixel" bus on a serial port, with the file's motors or with those from `motors_for`.

    With no baud rate here or in the file, it is found by trying. Nothing is written to any servo.
    """
    protocol = PROTOCOLS[kind]
    if not robot.motors:
        raise InputError(f"{robot.path} has no table such as [motors.elbow]. Make them with: hdedge calibrate")
    require_bus_kind(robot, kind)
    baud = baud or robot.baud
    line = ServoLine(protocol, port, baud or DEFAULT_BAUD)
    with ExitStack() as on_failure:
        on_failure.callback(line.close)
        require_fit(line, robot, baud)
        bus = ServoBus(line, motors or robot.motors)
        on_failure.pop_all()
    return bus

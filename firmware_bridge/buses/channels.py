"""The channels of a robot on a servo bus: a policy's, if the bus can serve them, or else the file's own."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...runtime.control.limit import SERVO_SLACK
from ...runtime.errors import InputError
from ...runtime.interface.channels import ActionChannel, Channel, Interface
from .bus import Servo, ServoBus
from .fit import joint_columns
from .robot_file import RobotFile

_READ_ATTEMPTS = 10


def rate_remedy(bus: ServoBus) -> str:
    remedies = []
    if bus.line.baud < 1_000_000:
        remedies.append("raise the servos' baud rate to 1,000,000")
    if any(servo.return_delay_s for servo in bus.servos):
        remedies.append("set the servos' return delay to 0")
    with_tool = f"With the maker's tool, {' and '.join(remedies)}. Or train" if remedies else "Train"
    return f"{with_tool} at a lower rate"


def require_rate(bus: ServoBus, period_us: int) -> None:
    if bus.tick_s > period_us / 1e6:
        raise InputError(
            f"The bus on {bus.line.port} cannot keep {1e6 / period_us:g} Hz: at {bus.line.baud:,} baud, a tick of its "
            f"{len(bus.servos)} servos takes {bus.tick_s * 1e3:.1f} ms. {rate_remedy(bus)}."
        )


def _safe_action(action: ActionChannel, servo: Servo) -> float | str:
    return next(safe for safe in (servo.motor.safe, action.safe, "hold") if safe is not None)


def action_range(action: ActionChannel, servo: Servo) -> list[float]:
    """The ends of the joint's range, as actions."""
    return sorted((action.gear * servo.low, action.gear * servo.high))


def _range_difference(action: ActionChannel, servo: Servo) -> str | None:
    low, high = action_range(action, servo)
    moves = f"'{action.name}' can move from {low:.3g} to {high:.3g}"
    if max(low, action.low) >= min(high, action.high):
        return f"{moves}, and the policy needs {action.low:.3g} to {action.high:.3g}"
    slack = SERVO_SLACK * (action.high - action.low)
    if action.rest is not None and not low - slack <= action.rest <= high + slack:
        return f"{moves}, and the policy's rest pose is {action.rest:.3g}"
    safe = _safe_action(action, servo)
    lowest = max(low, action.low)
    highest = min(high, action.high)
    if isinstance(safe, float) and not lowest - 1e-6 <= safe <= highest + 1e-6:
        return f"'{action.name}' may be sent from {lowest:.3g} to {highest:.3g}, and its safe action is {safe:.3g}"
    return None


def _own_interface(bus: ServoBus, offered: Sequence[str], period_us: int) -> Interface:
    """With no model to give a rest pose, each servo rests where it is now."""
    for _ in range(_READ_ATTEMPTS):
        if bus.read():
            break
    actions = []
    for servo in bus.servos:
        place = servo.position if math.isfinite(servo.position) else 0.0
        rest = min(max(place, servo.low), servo.high)
        actions.append(ActionChannel(servo.name, low=servo.low, high=servo.high, rest=rest))
    joints = [servo.name.removesuffix(".pos") for servo in bus.servos]
    positions = [Channel(f"{joint}.pos", "rad") for joint in joints]
    velocities = [Channel(f"{joint}.vel", "rad/s") for joint in joints]
    carried = {channel.name for channel in positions + velocities}
    others = [Channel(name) for name in offered if name not in carried]
    return Interface((*positions, *velocities, *others), tuple(actions), period_us)


def servo_columns(interface: Interface) -> set[int]:
    """Those of the sensors that its servos carry."""
    return {column for action in interface.actions for column in joint_columns(interface, action) if column is not None}


def range_differences(bus: ServoBus, interface: Interface) -> list[str]:
    """Of the joints whose range leaves out the policy's rest pose, its safe action, or all of its actions."""
    return [difference for difference in map(_range_difference, interface.actions, bus.servos) if difference]


def unreachable_ranges(bus: ServoBus, interface: Interface) -> list[str]:
    """A warning for each joint that would be stopped well short of where the policy may send it."""
    warnings = []
    for action, servo in zip(interface.actions, bus.servos, strict=True):
        low, high = action_range(action, servo)
        if max(low - action.low, action.high - high) > 2 * SERVO_SLACK * (action.high - action.low):
            warnings.append(
                f"'{action.name}' is held from {low:.3g} to {high:.3g}, and the policy may ask for {action.low:.3g} to "
                f"{action.high:.3g}. If the joint has the model's range, its zero or its sign is wrong."
            )
    return warnings


def bus_interface(
    bus: ServoBus, robot: RobotFile, expected: Interface | None, offered: Sequence[str], period_us: int
) -> Interface:
    """`offered` are the readings of the file's sources. A servo's safe action is the file's, the policy's, or hold."""
    interface = expected or _own_interface(bus, offered, period_us)
    carried = servo_columns(interface)
    names = [channel.name for column, channel in enumerate(interface.sensors) if column not in carried]
    if missing := [name for name in names if name not in offered]:
        given = f"Its sources give {', '.join(offered)}. " if offered else ""
        raise InputError(
            f"{robot.path} does not fit the policy: nothing gives the readings {', '.join(map(repr, missing))}.\n"
            f"A servo gives only NAME.pos and NAME.vel, in radians. {given}"
            'Add a class that reads the others, in a table such as [sources.imu] with class = "imu.py:Imu".'
        )
    if differences := range_differences(bus, interface):
        raise InputError(
            f"{robot.path} does not fit the policy: {'; '.join(differences)}.\n"
            "Check each one's zero, sign, range and safe, or do it again with: hdedge calibrate --joint NAME"
        )
    pairs = zip(interface.actions, bus.servos, strict=True)
    actions = tuple(replace(action, safe=_safe_action(action, servo)) for action, servo in pairs)
    return Interface(interface.sensors, actions, period_us)

"""What `doctor` says of a servo bus. It only reads, and needs no robot file."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...runtime.files import StrPath
from ...runtime.policy import Policy
from ..buses.bus import Servo, ServoBus
from ..buses.channels import rate_remedy
from ..buses.fit import servo_problem
from ..buses.health import remedy, trouble
from ..buses.robot_file import DEFAULT_ROBOT_FILE, Motor, RobotFile, read_robot_file
from ..buses.servo_line import DEFAULT_BAUD, PROTOCOLS, ServoLine
from ..buses.servo_protocol import COUNTS_PER_TURN
from ..buses.servo_setup import find_servos
from ..guard.device import DEFAULT_HZ
from ..port_names import parse_port
from .checks import Check
from .guard_checks import check_guarded
from .link_checks import inference_us

_TURNS = 60
_LONGEST_S = 3.0
_USUAL_SHARE = 0.9  # of the turns; the longest come from this computer's other work
_MOST_MISSED = 0.25  # of the turns
_STALL_S = 0.2


def _check_servo(servo: Servo, model: str, has_torque: bool, is_named: bool) -> Check:
    title = f"'{servo.name}', id {servo.id}" if is_named else f"id {servo.id}"
    if math.isnan(servo.voltage):
        return Check("servo", False, f"{title}, {model}, answers no sync read. Update its firmware")
    torque = "on" if has_torque else "off"
    detail = f"{title}, {model}: {servo.voltage:.1f} V, {servo.temperature} °C, count {servo.count}, torque {torque}"
    if problem := trouble(servo):
        return Check("servo", False, f"{detail}. It {problem}. {remedy(servo)}")
    return Check("servo", True, detail)


def _time_reads(bus: ServoBus) -> tuple[list[float], int]:
    """How long each complete turn took, and the number of the others."""
    times = []
    missed = 0
    end = time.perf_counter() + _LONGEST_S
    while len(times) + missed < _TURNS and (began := time.perf_counter()) < end:
        if bus.read():
            times.append(time.perf_counter() - began)
        else:
            missed += 1
    return times, missed


def _check_replies(turns: int, missed: int) -> Check:
    if not missed:
        return Check("replies", True, f"all were sound in {turns} turns")
    detail = f"some were missing or damaged in {missed} of {turns} turns. Check the cables and the power supply"
    return Check("replies", False, detail, optional=missed <= _MOST_MISSED * turns)


def _check_rate(bus: ServoBus, times: list[float], period_s: float, policy: Policy | None) -> Check:
    parts_s = {"read": float(np.quantile(times, _USUAL_SHARE)), "write": bus.write_s}
    if policy:
        parts_s["inference"] = inference_us(policy) / 1e6
    tick_s = sum(parts_s.values())
    spent = " + ".join(f"{name} {seconds * 1e3:.1f} ms" for name, seconds in parts_s.items())
    if tick_s < period_s:
        return Check("rate", True, f"the bus can keep {1 / period_s:g} Hz, and up to about {1 / tick_s:.0f}: {spent}")
    detail = f"the bus cannot keep {1 / period_s:g} Hz, only about {1 / tick_s:.0f}: {spent}. {rate_remedy(bus)}"
    return Check("rate", False, detail)


def _check_servos(line: ServoLine, baud: int | None, robot: RobotFile | None, policy: Policy | None) -> Iterator[Check]:
    models = find_servos(line, baud)
    yield Check("bus", True, f"{line.port} has {len(models)} {line.protocol.name} servos at {line.baud:,} baud")
    in_file = {motor.id: motor for motor in robot.motors} if robot else {}
    motors = []
    for servo_id, model in models.items():
        if problem := servo_problem(line, servo_id, model):
            yield Check("servo", False, f"id {servo_id} {problem}", optional=bool(robot) and servo_id not in in_file)
        else:
            unnamed = Motor(str(servo_id), id=servo_id, zero=COUNTS_PER_TURN // 2, sign=1)
            motors.append(in_file.get(servo_id, unnamed))
    if not motors:
        return
    bus = ServoBus(line, motors)
    bus.stall_s = _STALL_S
    times, missed = _time_reads(bus)
    torques = bus.read_register("torque")
    for servo in bus.servos:
        model = line.protocol.models[models[servo.id]]
        check = _check_servo(servo, model, bool(torques.get(servo.id)), is_named=servo.id in in_file)
        yield replace(check, optional=bool(robot) and servo.id not in in_file)
    yield _check_replies(len(times) + missed, missed)
    if times:
        hz = policy.interface.hz if policy else robot.hz if robot else None
        yield _check_rate(bus, times, 1 / (hz or DEFAULT_HZ), policy)


def check_bus(port: str, policy: Policy | None, *, baud: int | None, robot: StrPath | None) -> Iterator[Check]:
    """With a robot file, it then opens the bus as `run` would."""
    kind, address = parse_port(port)
    has_file = robot is not None or Path(DEFAULT_ROBOT_FILE).exists()
    robot_file = read_robot_file(robot or DEFAULT_ROBOT_FILE) if has_file else None
    with closing(ServoLine(PROTOCOLS[kind], address, baud or DEFAULT_BAUD)) as line:
        yield from _check_servos(line, baud, robot_file, policy)
    if robot_file:
        checks = check_guarded(port, policy, baud=baud, robot=robot)
        # With no source to wait for, the rate's check has said all that the budget's would.
        yield from (check for check in checks if robot_file.sources or check.name != "budget")
    else:
        advice = f"there is no {DEFAULT_ROBOT_FILE} here. Name one with --robot, or make it with: hdedge calibrate"
        yield Check("robot file", False, advice, optional=policy is None)

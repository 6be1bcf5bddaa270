"""A simulated robot with no board: bus servos on a pseudo-terminal, with a simulation as their joints."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.errors import InputError, suggest
from ..runtime.files import StrPath
from ..runtime.interface.channels import Interface
from ..sim.envs.spec import EnvSpec, with_set_points
from ..sim.envs.task import Task
from ..sim.evaluation.robot import with_every_sample
from ..sim.seeds import DEFAULT_EVAL_SEED, eval_seeds
from .buses.fit import motors_for, require_bus_kind, require_servo_actions
from .buses.robot_file import DEFAULT_ROBOT_FILE, Motor, RobotFile, read_robot_file
from .buses.servo_line import DEFAULT_BAUD
from .buses.servo_protocol import COUNTS_PER_TURN
from .sim_robot import RobotReport
from .virtual.faults import Faults
from .virtual.servo_body import ServoBody
from .virtual.servo_bus import VirtualServoBus
from .virtual.servo_chips import VirtualServo
from .virtual.servo_sensors import sensor_file
from .virtual.terminal import clear_stale_link, linked, pseudo_terminal

_FAULT_KINDS = ("silent", "heat", "overload", "current", "voltage", "encoder")
_TOO_HOT = 85  # °C
_LATE_PERIODS = 1.1  # so a late reply comes among those of the next turn


class _PlannedFault(NamedTuple):
    motor: Motor
    kind: str
    after_s: float | None  # from when the torque first comes on. None: from the start

    def strike(self, servo: VirtualServo) -> None:
        if self.kind == "silent":
            servo.is_silent = True
            return
        servo.faults.add(self.kind)
        if self.kind == "heat":
            servo.temperature = _TOO_HOT


def _plan_fault(text: str, motors: Sequence[Motor]) -> _PlannedFault:
    parts = re.fullmatch(r"(.+)=(\w+)(?:@(\d+\.?\d*|\.\d+)s?)?", text.strip())
    if not parts:
        raise InputError(f"A servo's fault is MOTOR=KIND or MOTOR=KIND@SECONDS, such as elbow=heat@2, not {text!r}.")
    name, kind, seconds = parts.groups()
    by_name = {motor.name: motor for motor in motors}
    if name not in by_name:
        raise InputError(f"There is no motor {name!r} to give a fault. {suggest(name, by_name)}")
    if kind not in _FAULT_KINDS:
        raise InputError(f"A servo has no fault {kind!r}. {suggest(kind, _FAULT_KINDS)}")
    return _PlannedFault(by_name[name], kind, None if seconds is None else float(seconds))


def _robot_file(path: StrPath | None) -> RobotFile | None:
    if path is None and not Path(DEFAULT_ROBOT_FILE).exists():
        return None
    return read_robot_file(path or DEFAULT_ROBOT_FILE)


def _motors(kind: str, robot: RobotFile | None, interface: Interface, env: str) -> Sequence[Motor]:
    if robot:
        require_bus_kind(robot, kind)
        return motors_for(robot, interface, env)
    require_servo_actions(interface, env)
    names = interface.names[1]
    return [Motor(name, id=number, zero=COUNTS_PER_TURN // 2, sign=1) for number, name in enumerate(names, start=1)]


def serve_bus(
    kind: str,
    link: StrPath,
    env: str,
    *,
    should_stop: Callable[[], bool],
    robot: StrPath | None = None,
    env_args: Mapping[str, Any] | None = None,
    set_points: Mapping[str, float] | None = None,
    faults: Faults | None = None,
    echo: bool = False,
    servo_faults: Sequence[str] = (),
    seed: int = DEFAULT_EVAL_SEED,
    on_event: Callable[[str], None] = lambda text: None,
) -> RobotReport:
    """Be "feetech" or "dynamixel" servos on a serial port that is linked at `link`, until `should_stop`.

    `robot` is the robot.toml that gives their ids, zeros and signs. `servo_faults` are such as "elbow=heat@2".
    The returns are for these `set_points`. SimulatedSensors(link) gives the readings that no servo carries.
    """
    path = Path(link)
    clear_stale_link(path)
    robot_file = _robot_file(robot)
    faults = faults or Faults()
    stated_baud = faults.baud or (robot_file.baud if robot_file else None)
    with Task(EnvSpec.named_by_user(env, with_every_sample(with_set_points(env_args, set_points)))) as task:
        motors = _motors(kind, robot_file, task.interface, env)
        if not task.interface.period_us:
            raise InputError(f"{env} has no control period, and servos move in real time. Give it a `dt`.")
        planned = [_plan_fault(text, motors) for text in servo_faults]
        bus = VirtualServoBus(
            kind,
            [motor.id for motor in motors],
            replace(faults, baud=stated_baud or DEFAULT_BAUD),
            echo=echo,
            late_s=_LATE_PERIODS * task.interface.period_us / 1e6,
            seed=seed,
            keep_writes=False,
            checks_baud=stated_baud is not None,
        )
        with pseudo_terminal() as (descriptor, port), sensor_file(path) as sensors:
            body = ServoBody(task, motors, bus, eval_seeds(seed, 1).start, sensors.publish)

            def go_on() -> bool:
                body.keep_up()
                powered_s = time.monotonic() - body.first_powered_at
                for fault in [each for each in planned if each.after_s is None or each.after_s <= powered_s]:
                    planned.remove(fault)
                    fault.strike(bus.servos[fault.motor.id])
                    on_event(f"The servo '{fault.motor.name}' now has the fault: {fault.kind}.")
                return not should_stop()

            with linked(path, port):
                if robot_file is None:
                    ids = ", ".join(f"{motor.name} {motor.id}" for motor in motors)
                    on_event(f"With no robot file, each zero is {motors[0].zero}, each sign 1, and the ids: {ids}.")
                on_event(f"{env} is a robot on {kind}:{path}, in real time. Ctrl-C stops.")
                bus.serve(descriptor, go_on)
    stops = bus.watchdog_stops
    return RobotReport(
        steps=body.steps,
        watchdog_trips=stops,
        trips={"silence": stops} if stops else {},
        returns=body.returns,
        line=dict(bus.to_servos.counts + bus.to_host.counts),
    )

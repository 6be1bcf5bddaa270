"""A servo bus as a Device: its channels, the order of arming, its trips and its safe action."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ..buses.bus import Servo, ServoBus
from ..buses.channels import action_range, bus_interface, require_rate
from ..buses.fit import joint_columns, motors_for, open_bus
from ..buses.health import describe_faults, max_temperature, named
from ..buses.robot_file import RobotFile
from ..buses.servo_line import ADAPTER_S
from ..wire.protocol import LinkError, Trip
from .device import DEFAULT_HZ, DEFAULT_SLEW, SILENT_TURNS, DeviceFault, MotorLimits, silence_timeout_s
from .user_class import SourcedReadings

_RANGE_SLACK = 32  # counts, or 2.8°. A joint that rests on its stop is at the very end of its range
_HOT_TURNS = 3  # in a row, so that one false temperature does not drop an arm
_SHORTEST_WAIT_S = 0.002  # beyond the wire's own time
_WATCHDOG_DOUBT = 0.75  # of the watchdog's time: after a gap this long, it may have run out


@contextmanager
def _port_faults() -> Iterator[None]:
    try:
        yield
    except LinkError as error:
        raise _lost(error) from None


def _lost(error: LinkError) -> DeviceFault:
    return DeviceFault(Trip.NO_READING, f"its adapter failed. {str(error).removesuffix('.')}")


def _require_confirmed(unconfirmed: Sequence[Servo], what: str) -> None:
    if unconfirmed:
        raise DeviceFault(
            Trip.NO_READING, f"{named(unconfirmed)} did not confirm {what}. Check the cables with: hdedge doctor"
        )


class BusDevice:
    """The servos of `bus` are the actions of `interface`, in their order. `sourced` gives its other readings."""

    def __init__(self, bus: ServoBus, interface: Interface, sourced: SourcedReadings, timeout_ms: float | None) -> None:
        self.interface = interface
        self.timeout_ms = timeout_ms
        self._bus = bus
        self._sourced = sourced
        self._gears = [action.gear for action in interface.actions]
        self._positions: list[tuple[int, Servo]] = []  # with their columns in the readings
        self._velocities: list[tuple[int, Servo]] = []
        self.limits = []
        for action, servo in zip(interface.actions, bus.servos, strict=True):
            position, velocity = joint_columns(interface, action)
            if position is not None:
                self._positions.append((position, servo))
            if velocity is not None:
                self._velocities.append((velocity, servo))
            low, high = action_range(action, servo)
            slew = abs(action.gear) * (servo.motor.slew or DEFAULT_SLEW)
            travel = (low, high) if servo.motor.range else None
            self.limits.append(MotorLimits(max(low, action.low), min(high, action.high), slew, travel))
        sourced.choose(interface.observations)
        self._readings = [math.nan] * len(interface.observations)

        period_s = interface.period_us / 1e6
        timeout_s = silence_timeout_s(interface.period_us, timeout_ms)
        self._watchdog_s = timeout_s
        self._turn_s = bus.read_s + min(max(period_s - bus.read_s, _SHORTEST_WAIT_S), ADAPTER_S)
        bus.stall_s = timeout_s / SILENT_TURNS
        self._has_watchdog = "watchdog" in bus.protocol.registers
        self._max_temperatures = [max_temperature(servo) for servo in bus.servos]
        self._hot_turns = 0
        self._heard_at = 0.0  # when every servo last answered
        self._is_driven = False
        self._has_started = False
        self._cut: set[Servo] = set()  # their torque was cut for a fault
        self._may_take_safe_goal = True  # at first too, to clear up after a guard that died

    def read(self) -> list[float] | None:
        bus = self._bus
        asked_at = time.monotonic()
        try:
            is_fresh = bus.read(self._turn_s)
            self._check_health()
            if not is_fresh:
                self._check_silence()
            elif self._is_driven and self._has_watchdog:
                self._check_watchdog(asked_at)
        except LinkError as error:
            raise _lost(error) from None
        readings = self._readings
        if not (self._sourced.fill(readings) and is_fresh):
            return None
        for column, servo in self._positions:
            readings[column] = servo.position
        for column, servo in self._velocities:
            readings[column] = servo.velocity
        return readings

    def _check_silence(self) -> None:
        servos = self._bus.servos
        silent = [servo for servo in servos if servo.is_silent and servo.missed >= SILENT_TURNS]
        if not silent:
            return
        if len(servos) > 1 and all(servo.missed >= SILENT_TURNS for servo in servos):
            raise DeviceFault(
                Trip.NO_READING,
                f"no servo answered for {SILENT_TURNS} turns, from {named(servos[:1])} on. Check their power and the "
                "adapter's cable",
            )
        raise DeviceFault(
            Trip.NO_READING, f"{named(silent)} did not answer for {SILENT_TURNS} turns. Check the cables and the power"
        )

    def _too_hot(self) -> list[Servo]:
        pairs = zip(self._bus.servos, self._max_temperatures, strict=True)
        return [servo for servo, highest in pairs if servo.temperature > highest]

    def _check_health(self) -> None:
        faulty = [servo for servo in self._bus.servos if servo.faults]
        hot = self._too_hot()
        if not hot:
            self._hot_turns = 0
        elif any(servo.missed == 0 for servo in hot):
            self._hot_turns += 1
        if self._hot_turns < _HOT_TURNS:
            hot = []
        if faulty or hot:
            raise self._health_fault(faulty, hot)

    def _health_fault(self, faulty: list[Servo], hot: list[Servo]) -> DeviceFault:
        """It cuts the torque itself, since a servo that holds can also overheat while the robot is not armed."""
        troubled = [servo for servo in self._bus.servos if servo in faulty or servo in hot]
        text = describe_faults(troubled)
        to_cut = [servo for servo in troubled if servo in hot or servo.faults != ("voltage",)]
        if self._has_started and (uncut := [servo for servo in to_cut if servo not in self._cut]):
            self._cut.update(uncut)
            if unconfirmed := self._bus.set_torque(False, uncut):
                text += f". Cut the power, as {named(unconfirmed)} may still have torque"
            else:
                text += f". The torque of {named(uncut)} is now off"
        is_heat = any(servo in hot or "heat" in servo.faults for servo in troubled)
        return DeviceFault(Trip.SERVO_HOT if is_heat else Trip.SERVO_FAULT, text)

    def _check_watchdog(self, asked_at: float) -> None:
        """A Dynamixel whose watchdog has run out refuses goals, and a sync write does not tell of that."""
        gap_s = time.monotonic() - self._heard_at
        self._heard_at = asked_at
        if gap_s < _WATCHDOG_DOUBT * self._watchdog_s:
            return
        found = self._bus.read_register("watchdog")
        if stopped := [servo for servo in self._bus.servos if found.get(servo.id, 0) < 0]:
            raise DeviceFault(
                Trip.SILENCE,
                f"the bus watchdog stopped {named(stopped)}, as nothing was sent for {self._watchdog_s * 1e3:g} ms. "
                "Stop other programs, or raise timeout_ms in the robot file",
            )

    def places(self) -> list[float | None]:
        """Arming asks for these, so it is here that a servo which must not be started is refused."""
        if hot := self._too_hot():
            raise self._health_fault([], hot)
        for servo in self._bus.servos:
            low, high = servo.range
            if not low - _RANGE_SLACK <= servo.count <= high + _RANGE_SLACK:
                raise DeviceFault(
                    Trip.SERVO_OUT_OF_BOUNDS,
                    f"{named([servo])} is at the count {servo.count}, outside its range of {low} to {high}, so it was "
                    "not started. Move it inside by hand, and arm again. If it is there already, calibrate again",
                )
        return [gear * servo.position for gear, servo in zip(self._gears, self._bus.servos, strict=True)]

    def start(self, actions: list[float]) -> None:
        bus = self._bus
        self._may_take_safe_goal = False  # until all have started: a goal would turn a Feetech on
        self._has_started = True
        self._cut.clear()
        with _port_faults():
            had_torque = bus.read_register("torque")
            try:
                _require_confirmed(bus.set_watchdog(0), "that its watchdog is clear")
                _require_confirmed(bus.confirm_goals(self._angles(actions)), "its pose as its goal")
                _require_confirmed(bus.set_watchdog(self._watchdog_s), "its watchdog")
                self._heard_at = time.monotonic()
                _require_confirmed(bus.set_torque(True), "its torque")
            except DeviceFault:
                bus.set_torque(False, [servo for servo in bus.servos if had_torque.get(servo.id) == 0])
                raise
        self._may_take_safe_goal = True
        self._is_driven = True

    def _angles(self, actions: Sequence[float]) -> list[float | None]:
        return [action / gear for action, gear in zip(actions, self._gears, strict=True)]

    def write(self, actions: list[float]) -> None:
        if not self._is_driven:
            raise DeviceFault(Trip.SERVO_FAULT, "a goal came while it was not armed. Arm it first")
        try:
            self._bus.write_goals(self._angles(actions))
        except LinkError as error:
            raise _lost(error) from None

    def make_safe(self, applied: list[float]) -> None:
        """A servo that holds keeps its last goal. Everything is sent before anything is waited for."""
        bus = self._bus
        self._is_driven = False
        pairs = list(zip(self.interface.actions, bus.servos, strict=True))
        limp = [servo for action, servo in pairs if action.safe == "off"]
        goals: list[float | None] = [None] * len(pairs)
        if self._may_take_safe_goal:
            for index, (action, servo) in enumerate(pairs):
                if isinstance(action.safe, float) and servo not in self._cut:
                    goals[index] = action.safe / action.gear
        self._may_take_safe_goal = False
        with _port_faults():
            bus.line.sync_write("torque", {servo.id: 0 for servo in limp})
            if self._has_watchdog:  # it would stop a servo on its way, and refuse the next program's goals
                bus.line.sync_write("watchdog", {servo.id: 0 for servo in bus.servos})
            bus.write_goals(goals)
            unconfirmed = bus.set_torque(False, limp) + bus.confirm_goals(goals)
        _require_confirmed(unconfirmed, "its safe action")

    def close(self) -> None:
        try:
            self._sourced.close()
        finally:
            self._bus.close()


def open_bus_device(
    kind: str,
    address: str,
    robot: RobotFile,
    expected: Interface | None,
    sourced: SourcedReadings,
    *,
    baud: int | None = None,
    hz: float | None = None,
) -> BusDevice:
    """With the channels of `expected`, or else with those of the file. Nothing is written to any servo."""
    if expected and robot.hz and round(1e6 / robot.hz) != expected.period_us:
        raise InputError(
            f"{robot.path} does not fit the policy: its hz is {robot.hz:g}, and the policy's is {expected.hz:g}. "
            "Take hz out of the file, or train at that rate."
        )
    period_us = expected.period_us if expected else round(1e6 / (hz or robot.hz or DEFAULT_HZ))
    motors = motors_for(robot, expected) if expected else robot.motors
    with ExitStack() as on_failure:
        bus = on_failure.enter_context(open_bus(kind, address, robot, motors, baud))
        require_rate(bus, period_us)
        interface = bus_interface(bus, robot, expected, list(sourced.offered), period_us)
        device = BusDevice(bus, interface, sourced, robot.timeout_ms)
        on_failure.pop_all()
    return device

"""A robot's servos as joints: one sync read and one sync write for each tick, in the model's radians."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

from ..wire.protocol import line_us
from .dynamixel import ALERT_BIT, MAX_WATCHDOG_UNITS, VELOCITY_UNIT, WATCHDOG_UNIT_S
from .feetech import COARSE_VELOCITY_UNIT, FEETECH, FINE_VELOCITY_BIT
from .robot_file import RADIANS_PER_COUNT, Motor
from .servo_line import ADAPTER_S, ServoLine
from .servo_protocol import COUNTS_PER_TURN, RETURN_DELAY_UNIT_S

_ATTEMPTS = 4  # at a write that is read back


class Servo:
    """One servo: its settings, and its latest sound reading. That is fresh if `missed` is 0."""

    def __init__(self, motor: Motor, line: ServoLine) -> None:
        self.motor = motor
        self.name = motor.name
        self.id = motor.id
        self.limits = own_limits(line, motor.id)  # the lowest and the highest count that it takes as a goal
        lowest, highest = motor.range or self.limits
        self.range = (max(self.limits[0], lowest), min(self.limits[1], highest))  # and that its joint may have
        self.low, self.high = sorted(map(motor.angle, self.range))
        self.return_delay_s = 0.0  # Feetech's table says that its register for this is not used
        if line.protocol is not FEETECH:
            self.return_delay_s = line.read(motor.id, "return_delay") * RETURN_DELAY_UNIT_S
        self.count = 0
        self.position = math.nan  # rad
        self.velocity = math.nan  # rad/s
        self.voltage = math.nan  # V
        self.temperature = 0  # °C
        self.faults: tuple[str, ...] = ()  # of: voltage, encoder, heat, current, overload, alert
        self.missed = 1  # turns since that reading
        self.is_silent = False  # since that reading, it has missed a turn that no other servo kept from it
        self._position_unit = motor.sign * RADIANS_PER_COUNT
        self._velocity_unit = self._position_unit * _velocity_unit(motor, line)

    def take(self, count: int, velocity: int, decivolts: int, temperature: int) -> None:
        self.count = count
        self.position = (count - self.motor.zero) * self._position_unit
        self.velocity = velocity * self._velocity_unit
        self.voltage = decivolts / 10
        self.temperature = temperature
        self.missed = 0
        self.is_silent = False


def own_limits(line: ServoLine, servo_id: int) -> tuple[int, int]:
    """The lowest and the highest goal that a servo takes, within one turn."""
    low = line.read(servo_id, "min_position")
    high = line.read(servo_id, "max_position")
    if low == high == 0:  # a Feetech's way to have none
        return 0, COUNTS_PER_TURN - 1
    return low, min(high, COUNTS_PER_TURN - 1)


def _velocity_unit(motor: Motor, line: ServoLine) -> float:
    """In counts a second."""
    if line.protocol is not FEETECH:
        return VELOCITY_UNIT
    return 1 if line.read(motor.id, "phase") & FINE_VELOCITY_BIT else COARSE_VELOCITY_UNIT


def _first_last(ids: list[int]) -> list[int]:
    """The order in which to ask again, in case the others were waiting for the first one's reply."""
    return ids[1:] + ids[:1]


class ServoBus:
    """The servos of these motors, in their order. It writes nothing until it is told to, and owns the line."""

    def __init__(self, line: ServoLine, motors: Sequence[Motor]) -> None:
        self.line = line
        self.protocol = line.protocol
        self.servos = [Servo(motor, line) for motor in motors]
        self.stall_s = 0.0  # see ServoLine.exchange
        self._spans = list(self.protocol.state_spans)  # the next one first
        self._ask_in_order(self.servos)
        longest = max(self._spans, key=lambda span: span.size)
        self.read_s = line.exchange_s(self._requests[longest], len(motors), longest.size)  # at most, for one `read`
        goals = self.protocol.sync_write(self.protocol.registers["goal"], dict.fromkeys(self._asked, 0))
        replies = len(motors) * (longest.size + self.protocol.reply_overhead)
        # How long the wire is busy with one `write_goals`, and with that and a `read`.
        self.write_s = line_us(len(goals), line.baud) / 1e6
        delays_s = sum(servo.return_delay_s for servo in self.servos)
        self.tick_s = self.write_s + line_us(len(self._requests[longest]) + replies, line.baud) / 1e6 + delays_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.line.close()

    def _ask_in_order(self, servos: Iterable[Servo]) -> None:
        self._asked = {servo.id: servo for servo in servos}
        self._requests = {span: self.protocol.sync_read(self._asked, *span) for span in self._spans}

    def read(self, timeout_s: float | None = None) -> bool:
        """One sync read, which updates `servos`. Returns whether every reading is fresh."""
        protocol = self.protocol
        span = self._spans.pop(0)
        if timeout_s is None:
            timeout_s = self.read_s + ADAPTER_S
        self._spans.append(span)  # while replies to it may still come, it waits for as long as it can
        answers = self.line.exchange(self._requests[span], self._asked, span.size, timeout_s, self.stall_s)
        errors = {}
        for servo_id, (error, content) in answers.items():
            servo = self._asked[servo_id]
            servo.take(*protocol.decode_state(content))
            if error:
                errors[servo_id] = error
            else:
                servo.faults = ()
        if errors:
            self._find_faults(errors)
        if len(answers) == len(self.servos):
            self._spans.insert(1, self._spans.pop())
            return True
        self._count_misses([servo for servo in self._asked.values() if servo.id not in answers])
        return False

    def _find_faults(self, errors: dict[int, int]) -> None:
        """A Feetech's error byte has its faults. A Dynamixel's says only that there are some, which are then read."""
        if self.protocol is FEETECH:
            for servo_id, bits in errors.items():
                self._asked[servo_id].faults = self.protocol.faults(bits)
            return
        alerted = [servo_id for servo_id, error in errors.items() if error & ALERT_BIT]
        found = self.read_register("faults", alerted)
        for servo_id in alerted:
            self._asked[servo_id].faults = self.protocol.faults(found.get(servo_id, 0)) or ("alert",)

    def read_register(self, name: str, ids: Iterable[int] | None = None) -> dict[int, int]:
        """Its value by id, in these servos or in all. One that never answers is left out."""
        pending = list(self._asked if ids is None else ids)
        found = {}
        for _ in range(_ATTEMPTS):
            if not pending:
                break
            found |= self.line.sync_read(name, pending, self.stall_s)
            pending = _first_last([servo_id for servo_id in pending if servo_id not in found])
        return found

    def _count_misses(self, missing: list[Servo]) -> None:
        for servo in missing:
            servo.missed += 1
        if not self.protocol.answers_in_chain:
            for servo in missing:
                servo.is_silent = True
            return
        # Those after the first may only have been waiting for it, so it is asked last from now on.
        first = missing[0]
        first.is_silent = True
        self._ask_in_order([*(servo for servo in self._asked.values() if servo is not first), first])

    def write_goals(self, positions: Sequence[float | None]) -> None:
        """One sync write, held to each servo's limits. None gives a servo no goal, which would turn a Feetech on."""
        self.line.sync_write("goal", self._goals(positions))

    def confirm_goals(self, positions: Sequence[float | None]) -> list[Servo]:
        """Write goals and read them back, as before the torque comes on. Returns the servos that did not confirm."""
        return self._write_surely("goal", self._goals(positions))

    def _goals(self, positions: Sequence[float | None]) -> dict[int, int]:
        goals = {}
        for servo, position in zip(self.servos, positions, strict=True):
            if position is not None:
                low, high = servo.limits
                goals[servo.id] = min(max(servo.motor.count(position), low), high)
        return goals

    def set_torque(self, on: bool, servos: Sequence[Servo] | None = None) -> list[Servo]:
        """Turn the torque of these servos, or of all, on or off at once. Returns those that did not confirm it."""
        chosen = self.servos if servos is None else servos
        return self._write_surely("torque", {servo.id: int(on) for servo in chosen})

    def set_watchdog(self, seconds: float) -> list[Servo]:
        """Set a Dynamixel's bus watchdog. Only 0 clears one that ran out. Returns those that did not confirm it."""
        if "watchdog" not in self.protocol.registers:
            return []
        units = min(math.ceil(round(seconds / WATCHDOG_UNIT_S, 6)), MAX_WATCHDOG_UNITS)
        return self._write_surely("watchdog", dict.fromkeys(self._asked, units))

    def _write_surely(self, name: str, values: dict[int, int]) -> list[Servo]:
        """Write a register by id, and again where it does not read back. Returns the servos in which it never did."""
        for _ in range(_ATTEMPTS):
            if not values:
                break
            self.line.sync_write(name, values)
            found = self.line.sync_read(name, list(values), self.stall_s)
            pending = [servo_id for servo_id, value in values.items() if found.get(servo_id) != value]
            values = {servo_id: values[servo_id] for servo_id in _first_last(pending)}
        return [servo for servo in self.servos if servo.id in values]

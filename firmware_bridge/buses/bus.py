"""A robot's servos as joints: one sync read and one sync write for each tick, in the model's radians."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

from .dynamixel import ALERT_BIT, MAX_WATCHDOG_UNITS, VELOCITY_UNIT, WATCHDOG_UNIT_S
from .feetech import COARSE_VELOCITY_UNIT, FEETECH, FINE_VELOCITY_BIT
from .robot_file import RADIANS_PER_COUNT, Motor
from .servo_line import ADAPTER_S, ServoLine
from .servo_protocol import COUNTS_PER_TURN

_ATTEMPTS = 4  # at a write that is read back


class Servo:
    """One servo: its settings, and its latest sound reading. That is fresh if `missed` is 0."""

    def __init__(self, motor: Motor, line: ServoLine) -> None:
        self.motor = motor
        self.name = motor.name
        self.id = motor.id
        self.limits = _limits(motor, line)  # the lowest and the highest count
        self.low, self.high = sorted(map(motor.angle, self.limits))
        self.count = 0
        self.position = math.nan  # rad
        self.velocity = math.nan  # rad/s
        self.voltage = math.nan  # V
        self.temperature = 0  # °C
        self.faults: tuple[str, ...] = ()  # of: voltage, encoder, heat, current, overload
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


def _limits(motor: Motor, line: ServoLine) -> tuple[int, int]:
    low, high = own_limits(line, motor.id)
    if motor.range is None:
        return low, high
    return max(low, motor.range[0]), min(high, motor.range[1])


def _velocity_unit(motor: Motor, line: ServoLine) -> float:
    """In counts a second."""
    if line.protocol is not FEETECH:
        return VELOCITY_UNIT
    return 1 if line.read(motor.id, "phase") & FINE_VELOCITY_BIT else COARSE_VELOCITY_UNIT


class ServoBus:
    """The servos of these motors, in their order. It writes nothing until it is told to, and owns the line."""

    def __init__(self, line: ServoLine, motors: Sequence[Motor]) -> None:
        self.line = line
        self.protocol = line.protocol
        self.servos = [Servo(motor, line) for motor in motors]
        self._turn = 0
        self._ask_in_order(self.servos)
        longest = max(span.size for span in self.protocol.state_spans)
        self.read_s = line.exchange_s(self._requests[0], len(motors), longest)  # the wire's time for one `read`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.line.close()

    def _ask_in_order(self, servos: Iterable[Servo]) -> None:
        self._asked = {servo.id: servo for servo in servos}
        self._requests = [self.protocol.sync_read(self._asked, *span) for span in self.protocol.state_spans]

    def read(self, timeout_s: float | None = None) -> bool:
        """One sync read, which updates `servos`. Returns whether every reading is fresh."""
        protocol = self.protocol
        self._turn = (self._turn + 1) % len(self._requests)
        size = protocol.state_spans[self._turn].size
        if timeout_s is None:
            timeout_s = self.read_s + ADAPTER_S
        answers = self.line.exchange(self._requests[self._turn], self._asked, size, timeout_s)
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
            return True
        self._count_misses([servo for servo in self._asked.values() if servo.id not in answers])
        return False

    def _find_faults(self, errors: dict[int, int]) -> None:
        """A Feetech's error byte has its faults. A Dynamixel's says only that there are some, which are then read."""
        if self.protocol is not FEETECH:
            alerted = [servo_id for servo_id, error in errors.items() if error & ALERT_BIT]
            errors = self.line.sync_read("faults", alerted) if alerted else {}
        for servo_id, bits in errors.items():
            self._asked[servo_id].faults = self.protocol.faults(bits)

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
        """Clear a Dynamixel's bus watchdog, and set it unless `seconds` is 0. Returns those that did not confirm it."""
        if "watchdog" not in self.protocol.registers:
            return []
        unconfirmed = self._write_surely("watchdog", dict.fromkeys(self._asked, 0))
        if unconfirmed or not seconds:
            return unconfirmed
        units = min(math.ceil(round(seconds / WATCHDOG_UNIT_S, 6)), MAX_WATCHDOG_UNITS)
        return self._write_surely("watchdog", dict.fromkeys(self._asked, units))

    def _write_surely(self, name: str, values: dict[int, int]) -> list[Servo]:
        """Write a register by id, and again where it does not read back. Returns the servos in which it never did."""
        for _ in range(_ATTEMPTS):
            if not values:
                break
            self.line.sync_write(name, values)
            found = self.line.sync_read(name, list(values))
            pending = [servo_id for servo_id, value in values.items() if found.get(servo_id) != value]
            # The first goes last, in case the others were waiting for its reply.
            values = {servo_id: values[servo_id] for servo_id in pending[1:] + pending[:1]}
        return [servo for servo in self.servos if servo.id in values]

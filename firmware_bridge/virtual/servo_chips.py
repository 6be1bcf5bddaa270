"""Simulated servos, as the bus sees them: a table of registers, and the rules of each maker's firmware."""

import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from ..buses import dynamixel, feetech
from ..buses.servo_protocol import COUNTS_PER_TURN, PING, READ, RETURN_DELAY_UNIT_S, WRITE, ServoProtocol

_CENTRE = COUNTS_PER_TURN // 2
_TABLE_BYTES = 256
_RECENTRE = 128  # in a Feetech's torque register
_REBOOT = 0x08
_TORQUE_ON_BY_GOAL = 0x08  # of a Dynamixel's drive mode

# Why a Dynamixel refuses a request.
_UNKNOWN_INSTRUCTION = 2
_OUT_OF_RANGE = 4
_WRONG_LENGTH = 5
_BEYOND_LIMIT = 6
_NO_ACCESS = 7


class ServoRequest(NamedTuple):
    """A sound frame from the host."""

    id: int
    instruction: int
    parameters: bytes
    frame: bytes


class RegisterWrite(NamedTuple):
    """A write that reached a servo, whether or not the servo then took it."""

    time: float  # by time.monotonic
    register: str
    value: int


class VirtualServo(ABC):
    """One servo. Its owner sets `count` and `velocity`, and any of the signs of trouble."""

    protocol: ServoProtocol
    header: bytes
    factory_settings: tuple[tuple[str, int], ...]

    def __init__(self, servo_id: int, count: int = _CENTRE) -> None:
        self.count = count  # of the shaft. The position register has this with the homing offset
        self.velocity = 0.0  # counts a second
        self.voltage = 7.4
        self.temperature = 30
        self.faults: set[str] = set()  # as the protocol names them
        self.is_silent = False  # it neither hears nor answers
        self.writes: list[RegisterWrite] | None = None  # kept if this is a list
        self.goal_written_at = 0.0  # by time.monotonic
        self._table = bytearray(_TABLE_BYTES)
        for name, value in self.factory_settings:
            self[name] = value
        self["id"] = servo_id
        self["goal"] = count

    def __getitem__(self, name: str) -> int:
        register = self.protocol.registers[name]
        return register.decode(self._table[register.address : register.address + register.size])

    def __setitem__(self, name: str, value: int) -> None:
        register = self.protocol.registers[name]
        self._table[register.address : register.address + register.size] = register.encode(value)

    @property
    def torque(self) -> bool:
        return self["torque"] == 1

    @property
    def goal(self) -> int:
        return self["goal"]

    @property
    def position(self) -> int:
        return (self.count + self.offset) % COUNTS_PER_TURN

    @property
    def target(self) -> int:
        """The count to which the shaft is driven while the torque is on."""
        low, high = self["min_position"], self["max_position"]
        goal = min(max(self.goal, low), high) if high else self.goal
        return self.count + goal - self.position

    @property
    def fault_bits(self) -> int:
        return sum(bit for bit, name in self.protocol.fault_bits.items() if name in self.faults)

    @property
    def return_delay_s(self) -> float:
        return self["return_delay"] * RETURN_DELAY_UNIT_S

    @property
    @abstractmethod
    def offset(self) -> int:
        """What the homing offset adds to the shaft's count."""

    @staticmethod
    @abstractmethod
    def parse(data: bytes) -> tuple[ServoRequest | None, int] | None:
        """For bytes that start with the header: the request, or None if it is damaged, and the frame's length.

        Returns None if the frame is not all there.
        """

    @abstractmethod
    def reply(self, data: bytes = b"", refusal: int = 0) -> bytes: ...

    @abstractmethod
    def store(self, address: int, data: bytes) -> int:
        """Take a write. Returns 0, or the number of a refusal."""

    @abstractmethod
    def pass_time(self, quiet_s: float) -> bool:
        """Do what the firmware does by itself, after `quiet_s` with no request. Returns whether a watchdog ran out."""

    @abstractmethod
    def _velocity_unit(self) -> float: ...

    def read(self, address: int, size: int) -> bytes:
        """The reply to a read."""
        if address + size > _TABLE_BYTES or size > _TABLE_BYTES - self.protocol.reply_overhead:
            return self.reply(refusal=_NO_ACCESS)
        self["position"] = self.position
        self["velocity"] = min(max(round(self.velocity / self._velocity_unit()), -0x7FFF), 0x7FFF)
        self["voltage"] = round(10 * self.voltage)
        self["temperature"] = self.temperature
        self["faults"] = self.fault_bits
        return self.reply(bytes(self._table[address : address + size]))

    def answer(self, instruction: int, parameters: bytes) -> bytes:
        """Carry out a request to this servo alone, and return the reply."""
        span_format = self.protocol.span_format
        address_size = span_format.size // 2
        if instruction == PING:
            return self.reply()
        if instruction == READ and len(parameters) == span_format.size:
            return self.read(*span_format.unpack(parameters))
        if instruction == WRITE and len(parameters) > address_size:
            address = int.from_bytes(parameters[:address_size], "little")
            return self.reply(refusal=self.store(address, parameters[address_size:]))
        return self.reply(refusal=_UNKNOWN_INSTRUCTION)

    def _note_write(self, address: int, data: bytes) -> dict[str, int]:
        """The known registers that a write covers, with their new values."""
        values = {
            name: register.decode(data[register.address - address :][: register.size])
            for name, register in self.protocol.registers.items()
            if address <= register.address <= address + len(data) - register.size
        }
        if "goal" in values:
            self.goal_written_at = time.monotonic()
        if self.writes is not None:
            self.writes += [RegisterWrite(time.monotonic(), name, value) for name, value in values.items()]
        return values


class VirtualFeetech(VirtualServo):
    """An STS3215. `saved` is its EEPROM: the registers as they would be after a loss of power."""

    protocol = feetech.FEETECH
    header = feetech.HEADER
    factory_settings = (("model", 777), ("max_position", 4095), ("max_temperature", 70), ("phase", 12), ("lock", 1))

    def __init__(self, servo_id: int, count: int = _CENTRE) -> None:
        super().__init__(servo_id, count)
        self.saved = self._table[: self.protocol.registers["torque"].address]

    @property
    def offset(self) -> int:
        return -self["homing_offset"]

    def _velocity_unit(self) -> float:
        return 1 if self["phase"] & feetech.FINE_VELOCITY_BIT else feetech.COARSE_VELOCITY_UNIT

    @staticmethod
    def parse(data: bytes) -> tuple[ServoRequest | None, int] | None:
        if len(data) < 4:
            return None
        if data[2] == 0xFF or data[3] < 2:
            return None, 1
        length = 4 + data[3]
        if len(data) < length:
            return None
        if feetech.checksum(data[2 : length - 1]) != data[length - 1]:
            return None, 1
        return ServoRequest(data[2], data[4], data[5 : length - 1], data[:length]), length

    def reply(self, data: bytes = b"", refusal: int = 0) -> bytes:
        return b"" if refusal else self.protocol.frame(self["id"], self.fault_bits, data)

    def store(self, address: int, data: bytes) -> int:
        values = self._note_write(address, data)
        registers = self.protocol.registers
        if address < registers["id"].address or address + len(data) > registers["position"].address:
            return 0  # it is read-only
        had_torque = self["torque"]
        self._table[address : address + len(data)] = data
        if not self["lock"]:
            self.saved[address : address + len(data)] = data[: max(len(self.saved) - address, 0)]
        if values.get("torque") == _RECENTRE:
            self["homing_offset"] = max(self.count % COUNTS_PER_TURN - _CENTRE, 1 - _CENTRE)
            self["torque"] = had_torque
        elif "goal" in values:
            self["torque"] = 1
        return 0

    def pass_time(self, quiet_s: float) -> bool:
        return False  # it has no watchdog, and keeps its goal for ever


class VirtualDynamixel(VirtualServo):
    """An XL330-M288."""

    protocol = dynamixel.DYNAMIXEL
    header = dynamixel.HEADER
    factory_settings = (
        ("model", 1200),
        ("baud", 3),
        ("return_delay", 250),
        ("mode", 3),
        ("max_temperature", 70),
        ("max_position", 4095),
    )

    def __init__(self, servo_id: int, count: int = _CENTRE) -> None:
        super().__init__(servo_id, count)
        self.voltage = 5.0

    @property
    def offset(self) -> int:
        return self["homing_offset"]

    def _velocity_unit(self) -> float:
        return dynamixel.VELOCITY_UNIT

    @staticmethod
    def parse(data: bytes) -> tuple[ServoRequest | None, int] | None:
        length = 7 + int.from_bytes(data[5:7], "little")
        if len(data) < length and dynamixel.HEADER not in data[1:]:
            return None
        body = dynamixel.unframe(data[4:length])
        if body is None:
            return None, 1
        return ServoRequest(data[4], body[0], body[1:], data[:length]), length

    def reply(self, data: bytes = b"", refusal: int = 0) -> bytes:
        error = refusal | dynamixel.ALERT_BIT if self.faults else refusal
        return self.protocol.frame(self["id"], dynamixel.STATUS, error.to_bytes() + data)

    def answer(self, instruction: int, parameters: bytes) -> bytes:
        if instruction == PING:
            return self.reply(bytes(self._table[0:2] + self._table[6:7]))  # the model, and the firmware's version
        if instruction == _REBOOT:
            self.faults.clear()
            self["torque"] = 0
            self["watchdog"] = 0
            return self.reply()
        return super().answer(instruction, parameters)

    def _refusal(self, address: int, size: int, values: dict[str, int]) -> int:
        registers = self.protocol.registers
        if address < registers["id"].address or address + size > registers["goal"].address + registers["goal"].size:
            return _NO_ACCESS
        if "faults" in values or (address < registers["torque"].address and self.torque):
            return _NO_ACCESS
        for name, register in registers.items():
            if name not in values and register.address - size < address < register.address + register.size:
                return _WRONG_LENGTH
        if values.get("torque", 0) > 1 or values.get("watchdog", 0) < 0 or ("goal" in values and self["watchdog"] < 0):
            return _OUT_OF_RANGE
        if "goal" in values and not self["min_position"] <= values["goal"] <= self["max_position"]:
            return _BEYOND_LIMIT
        return 0

    def store(self, address: int, data: bytes) -> int:
        values = self._note_write(address, data)
        if refusal := self._refusal(address, len(data), values):
            return refusal
        if "watchdog" in values and values["watchdog"] and self["watchdog"] < 0:
            return _OUT_OF_RANGE
        self._table[address : address + len(data)] = data
        if "goal" in values and self["drive_mode"] & _TORQUE_ON_BY_GOAL:
            self["torque"] = 1
        self.pass_time(0)
        return 0

    def pass_time(self, quiet_s: float) -> bool:
        if self.faults - {"voltage"}:  # it has shut down, until it is rebooted
            self["torque"] = 0
        if quiet_s and self.torque and 0 < self["watchdog"] * dynamixel.WATCHDOG_UNIT_S < quiet_s:
            self["watchdog"] = -1
            self["goal"] = self.position
            return True
        return False


VIRTUAL_SERVOS: dict[str, type[VirtualFeetech] | type[VirtualDynamixel]] = {
    "feetech": VirtualFeetech,
    "dynamixel": VirtualDynamixel,
}

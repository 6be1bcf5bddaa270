"""What the two makers' protocols share: registers, instructions, and the requests that are built from them."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

COUNTS_PER_TURN = 4096
BROADCAST_ID = 0xFE
MAX_ID = 252
RETURN_DELAY_UNIT_S = 2e-6

PING = 0x01
READ = 0x02
WRITE = 0x03
SYNC_READ = 0x82
SYNC_WRITE = 0x83


class Register(NamedTuple):
    """A little-endian number in a servo's table."""

    address: int
    size: int
    signed: bool = False  # in two's complement
    sign_bit: int = 0  # or as a magnitude, with this bit for its sign

    def encode(self, value: int) -> bytes:
        if self.sign_bit and value < 0:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, data: bytes | bytearray) -> int:
        value = int.from_bytes(data, "little", signed=self.signed)
        if self.sign_bit and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value


class Span(NamedTuple):
    """Neighbouring registers that are read at once."""

    address: int
    size: int


Reply = tuple[int, int, bytes]  # a servo's id, its error byte, and the data


@dataclass(frozen=True)
class ServoProtocol(ABC):
    """One maker's framing and register table."""

    name: str
    registers: Mapping[str, Register]
    models: Mapping[int, str]  # those with this table, and 4,096 counts to a turn
    bauds: Mapping[int, int]  # by their code in the baud register, the likeliest first
    position_modes: tuple[int, ...]
    fault_bits: Mapping[int, str]  # of the faults register
    reply_overhead: int  # the bytes of a reply that are not data
    answers_in_chain: bool  # in a sync read, each servo waits for the one before it
    span_format: struct.Struct  # an address and a size in a request
    # Each of these holds the position, velocity, voltage and temperature. A reply has no sequence number, so each
    # sync read takes another than the last, and a reply's size tells which request it answers.
    state_spans: tuple[Span, ...]

    @abstractmethod
    def frame(self, servo_id: int, instruction: int, parameters: bytes = b"") -> bytes:
        """A whole frame, with its header and check."""

    @abstractmethod
    def replies(self, data: bytes) -> list[Reply]:
        """The sound replies among these bytes, in order."""

    @abstractmethod
    def decode_state(self, data: bytes) -> tuple[int, int, int, int]:
        """The position, velocity, voltage and temperature in any of `state_spans`, in the registers' units."""

    def read(self, servo_id: int, address: int, size: int) -> bytes:
        return self.frame(servo_id, READ, self.span_format.pack(address, size))

    def write(self, servo_id: int, address: int, data: bytes) -> bytes:
        return self.frame(servo_id, WRITE, address.to_bytes(self.span_format.size // 2, "little") + data)

    def sync_read(self, ids: Iterable[int], address: int, size: int) -> bytes:
        return self.frame(BROADCAST_ID, SYNC_READ, self.span_format.pack(address, size) + bytes(ids))

    def sync_write(self, register: Register, values: Mapping[int, int]) -> bytes:
        """`values` are by id."""
        entries = [servo_id.to_bytes() + register.encode(value) for servo_id, value in values.items()]
        span = self.span_format.pack(register.address, register.size)
        return self.frame(BROADCAST_ID, SYNC_WRITE, span + b"".join(entries))

    def faults(self, bits: int) -> tuple[str, ...]:
        return tuple(name for bit, name in self.fault_bits.items() if bits & bit)

"""Feetech's STS and SMS servos. A frame is FF FF, id, length, instruction or error, parameters, checksum."""

import re
import struct

from .servo_protocol import BROADCAST_ID, Register, Reply, ServoProtocol, Span

HEADER = b"\xff\xff"
FINE_VELOCITY_BIT = 0x04  # of the phase register: the velocity is in counts a second, and not in fifties of them
COARSE_VELOCITY_UNIT = 50

_FRAME_START = re.compile(rb"\xff\xff(?=[^\xff][\x02-\xfe])")
_STATE = struct.Struct("<HH2xBB")
_SIGN = 0x8000


def checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF


class Feetech(ServoProtocol):
    def frame(self, servo_id: int, instruction: int, parameters: bytes = b"") -> bytes:
        body = bytes((servo_id, len(parameters) + 2, instruction)) + parameters
        return HEADER + body + checksum(body).to_bytes()

    def replies(self, data: bytes) -> list[Reply]:
        """An echo of a request to one servo has the form of a reply, so the caller must take it out first.

        One time in 256, a frame that was cut short passes its checksum with the bytes of the next. So a frame in which
        another starts is not sound. No register that hdedge reads can look like such a start.
        """
        starts = [match.start() for match in _FRAME_START.finditer(data)]
        found = []
        for start, next_start in zip(starts, [*starts[1:], len(data)], strict=False):
            end = start + 4 + data[start + 3]
            servo_id = data[start + 2]
            if end <= next_start and servo_id != BROADCAST_ID and sum(data[start + 2 : end]) & 0xFF == 0xFF:
                found.append((servo_id, data[start + 4], data[start + 5 : end - 1]))
        return found

    def decode_state(self, data: bytes) -> tuple[int, int, int, int]:
        position, velocity, voltage, temperature = _STATE.unpack_from(data)
        if position & _SIGN:
            position = _SIGN - position
        if velocity & _SIGN:
            velocity = _SIGN - velocity
        return position, velocity, voltage, temperature


FEETECH = Feetech(
    name="feetech",
    registers={
        "model": Register(3, 2),
        "id": Register(5, 1),
        "baud": Register(6, 1),
        "return_delay": Register(7, 1),
        "min_position": Register(9, 2),
        "max_position": Register(11, 2),
        "max_temperature": Register(13, 1),
        "phase": Register(18, 1),
        "homing_offset": Register(31, 2, sign_bit=11),
        "mode": Register(33, 1),
        "torque": Register(40, 1),  # 128 does not give torque: it makes the present position the centre
        "goal": Register(42, 2, sign_bit=15),
        "lock": Register(55, 1),  # at 1, what is written to the EEPROM's registers is lost with the power
        "position": Register(56, 2, sign_bit=15),
        "velocity": Register(58, 2, sign_bit=15),
        "voltage": Register(62, 1),
        "temperature": Register(63, 1),
        "faults": Register(65, 1),
    },
    models={777: "STS3215", 2057: "STS3235", 2825: "STS3250", 11272: "SM8512BL"},
    bauds={0: 1_000_000, 1: 500_000, 4: 115_200, 2: 250_000, 3: 128_000, 5: 76_800, 6: 57_600, 7: 38_400},
    position_modes=(0,),
    fault_bits={1: "voltage", 2: "encoder", 4: "heat", 8: "current", 32: "overload"},
    reply_overhead=6,
    answers_in_chain=False,
    span_format=struct.Struct("<BB"),
    state_spans=tuple(Span(56, size) for size in range(8, 14)),
)

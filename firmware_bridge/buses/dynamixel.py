"""Dynamixel's protocol 2.0. A frame is FF FF FD 00, id, length, instruction, parameters, CRC."""

import struct

from .servo_protocol import COUNTS_PER_TURN, Register, Reply, ServoProtocol, Span

HEADER = b"\xff\xff\xfd\x00"
STATUS = 0x55  # the instruction of a reply. Its first parameter is the error byte
ALERT_BIT = 0x80  # of the error byte: the faults register is not 0. The other bits number a refusal of the request
VELOCITY_UNIT = 0.229 / 60 * COUNTS_PER_TURN  # in counts a second
WATCHDOG_UNIT_S = 0.02
MAX_WATCHDOG_UNITS = 127

_UNSTUFFED = b"\xff\xff\xfd"
_STUFFED = b"\xff\xff\xfd\xfd"  # so that the header never appears inside a frame
_POLYNOMIAL = 0x8005
_STATE = struct.Struct("<ii8xHB")
_STATE_END = 147


def _crc_of_byte(byte: int) -> int:
    value = byte << 8
    for _ in range(8):
        value = (value << 1 ^ _POLYNOMIAL if value & 0x8000 else value << 1) & 0xFFFF
    return value


_CRC_HIGH = [_crc_of_byte(byte) >> 8 for byte in range(256)]
_CRC_LOW = [_crc_of_byte(byte) & 0xFF for byte in range(256)]


def crc(data: bytes) -> bytes:
    """CRC-16, as it is sent. Its two bytes are kept apart, which saves Python the shifts."""
    high = low = 0
    for byte in data:
        index = high ^ byte
        high = low ^ _CRC_HIGH[index]
        low = _CRC_LOW[index]
    return bytes((low, high))


def unframe(piece: bytes) -> bytes | None:
    """The instruction and parameters of a frame, from what follows its header. None if it is damaged or cut short."""
    end = 3 + int.from_bytes(piece[1:3], "little")
    if not 6 <= end <= len(piece) or crc(HEADER + piece[: end - 2]) != piece[end - 2 : end]:
        return None
    return piece[3 : end - 2].replace(_STUFFED, _UNSTUFFED)


class Dynamixel(ServoProtocol):
    def frame(self, servo_id: int, instruction: int, parameters: bytes = b"") -> bytes:
        body = (instruction.to_bytes() + parameters).replace(_UNSTUFFED, _STUFFED)
        checked = HEADER + servo_id.to_bytes() + (len(body) + 2).to_bytes(2, "little") + body
        return checked + crc(checked)

    def replies(self, data: bytes) -> list[Reply]:
        found = []
        for piece in data.split(HEADER)[1:]:
            body = unframe(piece)
            if body and len(body) >= 2 and body[0] == STATUS:
                found.append((piece[0], body[1], body[2:]))
        return found

    def decode_state(self, data: bytes) -> tuple[int, int, int, int]:
        velocity, position, voltage, temperature = _STATE.unpack_from(data, -_STATE.size)
        return position, velocity, voltage, temperature


DYNAMIXEL = Dynamixel(
    name="dynamixel",
    registers={
        "model": Register(0, 2),
        "id": Register(7, 1),
        "baud": Register(8, 1),
        "return_delay": Register(9, 1),  # in units of 2 µs
        "drive_mode": Register(10, 1),
        "mode": Register(11, 1),
        "homing_offset": Register(20, 4, signed=True),
        "max_temperature": Register(31, 1),
        "max_position": Register(48, 4),
        "min_position": Register(52, 4),
        "torque": Register(64, 1),  # the registers before it are the EEPROM's, and are locked while it is 1
        "faults": Register(70, 1),
        "watchdog": Register(98, 1, signed=True),  # -1 once it has run out. Goals are then refused until it is made 0
        "goal": Register(116, 4, signed=True),
        "velocity": Register(128, 4, signed=True),
        "position": Register(132, 4, signed=True),
        "voltage": Register(144, 2),
        "temperature": Register(146, 1),
    },
    models={
        30: "MX-28",
        311: "MX-64",
        321: "MX-106",
        1000: "XH430-W350",
        1001: "XD430-T350",
        1010: "XH430-W210",
        1011: "XD430-T210",
        1020: "XM430-W350",
        1030: "XM430-W210",
        1040: "XH430-V350",
        1050: "XH430-V210",
        1060: "XL430-W250",
        1070: "XC430-W150",
        1080: "XC430-W240",
        1090: "2XL430-W250",
        1100: "XH540-W270",
        1101: "XD540-T270",
        1110: "XH540-W150",
        1111: "XD540-T150",
        1120: "XM540-W270",
        1130: "XM540-W150",
        1140: "XH540-V270",
        1150: "XH540-V150",
        1160: "2XC430-W250",
        1170: "XW540-T260",
        1180: "XW540-T140",
        1190: "XL330-M077",
        1200: "XL330-M288",
        1210: "XC330-T181",
        1220: "XC330-T288",
        1230: "XC330-M181",
        1240: "XC330-M288",
        1270: "XW430-T333",
        1310: "XW540-H260",
    },
    bauds={3: 1_000_000, 1: 57_600, 2: 115_200, 4: 2_000_000, 5: 3_000_000, 6: 4_000_000, 0: 9_600},
    position_modes=(3, 4, 5),  # plain, over several turns, and with a limit on the current
    fault_bits={1: "voltage", 4: "heat", 8: "encoder", 16: "current", 32: "overload"},
    reply_overhead=11,
    answers_in_chain=True,
    span_format=struct.Struct("<HH"),
    state_spans=tuple(Span(address, _STATE_END - address) for address in (128, 126, 124, 123, 122, 120)),
)

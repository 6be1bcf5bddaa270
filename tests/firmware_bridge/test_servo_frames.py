"""Both servo protocols: against the makers' SDKs, and on random and damaged bytes."""

import random
from contextlib import contextmanager

import dynamixel_sdk
import pytest
import scservo_sdk

from hdedge.firmware_bridge.buses.dynamixel import DYNAMIXEL, STATUS
from hdedge.firmware_bridge.buses.feetech import FEETECH
from hdedge.firmware_bridge.buses.servo_line import PROTOCOLS
from hdedge.firmware_bridge.buses.servo_protocol import PING
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from support.noisy_bus import run_on_noisy_bus
from support.servo_buses import KINDS

each_kind = pytest.mark.parametrize("kind", KINDS)


class Sdk:
    """One face for both SDKs."""

    def __init__(self, kind, name):
        self.module = scservo_sdk if kind == "feetech" else dynamixel_sdk
        self.port = self.module.PortHandler(name)
        self.packets = scservo_sdk.sms_sts(self.port) if kind == "feetech" else dynamixel_sdk.PacketHandler(2.0)
        self._first = () if kind == "feetech" else (self.port,)

    def call(self, method, *arguments):
        self.port.is_using = False
        return getattr(self.packets, method)(*self._first, *arguments)

    def reader(self, ids, address, size):
        group = self.module.GroupSyncRead(*self._first, self.packets, address, size)
        assert all(map(group.addParam, ids))
        return group

    def sync_write(self, address, size, values):
        self.port.is_using = False
        group = self.module.GroupSyncWrite(*self._first, self.packets, address, size)
        assert all(group.addParam(each, list(value.to_bytes(size, "little"))) for each, value in values.items())
        assert group.txPacket() == 0


@contextmanager
def sdk_on(bus):
    with bus.serving() as name:
        sdk = Sdk(bus.protocol.name, name)
        assert sdk.port.setBaudRate(1_000_000)
        sdk.port.setPacketTimeout = lambda length: sdk.port.setPacketTimeoutMillis(10_000)  # for a loaded machine
        yield sdk
        sdk.port.closePort()


def test_pings_are_those_of_the_manuals():
    assert FEETECH.frame(1, PING) == bytes.fromhex("FF FF 01 02 01 FB")
    assert DYNAMIXEL.frame(1, PING) == bytes.fromhex("FF FF FD 00 01 03 00 01 19 4E")


@each_kind
def test_our_requests_are_the_bytes_that_the_sdk_sends(kind):
    protocol = PROTOCOLS[kind]
    goal = protocol.registers["goal"]
    sdk = Sdk(kind, "unopened")
    sent = []
    sdk.port.clearPort = lambda: None
    sdk.port.writePort = lambda packet: sent.append(bytes(packet)) or len(packet)
    rng = random.Random(0)
    for _ in range(200):
        ids = rng.sample(range(253), rng.randint(1, 20))
        goals = {each: rng.randrange(4096) for each in ids}
        span = rng.choice(protocol.state_spans)
        register = rng.choice(list(protocol.registers.values()))
        data = register.encode(rng.randrange(128))
        sent.clear()
        sdk.reader(ids, *span).txPacket()
        sdk.sync_write(goal.address, goal.size, goals)
        sdk.call("readTx", ids[0], register.address, register.size)
        sdk.call("writeTxOnly", ids[0], register.address, register.size, list(data))
        sdk.port.is_using = False
        assert sent == [
            protocol.sync_read(ids, *span),
            protocol.sync_write(goal, goals),
            protocol.read(ids[0], register.address, register.size),
            protocol.write(ids[0], register.address, data),
        ]


def test_feetechs_sdk_works_on_the_simulated_servos():
    bus = VirtualServoBus("feetech", (1, 2))
    bus.servos[2].count = 3000
    bus.servos[2].velocity = -250
    bus.servos[2].faults = {"overload"}
    with sdk_on(bus) as sdk:
        assert sdk.call("ping", 1) == (777, 0, 0)
        assert sdk.call("ReadPosSpeed", 2) == (3000, -250, 0, scservo_sdk.ERRBIT_OVERLOAD)
        assert sdk.call("WritePosEx", 1, 1234, 0, 0) == (0, 0)
        assert (bus.servos[1].goal, bus.servos[1].torque) == (1234, True)  # a goal turns it on
        sdk.sync_write(scservo_sdk.SMS_STS_GOAL_POSITION_L, 2, {1: 100, 2: 4095})
        reader = sdk.reader((1, 2), scservo_sdk.SMS_STS_PRESENT_POSITION_L, 8)
        assert reader.txRxPacket() == 0 and all(reader.isAvailable(each, 56, 8)[0] for each in (1, 2))
        assert [reader.getData(each, 56, 2) for each in (1, 2)] == [2048, 3000]
        assert reader.getData(1, scservo_sdk.SMS_STS_PRESENT_VOLTAGE, 1) == 74
        assert reader.getData(1, scservo_sdk.SMS_STS_PRESENT_TEMPERATURE, 1) == 30
    assert [servo.goal for servo in bus.servos.values()] == [100, 4095]


def test_robotis_sdk_works_on_the_simulated_servos():
    bus = VirtualServoBus("dynamixel", (1, 2), echo=True)
    bus.servos[2].count = 3000
    bus.servos[2].velocity = -2 * 0.229 / 60 * 4096
    with sdk_on(bus) as sdk:
        assert sdk.call("ping", 1) == (1200, 0, 0)
        sdk.sync_write(116, 4, {1: 100, 2: 4095})
        reader = sdk.reader((1, 2), 128, 19)
        assert reader.txRxPacket() == 0
        assert [reader.getData(2, *register) for register in ((128, 4), (132, 4), (144, 2), (146, 1))] == [
            2**32 - 2,
            3000,
            50,
            30,
        ]
        assert [(servo.goal, servo.torque) for servo in bus.servos.values()] == [(100, False), (4095, False)]
        assert sdk.call("write4ByteTxRx", 1, 116, 5000) == (0, dynamixel_sdk.ERRNUM_DATA_LIMIT)
        assert sdk.call("write1ByteTxRx", 1, 64, 1) == (0, 0)
        assert sdk.call("write1ByteTxRx", 1, 7, 9) == (0, dynamixel_sdk.ERRNUM_ACCESS)  # the torque locks the EEPROM
        bus.servos[2]["homing_offset"] = 0xFDFFFF  # its reply must be stuffed
        bus.servos[2].faults = {"overload"}
        assert sdk.call("read4ByteTxRx", 2, 20) == (0xFDFFFF, 0, dynamixel_sdk.ERRBIT_ALERT)
        assert sdk.call("read1ByteTxRx", 2, 70)[0] == 32


def random_reply(kind, rng):
    """Its data are rich in the bytes of a header. A Feetech's registers never hold two FFs in a row."""
    data = bytes(rng.choice((0xFF, 0xFF, 0xFD, 0x00, rng.randrange(256))) for _ in range(rng.randrange(20)))
    servo_id = rng.randrange(253)
    error = rng.choice((0, 4, 32))
    if kind == "dynamixel":
        return (servo_id, error, data), DYNAMIXEL.frame(servo_id, STATUS, error.to_bytes() + data)
    data = data.replace(b"\xff\xff", b"\xff\x0f")
    return (servo_id, error, data), FEETECH.frame(servo_id, error, data)


def is_doubtful(kind, frame):
    """A Feetech's checksum of FF may be the next header's first byte. Beside damage, such a reply may be dropped."""
    return kind == "feetech" and frame.endswith(b"\xff")


@each_kind
def test_replies_are_found_among_noise_and_echoes(kind):
    protocol = PROTOCOLS[kind]
    rng = random.Random(1)
    for _ in range(1000):
        replies, frames = zip(*(random_reply(kind, rng) for _ in range(rng.randint(1, 5))), strict=True)
        others = [b"", b"\0", b"\xff", protocol.sync_read([1, 2], 56, 8), rng.randbytes(5).replace(b"\xff", b"")]
        assert protocol.replies(b"".join(frames)) == list(replies)
        found = protocol.replies(b"".join(rng.choice(others) + frame for frame in frames))
        pairs = zip(replies, frames, strict=True)
        assert found == [reply for reply, frame in pairs if reply in found or not is_doubtful(kind, frame)]


@each_kind
def test_a_reply_with_a_byte_changed_lost_or_cut_off_is_dropped_and_its_neighbours_are_not(kind):
    protocol = PROTOCOLS[kind]
    rng = random.Random(2)
    for _ in range(5000):
        (before, first), (reply, frame), (after, last) = (random_reply(kind, rng) for _ in range(3))
        at = rng.randrange(len(frame))
        changed = frame[:at] + (frame[at] ^ rng.randint(1, 255)).to_bytes() + frame[at + 1 :]
        damaged = rng.choice((changed, frame[:at] + frame[at + 1 :], frame[:at]))
        found = protocol.replies(first + damaged + last)
        assert (found[0] == before or is_doubtful(kind, first)) and found[-1] == after
        # A bus takes only a reply of the size that it asked for.
        assert all(each in (before, reply) or len(each[2]) != len(reply[2]) for each in found[:-1])


@each_kind
def test_any_bytes_are_survived_by_the_host_and_by_the_servos(kind):
    protocol = PROTOCOLS[kind]
    bus = VirtualServoBus(kind, (1, 2), keep_writes=False)
    rng = random.Random(3)
    pieces = [b"\xff", b"\xff\xff", b"\xff\xff\xfd\x00", b"\x01", b"\x02", b"\x00", b"\x55", b"\xfe"]
    for turn in range(3000):
        noise = b"".join(rng.choice([*pieces, rng.randbytes(2)]) for _ in range(rng.randrange(12)))
        assert all(len(data) < len(noise) for _, _, data in protocol.replies(noise))
        parameters = bytes(rng.choice((0, 1, 2, rng.randrange(256))) for _ in range(rng.randrange(9)))
        request = protocol.frame(rng.choice((1, 2, 0xFE)), rng.choice((1, 2, 3, 0x82, 0x83, 9)), parameters)
        bus.carry(noise + request, now=turn)


@each_kind
def test_run_acts_on_no_bad_reading_and_goes_on(kind, tmp_path):
    run = run_on_noisy_bus(kind, tmp_path, steps=300, period_us=4000)
    assert (run.acted, run.bad) == (300, 0)
    assert run.passed_over > 10 and min(run.replies.values()) > 3

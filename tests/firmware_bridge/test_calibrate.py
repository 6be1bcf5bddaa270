"""`hdedge calibrate` and `doctor`, on simulated servos that the test turns by hand."""

import json
import math
import time
from dataclasses import replace

import pytest

from hdedge.firmware_bridge.buses.by_hand import Dialogue
from hdedge.firmware_bridge.buses.calibration import calibrate, set_servo_id
from hdedge.firmware_bridge.buses.robot_file import read_robot_file
from hdedge.firmware_bridge.host.bus_checks import check_bus
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.runtime import InputError
from support.commands import hdedge
from support.models import random_policy
from support.robots import saved
from support.servo_buses import ARM, ARM_FILE, KINDS, BusOnFakeClock, write_robot_toml

LEROBOT = {
    "shoulder": {"id": 3, "drive_mode": 0, "homing_offset": -1470, "range_min": 700, "range_max": 3400},
    "elbow": {"id": 7, "drive_mode": 1, "homing_offset": 157, "range_min": 900, "range_max": 3100},
}


class User:
    """At each question, makes the next move, such as {7: 1000}, and gives the text after it or the default."""

    def __init__(self, bus, *steps, agrees=False):
        self.heard = []
        self.dialogue = Dialogue(tell=self.heard.append, ask=self._ask, confirm=lambda question: agrees)
        self.steps = list(steps)
        self._bus = bus

    def _ask(self, question, default):
        self.heard.append(question)
        for servo_id, count in self.steps.pop(0).items():
            servo = self._bus.servos[servo_id]
            while abs(count - servo.count) > 1500:  # a hand does not make half a turn between two samples
                servo.count += 1500 if count > servo.count else -1500
                frames = self._bus.to_servos.counts["frames"]
                while self._bus.to_servos.counts["frames"] < frames + 3:
                    time.sleep(0.005)
            servo.count = count
        return self.steps.pop(0) if self.steps and isinstance(self.steps[0], str) else default


@pytest.fixture
def fake_bus(monkeypatch):
    def make(kind, ids=(3, 7), **options):
        bus = VirtualServoBus(kind, ids, **options)
        BusOnFakeClock(monkeypatch, bus)
        return bus

    return make


def written(bus):
    return {(servo_id, write.register) for servo_id, servo in bus.servos.items() for write in servo.writes}


def joints(path):
    return [(each.name, each.id, each.zero, each.sign, each.range) for each in read_robot_file(path).motors]


def lerobot_file(folder, bus, entries=LEROBOT):
    for entry in LEROBOT.values():
        bus.servos[entry["id"]]["homing_offset"] = entry["homing_offset"]
    path = folder / "follower.json"
    path.write_text(json.dumps(entries), encoding="utf-8-sig")
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_each_joints_id_sign_range_and_zero_come_from_moving_it(kind, fake_bus, tmp_path):
    bus = fake_bus(kind, echo=True)
    bus.servos[3]["torque"] = 1
    shoulder = [{7: 3400}, {7: 600, 3: 2100}, {7: 2000}]
    nothing_moves = [{}, {}]
    elbow = [{3: 700}, {3: 3500}, {3: 3124}, "ninety", {}, "90°"]
    user = User(bus, *shoulder, *nothing_moves, *elbow, agrees=True)
    result = calibrate(f"{kind}:bus", tmp_path / "robot.toml", user.dialogue, interface=ARM)
    assert joints(tmp_path / "robot.toml") == [
        ("shoulder", 7, 2000, -1, (600, 3400)),
        ("elbow", 3, 2100, 1, (700, 3500)),
    ]
    assert result.warnings == result.differences == user.steps == []
    assert written(bus) == {(3, "torque")} and not bus.servos[3].torque


@pytest.mark.parametrize("offset", [0, 1900, -1900])
@pytest.mark.parametrize("agrees", [False, True])
def test_a_range_across_the_end_of_the_turn_is_centred_only_with_consent(agrees, offset, fake_bus, tmp_path):
    bus = fake_bus("feetech", [1])
    servo = bus.servos[1]
    servo["homing_offset"] = offset
    servo.count = 3000 + offset
    eeprom = bytes(servo.saved)
    user = User(bus, {}, "wrist", {}, {1: 5000 + offset}, {1: 3800 + offset}, agrees=agrees)
    (motor,) = calibrate("feetech:bus", tmp_path / "robot.toml", user.dialogue).robot.motors
    assert motor.angle(servo.position) == 0 and motor.homing_offset == servo["homing_offset"]
    if agrees:
        assert motor.range == (1048, 3048) and servo.saved != eeprom and servo["lock"] == 1
    else:
        assert motor.range == (3000, 4095) and not written(bus)


def test_one_joint_is_done_again_and_all_else_in_the_file_stays(fake_bus, tmp_path):
    bus = fake_bus("feetech")
    settings = 'safe = "off"\n[sources.imu]\nclass = "imu.py:Imu"\naddress = 104\n'
    path = write_robot_toml(tmp_path, "slew = 3\n" + ARM_FILE + settings)
    before = read_robot_file(path)
    with pytest.raises(InputError, match="exists"):
        calibrate("feetech:bus", path, User(bus).dialogue)
    calibrate("feetech:bus", path, User(bus, {7: 1000}, {7: 3000}, {7: 1500}).dialogue, joints=["elbow"])
    elbow = replace(before.motors[1], zero=1500, sign=1, range=(1000, 3000), homing_offset=0)
    assert read_robot_file(path) == replace(before, motors=(before.motors[0], elbow), bus="feetech", baud=1_000_000)


def test_a_wrong_zero_is_reported_and_the_work_is_kept(fake_bus, tmp_path):
    bus = fake_bus("feetech")
    path = write_robot_toml(tmp_path)
    user = User(bus, {7: 1800}, {7: 2400}, {}, "90")
    result = calibrate("feetech:bus", path, user.dialogue, interface=ARM, joints=["elbow"])
    assert result.differences == ["'elbow' can move from 0.65 to 1.57, and the policy's rest pose is 0"]
    assert joints(path)[1] == ("elbow", 7, 2400 - 1024, 1, (1800, 2400))


def test_the_command_takes_a_lerobot_file_with_no_question_and_no_write(tmp_path):
    bus = VirtualServoBus("feetech", (3, 7))
    arguments = [saved(random_policy(ARM), tmp_path), "--lerobot", lerobot_file(tmp_path, bus), "--json"]
    with bus.serving() as port:
        result = json.loads(hdedge("calibrate", *arguments, "--port", f"feetech:{port}", cwd=tmp_path).stdout)
    assert result["motors"]["shoulder"] == {"id": 3, "zero": 2050, "sign": 1, "range": [700, 3400]}
    assert "'elbow' has drive_mode 1" in result["warnings"][0] and not written(bus)
    elbow = read_robot_file(tmp_path / "robot.toml").motors[1]
    assert math.degrees(elbow.angle(2500)) == pytest.approx((2500 - 2000) * 360 / 4095, abs=0.02)  # as LeRobot has it


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (LEROBOT | {"elbow": LEROBOT["elbow"] | {"homing_offset": 5}}, "offset 157, and was calibrated with 5"),
        (LEROBOT | {"elbow": LEROBOT["elbow"] | {"id": 9}}, r"\(id 9\) does not answer; the ids on the bus are 3, 7"),
        (LEROBOT | {"elbow": LEROBOT["elbow"] | {"id": 3}}, "gives id 3 to 'shoulder' and 'elbow'"),
        (LEROBOT | {"elbow": LEROBOT["elbow"] | {"range_max": 900}}, "the range 900 to 900"),
        (LEROBOT | {"elbow": {"id": 7}}, "no drive_mode for 'elbow'"),
        ({"shoulder": LEROBOT["shoulder"]}, "has only shoulder, and not elbow"),
        ({"homing_offset": [0, 0], "motor_names": ["shoulder", "elbow"]}, "an old LeRobot"),
    ],
)
def test_a_lerobot_file_that_does_not_fit_is_refused(entries, message, fake_bus, tmp_path):
    bus = fake_bus("feetech")
    lerobot = lerobot_file(tmp_path, bus, entries)
    with pytest.raises(InputError, match=message):
        calibrate("feetech:bus", tmp_path / "robot.toml", User(bus).dialogue, interface=ARM, lerobot=lerobot)
    assert not (tmp_path / "robot.toml").exists() and not written(bus)


def test_torque_is_not_turned_off_unasked_and_too_few_servos_are_named(fake_bus, tmp_path):
    bus = fake_bus("dynamixel")
    bus.servos[7]["torque"] = 1
    with pytest.raises(InputError, match="needs the torque off"):
        calibrate("dynamixel:bus", tmp_path / "robot.toml", User(bus).dialogue, interface=ARM)
    bus.servos[3].is_silent = True
    with pytest.raises(InputError, match="has 1 for them"):
        calibrate("dynamixel:bus", tmp_path / "robot.toml", User(bus).dialogue, interface=ARM)
    assert not written(bus)


@pytest.mark.parametrize("kind", KINDS)
def test_an_id_is_stored_only_in_a_servo_that_is_alone(kind, fake_bus):
    bus = fake_bus(kind, (1, 200), echo=True)
    with pytest.raises(InputError, match="has the servos 1, 200"):
        set_servo_id(f"{kind}:bus", 6, User(bus).dialogue)
    bus.servos[200].is_silent = True
    assert set_servo_id(f"{kind}:bus", 6, User(bus).dialogue) == 1
    assert bus.servos[1]["id"] == 6
    assert kind == "dynamixel" or (bus.servos[1].saved[5], bus.servos[1]["lock"]) == (6, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_doctor_lists_the_servos_with_no_robot_file(kind, fake_bus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bus = fake_bus(kind)
    bus.servos[3].voltage = 6.1
    bus.servos[7].faults = {"overload"}
    checks = list(check_bus(f"{kind}:bus", None, baud=None, robot=None))
    sound, faulty = [check for check in checks if check.name == "servo"]
    assert sound.passed and "6.1 V, 30 °C" in sound.detail
    assert not faulty.passed and "id 7" in faulty.detail and "overload" in faulty.detail
    assert checks[-1].optional and "hdedge calibrate" in checks[-1].detail and not written(bus)


def test_doctor_says_that_a_slow_bus_cannot_keep_the_rate(tmp_path):
    bus = VirtualServoBus("dynamixel", (3, 7), Faults(baud=57_600), checks_baud=True)
    policy = saved(random_policy(replace(ARM, period_us=10_000)), tmp_path)
    write_robot_toml(tmp_path)
    with bus.serving() as port:
        done = hdedge("doctor", policy, "--port", f"dynamixel:{port}", "--baud", 57_600, cwd=tmp_path, status=1)
    assert "'elbow', id 7, XL330-M288: 5.0 V, 30 °C" in done.stdout
    assert "the bus cannot keep 100 Hz" in done.stdout and "raise the servos' baud rate" in done.stdout

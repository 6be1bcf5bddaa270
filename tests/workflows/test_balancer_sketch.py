"""The balancer's sketch on an emulated Uno, through its I2C bus, its pins and its serial line."""

import math
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware, image_size
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.protocol import Message, State, Trip
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import floats, require_board
from support.models import random_policy

EXAMPLE = Path(__file__).parents[2] / "examples/balancer"
ARM_PIN, STOP_PIN, PWM_TOP, PERIOD_US, EDGE_US = 7, 8, 400, 10_000, 40
PORTB, PORTC, OCR1A, OCR1B = 0x25, 0x28, 0x88, 0x8A
MPU_ADDRESS, MPU_STATUS = 0x68, 0x3A
GYRO_ZERO = np.array([-410, 77, 1200])
LEVEL = (0, 0, 8192)


@pytest.fixture(scope="module")
def policy():
    with Task(EnvSpec(f"{EXAMPLE}/task.py:make")) as task:
        policy = random_policy(task.interface, 64)
    assert len(policy.data) >= 1500
    return policy


@pytest.fixture(scope="module")
def image(policy, tmp_path_factory):
    require_board("uno")
    folder = tmp_path_factory.mktemp("balancer")
    write_sources(policy, board_named("uno"), folder)
    shutil.copy(EXAMPLE / "robot.cpp", folder / "HdEdge/src")
    return build_firmware(board_named("uno"), folder, "policy_on_board")


class Balancer:
    """What is wired to the Uno. The chip's time passes only on request."""

    def __init__(self, uno):
        self.uno = uno
        self.link = None
        self.quarters = [2, 2]  # of each encoder's cycle. Both pins are high, as their pull-ups leave them
        uno.attach_i2c(MPU_ADDRESS)
        self.move()

    def move(self, gyro=(0, 0, 0), accel=LEVEL, has_new_sample=True):
        self.uno.set_i2c_registers(MPU_STATUS, struct.pack(">B7h", has_new_sample, *accel, 999, *(GYRO_ZERO + gyro)))

    def roll(self, wheel, counts):
        for _ in range(2 * abs(counts)):
            self.quarters[wheel] += np.sign(counts)
            self.uno.set_pin(2 + wheel, self.quarters[wheel] % 4 in (1, 2))
            self.uno.set_pin(4 + wheel, self.quarters[wheel] % 4 in (2, 3))
            self.uno.run_for(EDGE_US)

    def while_running(self, function):
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(function)
            while not answer.done():
                self.uno.run_for(1000)
        return answer.result()

    def connect(self, stack):
        self.link = stack.enter_context(self.while_running(lambda: Link(self.uno.port, timeout_s=60)))
        stack.callback(self.while_running, self.link.close)
        self.while_running(lambda: self.link.watch(with_set_points=True))

    def samples(self):
        """Those since the last call. The reply to a ping comes behind them, however slow the computer is."""
        self.while_running(lambda: self.link.request(Message.PING))
        samples = list(self.link.samples)
        self.link.samples.clear()
        return samples

    def latest(self, periods=3):
        """The newest sample, at least this many periods later."""
        self.uno.run_for(periods * PERIOD_US)
        return self.samples()[-1]

    def switch_on(self):
        self.uno.set_pin(ARM_PIN, True)
        self.uno.run_for(60_000)
        self.uno.set_pin(ARM_PIN, False)

    @property
    def duties(self):
        directions = [{0b00: 0, 0b01: 1, 0b10: -1}[self.uno.peek(PORTC) >> shift & 3] for shift in (0, 2)]
        widths = [self.uno.peek(register) + 256 * self.uno.peek(register + 1) for register in (OCR1A, OCR1B)]
        return np.multiply(directions, widths) / PWM_TOP

    @property
    def is_coasting(self):
        return self.uno.peek(PORTC) & 15 == 0 and not self.duties.any()

    @property
    def is_lit(self):
        return bool(self.uno.peek(PORTB) >> 5 & 1)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def unpowered(image, stack):
    return Balancer(stack.enter_context(start_emulator("uno", image, paused=True)))


@pytest.fixture
def robot(unpowered, stack):
    unpowered.uno.run_for(800_000)
    unpowered.connect(stack)
    return unpowered


def test_it_sets_the_mpu_to_the_tasks_ranges_and_reads_raw_counts(robot):
    assert robot.uno.i2c_registers(0x1B, 2) == b"\x08\x08" and robot.uno.i2c_registers(0x6B, 1) == b"\x01"
    robot.move(gyro=(5, -3000, 30_000), accel=(-32768, 255, 32767))
    robot.roll(0, 7)
    robot.roll(1, -12)
    assert robot.latest().observation.tolist() == [5, -3000, 30_000, -32768, 255, 32767, 7, -12, 0, 0]
    assert robot.is_lit and robot.is_coasting


def test_it_drives_as_the_policy_says_on_time_and_is_steered_over_the_link(robot, policy, image):
    robot.switch_on()
    rng = np.random.default_rng(0)
    for step in range(40):
        if step == 10:
            robot.while_running(lambda: robot.link.request(Message.STEER, floats(0.25, -7)))
        robot.move(gyro=rng.integers(-2000, 2000, 3), accel=LEVEL + rng.integers(-2000, 2000, 3))
        for wheel in (0, 1):
            robot.roll(wheel, rng.integers(-30, 31))  # as many as at full speed
        robot.uno.run_for(PERIOD_US)
        robot.link.receive(0)
    armed = [sample for sample in robot.samples() if sample.status.state == State.ARMED]
    assert len(armed) > 40 and armed[-1].status.missed == 0
    assert {tuple(sample.observation[-2:]) for sample in armed} == {(0, 0), (0.25, -2)}
    policy.reset()
    for sample in armed:
        assert policy.act(sample.observation).tobytes() == sample.action.tobytes()
    assert image_size(image)[1] + robot.uno.stack_bytes() < 2048 - 100
    assert robot.latest(50).observation[-2:].tolist() == [0, 0]


def test_the_pins_have_the_applied_duties_until_the_stop_switch(robot):
    robot.switch_on()
    seen = []
    for turn in range(-30_000, 30_000, 5000):
        robot.move(gyro=(0, 0, turn))
        robot.uno.run_for(2 * PERIOD_US + 700)
        before = robot.duties
        robot.uno.run_for(500)
        if (robot.duties == before).all():  # or else they were caught as they changed
            seen.append(before)
    applied = np.array([sample.action for sample in robot.samples()])
    assert all(np.abs(applied - duties).max(1).min() < 0.51 / PWM_TOP for duties in seen)
    assert np.min(seen) < 0 < np.max(seen)
    robot.uno.set_pin(STOP_PIN, False)
    assert robot.latest().status.trip == Trip.STOP_INPUT and robot.is_coasting


@pytest.mark.parametrize("sign", [-1, 1])
def test_it_trips_beyond_a_tilt(robot, sign):
    for lean, state in ((0.6, State.ARMED), (0.8, State.TRIPPED)):
        robot.move(accel=(sign * round(8192 * math.sin(lean)), 0, round(8192 * math.cos(lean))))
        robot.switch_on()
        status = robot.latest().status
        assert status.state == state and robot.is_coasting == (state == State.TRIPPED)
    assert status.trip == Trip.FEATURE_OUT_OF_RANGE


@pytest.mark.parametrize("fault", ["unplugged", "jammed", "asleep"])
def test_a_failed_mpu_trips_it_and_cannot_hang_it(robot, fault):
    robot.switch_on()
    assert robot.latest().status.state == State.ARMED and not robot.is_coasting
    robot.uno.attach_i2c(None if fault == "unplugged" else MPU_ADDRESS)
    robot.uno.jam_i2c(fault == "jammed")
    robot.move(has_new_sample=fault != "asleep")
    robot.uno.run_for(2 * PERIOD_US)
    assert robot.is_coasting and not robot.is_lit
    assert robot.latest(60).status.trip == Trip.READING_NOT_FINITE  # past the watchdog's time, with no reboot
    robot.uno.attach_i2c(MPU_ADDRESS)
    robot.uno.jam_i2c(False)
    robot.move()
    assert robot.latest().status.state == State.TRIPPED and robot.is_lit and robot.is_coasting


def test_it_finds_the_gyros_zero_only_once_it_is_still(unpowered, stack):
    for gyro in np.random.default_rng(0).integers(-1000, 1000, (40, 3)):
        unpowered.move(gyro=gyro)
        unpowered.uno.run_for(25_000)
    unpowered.switch_on()
    unpowered.uno.run_for(3 * PERIOD_US)
    assert unpowered.is_coasting and not unpowered.is_lit
    unpowered.move()
    unpowered.uno.run_for(700_000)
    unpowered.connect(stack)
    assert unpowered.latest().observation[:3].tolist() == [0, 0, 0] and unpowered.is_lit and unpowered.is_coasting

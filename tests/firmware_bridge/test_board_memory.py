"""A board follows what really happened: the time between samples, the applied action, and where its servos are."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge.wire.protocol import Message, State, Trip, periods_between
from hdedge.runtime import FrontEnd, LastAction, Reading
from support.boards import Rig, robot_interface
from support.models import random_policy, servo_interface, wheel_policy

PERIOD = 10_000
SPEED = 6500  # counts in a second
STEADY = 0.1


def on_board(policy, **options):
    return Rig(policy.interface, policy=policy.data, policy_ram_bytes=4096, **options)


def wheel_commands(stalls, wrap):
    """The commands of a board that spins a wheel up, and then stalls for each of these times in turn."""
    rig = on_board(wheel_policy(SPEED, wrap), time_us=2**32 - 5_000_000)
    rig.switch_on()
    count = 0.0
    speed = 0.0
    commands = []
    for stall_us in [PERIOD] * 200 + stalls:
        for _ in range(stall_us // 500):
            speed += (rig.motors[0] * SPEED / STEADY - speed) * 0.001  # a time constant of half a second
            count += speed * 0.0005
        rig.board.readings[0] = int(count) % wrap
        rig.jump(stall_us)
        commands.append(rig.motors[0])
    assert rig.status.state == State.ARMED
    return np.array(commands[200:]), rig.status.missed


@pytest.mark.parametrize("wrap", [65536, 256])
@pytest.mark.parametrize("longest_run", [1, 5])
def test_a_wheel_holds_its_speed_when_the_board_skips_a_twentieth_of_its_ticks(wrap, longest_run):
    rng = np.random.default_rng(0)
    lost = rng.integers(1, longest_run + 1, 3000) * (rng.random(3000) < 0.11 / (1 + longest_run))
    commands, missed = wheel_commands(((1 + lost) * PERIOD).tolist(), wrap)
    assert missed == lost.sum() >= 0.045 * (3000 + missed) and lost.max() == longest_run
    assert np.abs(commands - STEADY).max() < 0.25


def test_a_wheel_holds_its_speed_when_stalls_end_between_ticks():
    rng = np.random.default_rng(0)
    stalls = np.where(rng.random(30_000) < 0.001, rng.integers(1, 120, 30_000), 1) * 500
    commands, missed = wheel_commands(stalls.tolist(), 65536)
    assert missed > 75 and np.abs(commands - STEADY).max() < 0.25


def test_a_board_that_is_always_late_still_acts():
    rig = on_board(wheel_policy(SPEED, 65536))
    rig.switch_on()
    rig.jump(PERIOD // 2)
    calls = rig.board.drive_calls.value
    for _ in range(100):
        rig.jump(PERIOD)
    assert rig.board.drive_calls.value - calls == 99


def test_the_usual_timeout_bears_five_lost_samples_and_the_host_can_count_every_period():
    rig = Rig(time_us=2**32 - 50_000)
    rig.request(Message.ARM)
    rig.step(0.5, 0.5)
    before = rig.samples[-1][1]
    rig.advance(2 * PERIOD)  # lost on the line
    rig.jump(4 * PERIOD + 900)  # three ticks are skipped
    number, status, _ = rig.samples[-1]
    rig.command(number, 1, 1)
    assert rig.motors == [1, 1] and periods_between(before, status, PERIOD) == 6


def test_the_policy_remembers_the_action_after_the_slew_limit():
    front_end = FrontEnd([Reading("obs0"), LastAction("action0"), LastAction("action1")])
    policy = random_policy(replace(robot_interface(), front_end=front_end), seed=1)
    rig = on_board(policy, slew=0.03125)
    rig.switch_on()
    limited = 0
    for reading in np.random.default_rng(0).normal(size=30):
        rig.board.readings[0] = reading
        before = rig.board.motors.copy()
        rig.jump(PERIOD)
        wanted = policy.act(rig.board.readings)
        applied = wanted.clip(before - np.float32(0.03125), before + np.float32(0.03125))
        policy.acted(applied)
        limited += (applied != wanted).any()
        assert rig.motors == applied.tolist()
    assert limited > 10


@pytest.mark.parametrize("safe", ["hold", "off"])
def test_a_servo_starts_from_where_it_is_read_to_be_or_else_from_its_rest(safe):
    rig = Rig(servo_interface(safe), slew=0.125)
    rig.board.readings[1] = -1.5
    rig.request(Message.ARM)
    number = rig.next_sample()
    assert rig.samples[-1][2][2:].tolist() == [-1.5, 2] and not rig.board.powered.any()
    rig.command(number, 0, 0)
    assert rig.motors == [-1.375, 1.875]

    rig.request(Message.PAUSE)
    rig.board.readings[1] = 0.5  # a limp joint falls, and a held one only sags
    rig.request(Message.RESUME)
    rig.step(0, 0)
    assert rig.motors[0] == {"hold": -1.25, "off": 0.375}[safe]


def test_a_servos_numeric_safe_action_is_what_the_board_applies():
    rig = Rig(servo_interface(safe=-0.5), slew=0.125)
    rig.board.readings[1] = 1
    rig.advance(PERIOD)
    assert rig.motors == rig.board.applied.tolist() == [-0.5, -0.5]


def test_a_board_that_arms_itself_trips_before_it_would_throw_a_servo_into_its_bounds():
    rig = on_board(random_policy(servo_interface()))
    rig.board.readings[1] = -2.5
    rig.switch_on()
    rig.jump(PERIOD)
    status = rig.board.status
    assert (status.trip, status.channel) == (Trip.SERVO_OUT_OF_BOUNDS, 0) and not rig.board.powered.any()


def test_a_board_that_arms_itself_brings_its_servos_slowly_to_its_policy_and_then_lets_them_go():
    policy = random_policy(servo_interface())
    rig = on_board(policy)
    rig.board.readings[1] = -1.75
    rig.switch_on()
    path = [[-1.75, 2]]
    for _ in range(200):
        rig.jump(PERIOD)
        path.append(rig.motors)
    assert np.abs(np.diff(path, axis=0)).max() == pytest.approx(4 * 0.005, rel=1e-4)
    assert path[-1] == policy.act(rig.board.readings).tolist() and abs(path[-1][0] + 1.75) > 0.5
    rig.board.readings[:] = 1
    rig.jump(PERIOD)
    assert rig.motors == policy.act(rig.board.readings).tolist() and abs(rig.motors[0] - path[-1][0]) > 0.1

"""Each safety rule, on the compiled firmware library with a fake clock."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge.virtual.board import STOP_INPUT, VirtualBoard
from hdedge.firmware_bridge.virtual.faults import Faults, FaultyLine
from hdedge.firmware_bridge.wire.frames import FrameReader
from hdedge.firmware_bridge.wire.protocol import BODY_AT, HEADER, NUMBER, Message, RequestResult, State, Trip
from support.boards import SAFE, Rig, floats, robot_interface, with_safe
from support.models import plain_interface

PERIOD, TIMEOUT = 10_000, 100_000


def driving(*args, **options):
    rig = Rig(*args, **options)
    assert rig.request(Message.ARM) == RequestResult.DONE
    rig.step(0.5, -0.5)
    assert rig.motors == [0.5, -0.5]
    return rig


def assert_tripped(rig, reason):
    assert (rig.status.state, rig.status.trip, rig.motors) == (State.TRIPPED, reason, [SAFE, SAFE])


def test_it_boots_disarmed_with_the_safe_action():
    board = VirtualBoard(robot_interface())
    assert board.status.state == State.DISARMED and board.motors.tolist() == [SAFE, SAFE] and board.powered.all()


def test_commands_do_nothing_unless_it_is_armed():
    rig = Rig()
    rig.request(Message.WATCH, b"\1")
    rig.step(1, 1)
    assert rig.motors == [SAFE, SAFE] and rig.status.rejected == 1


def test_the_safe_action_is_a_value_a_hold_or_power_off():
    rig = Rig(with_safe(plain_interface(actions=3), -0.75, "hold", "off"))
    assert rig.board.powered.tolist() == [True, False, False]  # the one that holds has never been driven
    rig.request(Message.ARM)
    rig.step(0.5, 0.5, 0.5)
    assert rig.board.powered.all()
    rig.advance(2 * TIMEOUT)
    assert rig.motors[:2] == [-0.75, 0.5] and rig.board.powered.tolist() == [True, True, False]


def test_without_a_safe_action_it_does_not_arm_and_cuts_the_power():
    rig = Rig(with_safe(plain_interface(), SAFE, None))
    assert rig.request(Message.ARM) == RequestResult.NO_SAFE_ACTION
    assert rig.status.state == State.DISARMED and rig.board.powered.tolist() == [True, False]


def test_without_a_period_it_does_not_arm():
    assert Rig(robot_interface(period_us=0)).request(Message.ARM) == RequestResult.NO_PERIOD


@pytest.mark.parametrize("start_us", [0, 2**31 - 60_000, 2**32 - 60_000])
def test_silence_trips_it_at_its_timeout_even_as_the_clock_wraps(start_us):
    rig = driving(time_us=start_us)
    rig.advance(TIMEOUT - 1000)
    assert rig.status.state == State.ARMED and rig.motors == [0.5, -0.5]
    times = np.array([status.time_us for _, status, _ in rig.samples], np.uint32)
    assert len(times) == 10 and (np.diff(times) == PERIOD).all()
    rig.advance(1000)
    assert_tripped(rig, Trip.SILENCE)
    assert rig.samples[-1][1].state == State.TRIPPED


def test_only_fresh_commands_keep_it_armed():
    rig = driving()
    answered = rig.samples[-1][0]
    for _ in range(TIMEOUT // 1000):
        rig.request(Message.PING)
        rig.command(answered, 1, 1)
        rig.feed(b"noise\0")
        rig.jump(1000)
    assert_tripped(rig, Trip.SILENCE)


def test_a_trip_latches_until_the_host_arms_again():
    rig = driving()
    rig.advance(TIMEOUT)
    rig.command(rig.samples[-1][0], 1, 1)
    assert rig.request(Message.RESUME) == rig.request(Message.PAUSE) == RequestResult.WRONG_STATE
    rig.request(Message.DISARM)
    rig.connection += 1
    rig.request(Message.HELLO)
    rig.advance(TIMEOUT)
    assert_tripped(rig, Trip.SILENCE)
    rig.request(Message.ARM)
    rig.step(1, 1)
    assert rig.motors == [1, 1] and rig.status.trip == Trip.NONE


def test_a_doubled_or_late_arm_request_does_not_arm_it_again():
    rig = driving()
    arm = rig.frame(Message.ARM, rig.number)
    rig.advance(TIMEOUT)
    [(_, status, _)] = rig.feed(arm)
    assert status.state == State.TRIPPED
    rig.request(Message.PING)
    assert rig.feed(arm) == []
    assert_tripped(rig, Trip.SILENCE)


def test_a_pause_is_safe_and_is_not_a_trip():
    rig = driving(limits=[(-1, 1)] * 4)
    rig.next_sample()
    rig.request(Message.PAUSE)
    rig.command(rig.samples[-1][0], 1, 1)
    rig.board.readings[0] = 5  # someone carries the robot back
    rig.advance(10 * TIMEOUT)
    assert rig.status.state == State.PAUSED and rig.motors == [SAFE, SAFE]
    rig.board.readings[0] = 0
    assert rig.request(Message.RESUME) == RequestResult.DONE
    rig.step(1, 1)
    assert rig.motors == [1, 1]


def test_resume_does_not_arm_a_disarmed_board():
    assert Rig().request(Message.RESUME) == RequestResult.WRONG_STATE


@pytest.mark.parametrize(
    ("reading", "reason"),
    [
        (1.001, Trip.READING_OUT_OF_LIMITS),
        (-2.001, Trip.READING_OUT_OF_LIMITS),
        (math.nan, Trip.READING_NOT_FINITE),
        (-math.inf, Trip.READING_NOT_FINITE),
    ],
)
def test_a_bad_reading_trips_it(reading, reason):
    rig = driving(limits=[(-2, 1)] * 4)
    rig.board.readings[:2] = -2, 1
    rig.step(1, 1)
    assert rig.motors == [1, 1]
    rig.board.readings[2] = reading
    rig.step(1, 1)
    assert_tripped(rig, reason)
    assert rig.status.channel == 2


@pytest.mark.parametrize("paused", [False, True])
def test_the_stop_input_trips_it_between_ticks_and_blocks_arming(paused):
    rig = driving()
    if paused:
        rig.request(Message.PAUSE)
    rig.board.inputs.value = STOP_INPUT
    rig.jump(1)
    assert_tripped(rig, Trip.STOP_INPUT)
    assert rig.request(Message.ARM) == RequestResult.STOP_IS_ON
    rig.board.inputs.value = 0
    rig.advance(TIMEOUT)
    assert_tripped(rig, Trip.STOP_INPUT)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_an_action_that_is_not_finite_never_becomes_full_travel(bad):
    rig = driving()
    number, calls = rig.next_sample(), rig.board.drive_calls.value
    rig.command(number, 1, bad)
    assert_tripped(rig, Trip.ACTION_NOT_FINITE)
    assert rig.status.channel == 1 and rig.board.drive_calls.value == calls + 2  # the safe action alone


def test_it_enforces_the_bounds_and_reports_what_it_applied():
    rig = driving()
    rig.step(7, -1e30)
    rig.next_sample()
    assert rig.motors == rig.samples[-1][2][-2:].tolist() == [1, -1]


def test_the_slew_limit_starts_from_the_safe_action_and_does_not_delay_it():
    rig = Rig(slew=0.25)
    rig.request(Message.ARM)
    for expected in ([0.5, 0], [0.75, -0.25], [1, -0.5], [1, -0.75]):
        rig.step(1, -1)
        assert rig.motors == expected
    rig.request(Message.DISARM)
    assert rig.motors == [SAFE, SAFE]


def test_a_command_must_answer_the_latest_sample_once():
    rig = driving()
    old, latest = rig.next_sample(), rig.next_sample()
    rig.command(old, 1, 1)
    rig.command(latest + 1, 1, 1)
    rig.command(latest, 1)
    assert rig.motors == [0.5, -0.5]
    rig.command(latest, 0, 0)
    rig.command(latest, 1, 1)
    assert rig.motors == [0, 0] and (rig.status.rejected, rig.status.missed) == (4, 1)


def test_a_command_expires_even_if_the_board_has_not_sampled_again():
    rig = driving()
    number = rig.next_sample()
    rig.board.time_us.value += PERIOD
    rig.command(number, 1, 1)
    assert rig.motors == [0.5, -0.5]


def test_it_reports_the_age_from_sample_to_actuation():
    rig = driving()
    number = rig.next_sample()
    rig.jump(3456)
    rig.command(number, 1, 1)
    rig.next_sample()
    assert rig.samples[-1][1].latency_us == 3456


def test_after_a_stall_it_skips_ticks_and_keeps_its_grid():
    rig = driving()
    count, sampled_at = len(rig.samples), rig.status.time_us
    rig.jump(4 * PERIOD + 2000)
    rig.feed()
    assert len(rig.samples) == count + 1 and (rig.status.missed, rig.status.lateness_us) == (3, 3 * PERIOD + 2000)
    rig.next_sample()
    assert rig.status.time_us == sampled_at + 5 * PERIOD


def test_another_connection_cannot_command_it_and_a_new_host_trips_it():
    rig = driving()
    number = rig.next_sample()
    rig.connection += 1
    [(kind, _, body)] = rig.feed(rig.frame(Message.COMMAND, number, floats(1, 1)))
    assert (kind, body, rig.motors) == (Message.STRANGER, NUMBER.pack(7), [0.5, -0.5])
    rig.request(Message.HELLO)
    assert_tripped(rig, Trip.NEW_HOST)


def test_unknown_and_malformed_requests_are_refused():
    rig = Rig()
    assert rig.request(0x7F) == rig.request(Message.ARM, b"more") == RequestResult.BAD_REQUEST
    assert rig.request(Message.BEGIN_HIL, NUMBER.pack(0)) == RequestResult.WRONG_WIRING
    assert rig.status.state == State.DISARMED


def test_in_real_time_on_a_bad_line_only_answers_to_the_latest_sample_move_a_motor():
    """Long enough for the sample numbers to wrap."""
    interface = robot_interface(1, 1, period_us=1000)
    interface = replace(interface, actions=(replace(interface.actions[0], high=1e6),))
    faults = Faults(loss=0.0025, corruption=0.0025, duplication=0.0025, reordering=0.0025)
    to_host, to_board, reader = FaultyLine(faults, 0.003, 1), FaultyLine(faults, 0.003, 2), FrameReader()
    rig = Rig(interface)
    rig.request(Message.ARM)
    board, applied, ticks = rig.board, 0, 70_000
    for tick in range(1, ticks + 1):
        board.readings[0], before, calls = tick, board.motors[0], board.drive_calls.value
        board.time_us.value += 1000
        commands = b"".join(  # a careless host, which answers whatever it gets
            rig.frame(Message.COMMAND, HEADER.unpack_from(content)[1], content[BODY_AT : BODY_AT + 4])
            for content in reader.feed(to_host.carry(board.poll(), tick / 1e3))
        )
        board.poll(to_board.carry(commands, tick / 1e3))
        was_driven = board.drive_calls.value - calls
        assert was_driven <= 1 and board.motors[0] == (tick if was_driven else before)
        applied += was_driven
    assert board.status.state == State.ARMED and 0.98 * ticks < applied < 0.995 * ticks
    assert board.status.missed in (ticks - applied, ticks - applied - 1)

"""The guard's rules on a clock that the test moves, so that a busy machine cannot blur a bound."""

import math

import pytest

from hdedge.firmware_bridge.guard.device import DeviceFault, MotorLimits
from hdedge.firmware_bridge.guard.machine import BLIND_TURNS, Guard
from hdedge.firmware_bridge.guard.messages import ARM, COMMAND, DISARM, PAUSE, REPLY, RESUME, SAMPLE, TRIPPED
from hdedge.firmware_bridge.wire.protocol import State, Trip
from hdedge.runtime import ActionChannel, Channel, InputError, Interface

MS = 1_000_000


class Rig:
    """A Device with one motor, the clock, and the control process."""

    def __init__(self, hz=50, read_ms=0, timeout_ms=None, slew=math.inf):
        self.interface = Interface((Channel("angle"),), (ActionChannel("motor", safe=0.0),), round(1e6 / hz))
        self.limits = [MotorLimits(-1, 1, slew)]
        self.timeout_ms = timeout_ms
        self.readings = [0.0]
        self.motor = 0.0
        self.safe_at = None
        self.fails_to_stop = False
        self.now = 0
        self.sent = []
        self._read_ns = round(read_ms * MS)
        self.guard = Guard(self, "The rig", self.sent.append, lambda: self.now)

    def read(self):
        self.now += self._read_ns
        return self.readings

    def places(self):
        return [None]

    def start(self, actions):
        self.safe_at = None

    def write(self, actions):
        (self.motor,) = actions

    def make_safe(self, applied):
        if self.fails_to_stop:
            raise DeviceFault(Trip.CLASS_FAILED, "the brake is stuck")
        self.motor = 0.0
        self.safe_at = self.now

    def request(self, kind):
        self.guard.handle((kind, 1))
        assert self.sent[-1][0] == REPLY
        return self.sent[-1][2]

    def wait(self, ms):
        end = self.now + ms * MS
        while self.guard.wake_ns <= end:
            self.now = max(self.now, self.guard.wake_ns)
            self.guard.advance()
        self.now = max(self.now, end)

    def next_sample(self):
        """Its number."""
        count = len(self.sent)
        while len(self.sent) == count:
            self.now = max(self.now, self.guard.wake_ns)
            self.guard.advance()
        assert self.sent[-1][0] == SAMPLE
        return self.sent[-1][1]

    def drive(self, value, ticks=1):
        for _ in range(ticks):
            self.guard.handle((COMMAND, self.next_sample(), [value]))

    def trips(self):
        return [message[1] for message in self.sent if message[0] == TRIPPED]


def driven(**options):
    rig = Rig(**options)
    assert rig.request(ARM) is None
    rig.drive(0.5, ticks=3)
    return rig


@pytest.mark.parametrize("hz", [20, 30, 50, 100, 500])
@pytest.mark.parametrize("read_share", [0, 0.3, 0.9])
def test_the_safe_action_comes_within_150_ms_of_the_last_command_and_stays(hz, read_share):
    rig = driven(hz=hz, read_ms=read_share * min(1e3 / hz, 25))
    frozen_at = rig.now
    unanswered = rig.next_sample()
    rig.wait(1000)
    assert 95 * MS <= rig.safe_at - frozen_at <= 150 * MS
    assert [trip.reason for trip in rig.trips()] == [Trip.SILENCE]
    newest = [message[1] for message in rig.sent if message[0] == SAMPLE][-1]
    for number in (unanswered, newest, newest + 1):
        rig.guard.handle((COMMAND, number, [1.0]))
    assert rig.request(PAUSE).reason == rig.request(RESUME).reason == Trip.SILENCE
    assert rig.request(DISARM) is None and rig.request(RESUME).reason == Trip.SILENCE
    assert (rig.motor, rig.guard.state) == (0, State.TRIPPED)
    assert rig.request(ARM) is None
    rig.drive(0.25)
    assert rig.motor == 0.25


@pytest.mark.parametrize("hz", [2, 50])
def test_one_missed_period_is_no_trip_and_its_late_answer_is_ignored(hz):
    rig = driven(hz=hz)
    late = rig.next_sample()
    fresh = rig.next_sample()
    rig.guard.handle((COMMAND, late, [1.0]))
    assert rig.motor == 0.5
    rig.guard.handle((COMMAND, fresh, [-0.5]))
    rig.guard.handle((COMMAND, fresh, [1.0]))
    assert rig.motor == -0.5 and not rig.trips()


def test_answers_that_are_always_late_trip_it():
    rig = driven()
    number = rig.next_sample()
    for _ in range(6):
        rig.wait(20)
        rig.guard.handle((COMMAND, number, [1.0]))
        number += 1
    assert rig.motor == 0 and [trip.reason for trip in rig.trips()] == [Trip.SILENCE]


def test_a_command_is_held_to_the_bounds_and_the_slew_limit():
    rig = Rig(slew=20)
    rig.request(ARM)
    seen = []
    for wanted in (5, 5, 5, -5, 0.5):
        rig.drive(wanted)
        seen.append(rig.motor)
    assert seen == pytest.approx([0.4, 0.8, 1, 0.6, 0.5])


def test_an_action_that_is_not_finite_trips_it():
    rig = driven()
    rig.drive(math.nan)
    assert rig.motor == 0 and [trip.reason for trip in rig.trips()] == [Trip.ACTION_NOT_FINITE]


def test_turns_with_a_reading_missing_give_no_sample_and_in_the_end_trip_it():
    rig = driven()
    rig.readings = None
    count = len(rig.sent)
    rig.wait(20 * (BLIND_TURNS - 1))
    assert len(rig.sent) == count and rig.motor == 0.5
    rig.wait(20)
    assert rig.motor == 0 and [trip.reason for trip in rig.trips()] == [Trip.NO_READING]


def test_a_pause_lasts_as_long_as_is_needed():
    rig = driven()
    assert rig.request(PAUSE) is None
    rig.wait(60_000)
    assert rig.motor == 0 and rig.request(RESUME) is None
    rig.drive(0.25)
    assert rig.motor == 0.25


def test_a_safe_action_that_fails_is_told_and_tried_again():
    rig = driven()
    rig.fails_to_stop = True
    rig.wait(200)
    assert "cut the motors' power: the brake is stuck" in str(rig.trips()[0])
    rig.fails_to_stop = False
    rig.request(DISARM)
    assert rig.motor == 0


def test_a_timeout_shorter_than_two_periods_is_refused():
    with pytest.raises(InputError, match="at least 200"):
        Rig(hz=10, timeout_ms=100)

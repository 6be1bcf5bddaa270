"""Declared trips: what they mean on the host, and how they are stored."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from hdedge.runtime import Angle, InputError, Interface, OutOfRange, Policy, Reading, Stuck, Tilt
from hdedge.runtime.format.policy_file import join_sections, split_sections
from hdedge.runtime.interface.trip_checker import TripChecker
from support.models import plain_interface, random_policy, servo_interface, with_every_trip

PLAIN = plain_interface(3, 1)


def first_trip(interface, steps):
    """The step at which it trips, or None. A step is the arguments of `check`."""
    checker = TripChecker(interface)
    return next((index for index, step in enumerate(steps) if checker.check(*step)), None)


def test_a_reading_is_stuck_after_its_time_of_driving_in_either_direction():
    interface = replace(PLAIN, trips=[Stuck("obs1", "action0")])
    assert first_trip(interface, [([step, 7, 0], [-1]) for step in range(99)]) == 50
    assert first_trip(interface, [([0, 7, 0], [1], 5)] * 99) == 10
    assert first_trip(interface, [([0, 7, 0], [step % 2]) for step in range(200)]) == 99


def test_a_reading_that_moves_or_a_motor_that_idles_never_trips():
    interface = replace(PLAIN, trips=[Stuck("obs1", "action0")])
    assert first_trip(interface, [([0, step // 40, 0], [1]) for step in range(999)]) is None
    assert first_trip(interface, [([0, 7, 0], [0.5 * (-1) ** step]) for step in range(999)]) is None


def test_noise_within_the_tolerance_is_no_movement():
    steps = [([0, step % 3, 0], [1]) for step in range(99)]
    assert first_trip(replace(PLAIN, trips=[Stuck("obs1", "action0", tolerance=2)]), steps) == 50
    assert first_trip(replace(PLAIN, trips=[Stuck("obs1", "action0", tolerance=1.5)]), steps) is None


def test_a_servo_may_hold_still_anywhere_but_must_follow_a_new_command():
    interface = replace(servo_interface(), trips=[Stuck("elbow.pos", "elbow", effort=0.1)])
    holding = [([0, -1.9], [-2, 0])] * 500
    assert first_trip(interface, holding) is None
    assert first_trip(interface, holding + [([0, -1.9], [-1.7, 0])] * 99) == 549


def test_a_fall_trips_with_its_cause_and_a_reset_starts_afresh():
    tilt = Tilt("obs0", ("obs1", "obs2"))
    checker = TripChecker(replace(PLAIN, trips=[OutOfRange(tilt, -0.75, math.inf)]))
    for _ in range(2):
        checker.reset()
        found = [checker.check([-10, math.sin(-step / 10), math.cos(step / 10)], [0]) for step in range(9)]
        assert not any(found[:8]) and found[8].channel == 0 and "tilt from 'obs0' reached -0.8" in found[8].message


def test_trips_are_stored_whole_and_no_robot_needs_to_know_them():
    interface = with_every_trip(PLAIN)
    assert random_policy(interface).interface == interface
    assert Interface.from_json(json.loads(json.dumps(interface.to_json(), allow_nan=False))) == interface
    assert not interface.differences(PLAIN) and interface.to_bytes() == PLAIN.to_bytes()


def test_a_damaged_trip_is_refused_or_is_one_that_the_kernel_takes_too():
    sections = split_sections(random_policy(with_every_trip(PLAIN), 2).data)
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        payload = bytearray(sections[b"TRIP"])
        payload[rng.integers(len(payload))] = rng.choice([0, 1, 4, 0x7F, 0xFF, rng.integers(256)])
        try:
            Policy(join_sections(sections | {b"TRIP": bytes(payload)}), "c")
        except InputError:
            refused += 1
    assert 100 < refused < 300


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(PLAIN, trips=[Stuck("ob1", "action0")]), "Did you mean 'obs1'"),
        (lambda: replace(PLAIN, trips=[Stuck("obs1", "obs0")]), "needs an action channel"),
        (lambda: replace(PLAIN, trips=[OutOfRange(Reading("x"), 0, 1)]), "needs an observation channel"),
        (lambda: replace(PLAIN, period_us=0, trips=[Stuck("obs1", "action0")]), "control period"),
        (lambda: replace(PLAIN, trips=Stuck("obs1", "action0")), "must be a list"),
        (lambda: replace(PLAIN, trips=[Stuck("obs1", "action0")] * 513), "up to 512"),
        (lambda: Stuck(0, 0), "by their names"),
        (lambda: Stuck("x", "a", effort=1), "effort"),
        (lambda: Stuck("x", "a", seconds=0), "seconds"),
        (lambda: Stuck("x", "a", tolerance=math.nan), "tolerance"),
        (lambda: OutOfRange(Angle("x"), 0, 1), "a Reading, a Velocity or a Tilt"),
        (lambda: OutOfRange(Reading("x"), 1, 0), "low must be below high"),
        (lambda: OutOfRange(Reading("x"), None, 0), "math.inf"),
        (lambda: Interface.from_json(PLAIN.to_json() | {"trips": [{"kind": "Next"}]}), "newer hdedge"),
    ],
)
def test_a_faulty_trip_is_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        make()

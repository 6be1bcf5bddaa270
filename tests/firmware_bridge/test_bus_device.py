"""A bus's rules, behind the guard's real state machine and on a fake clock."""

import math
import random
from dataclasses import replace

import pytest

from hdedge.firmware_bridge import LinkError, Trip, TripError
from hdedge.firmware_bridge.buses.servo_protocol import SYNC_READ, SYNC_WRITE
from hdedge.firmware_bridge.guard.bus_device import DEFAULT_SLEW
from hdedge.firmware_bridge.guard.machine import Guard
from hdedge.firmware_bridge.guard.messages import ARM as ARM_REQUEST
from hdedge.firmware_bridge.guard.messages import COMMAND, DISARM, SAMPLE, GuardSample
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.runtime import ActionChannel, Channel, InputError, Interface
from support.servo_buses import ARM, ARM_FILE, KINDS, BusOnFakeClock, open_device, write_robot_toml

COUNT = 2 * math.pi / 4096
pytestmark = pytest.mark.parametrize("kind", KINDS)


class Rig:
    def __init__(self, kind, folder, monkeypatch, text=ARM_FILE, expected=ARM, ids=(3, 7), prepare=None, **options):
        self.bus = VirtualServoBus(kind, ids, **options)
        self.shoulder, self.elbow, *_ = self.bus.servos.values()
        if prepare:
            prepare(self)
        self.clock = BusOnFakeClock(monkeypatch, self.bus)
        self.device = open_device(kind, write_robot_toml(folder, text), expected)
        self.messages = []
        self.guard = Guard(self.device, "It", self.messages.append, lambda: math.ceil(self.clock.now * 1e9))

    def request(self, kind):
        self.guard.handle((kind, 0))
        self._raise_trip()

    def _raise_trip(self):
        messages = self.messages[:]
        self.messages.clear()
        for message in messages:
            if isinstance(message[-1], Exception):
                raise message[-1]
        return messages

    def tick(self, actions=(0.0, 0.0)):
        """Returns the readings that were acted on, if there were any."""
        self.clock.sleep(max(self.guard.wake_ns / 1e9 - self.clock.now, 0) + 1e-9)
        self.guard.advance()
        for message in self._raise_trip():
            if message[0] == SAMPLE:
                sample = GuardSample(*message[1:])
                self.guard.handle((COMMAND, sample.number, list(actions)))
                return list(sample.readings)
        return None

    def written(self, servo):
        writes = [(write.register, write.value) for write in servo.writes]
        servo.writes.clear()
        return writes


@pytest.fixture
def rig(kind, tmp_path, monkeypatch):
    return lambda *arguments, **options: Rig(kind, tmp_path, monkeypatch, *arguments, **options)


def test_a_tick_is_one_sync_read_and_one_sync_write_in_the_models_units(rig):
    rig = rig()
    rig.elbow.count = 1700
    rig.elbow.velocity = -1000
    rig.request(ARM_REQUEST)
    rig.clock.sent.clear()
    readings = rig.tick([0.1, 0.35])
    assert readings == pytest.approx([0, 200 * COUNT, 1000 * COUNT], rel=0.01)
    assert [request.instruction for request in rig.bus.requests_in(b"".join(rig.clock.sent))[0]] == [
        SYNC_READ,
        SYNC_WRITE,
    ]
    assert (rig.shoulder.goal, rig.elbow.goal) == (2048 + 65, 1900 - 228)


def test_arming_replaces_a_stale_goal_before_the_torque_and_nothing_is_written_before(rig, kind):
    rig = rig()
    rig.elbow["goal"] = 100
    for _ in range(10):
        rig.tick()
    assert rig.written(rig.elbow) == []
    rig.request(ARM_REQUEST)
    with_watchdog = [("watchdog", 0), ("goal", 2048), ("watchdog", 5), ("torque", 1)]
    assert rig.written(rig.elbow) == ([("goal", 2048), ("torque", 1)] if kind == "feetech" else with_watchdog)


def test_a_pose_outside_the_range_is_not_started_or_sent_to_its_safe_place(rig):
    rig = rig("safe = 0.0\n" + ARM_FILE + "range = [1000, 2000]\n")
    with pytest.raises(TripError, match=r"'elbow' \(id 7\) is at the count 2048, outside its range of 1000 to 2000"):
        rig.request(ARM_REQUEST)
    assert rig.written(rig.shoulder) == rig.written(rig.elbow) == []


def test_a_start_that_fails_half_way_leaves_no_torque(rig, monkeypatch):
    rig = rig("safe = 0.5\n" + ARM_FILE)
    monkeypatch.setattr(rig.elbow, "store", lambda address, data: 0)
    rig.elbow["goal"] = 100
    with pytest.raises(TripError, match=r"'elbow' \(id 7\) did not confirm its pose"):
        rig.request(ARM_REQUEST)
    assert not rig.shoulder.torque and rig.shoulder.goal == 2048


def test_goals_keep_to_the_slew_limit_and_the_range(rig):
    rig = rig(ARM_FILE + "range = [1800, 2100]\nslew = 1\n")
    rig.request(ARM_REQUEST)
    rig.tick([2, 2])
    assert (rig.shoulder.goal, rig.elbow.goal) == (2048 + round(DEFAULT_SLEW * 0.02 / COUNT), 2048 - 13)
    for _ in range(50):
        rig.tick([2, 2])
    assert rig.elbow.goal == 1800


@pytest.mark.parametrize(("safe", "torque", "goal"), [("'hold'", True, 2081), ("'off'", False, 2081), (-1, True, 1396)])
def test_the_safe_action_stays_and_no_goal_follows_it(rig, safe, torque, goal):
    rig = rig(f"safe = {safe}\n{ARM_FILE}")
    rig.request(ARM_REQUEST)
    rig.tick([0.05, 0])
    rig.request(DISARM)
    rig.written(rig.shoulder)
    for _ in range(10):
        rig.tick()
    rig.guard.shut_down()
    rig.clock.sleep(1)
    assert (rig.shoulder.torque, rig.shoulder.goal, rig.written(rig.shoulder)) == (torque, goal, [])


@pytest.mark.parametrize("name", ["shoulder", "elbow"])
def test_four_silent_turns_are_passed_over_and_the_fifth_trips_by_name(rig, name):
    rig = rig()
    rig.request(ARM_REQUEST)
    getattr(rig, name).is_silent = True
    assert [rig.tick() for _ in range(4)] == [None] * 4
    getattr(rig, name).is_silent = False
    assert rig.tick()
    getattr(rig, name).is_silent = True
    began = rig.clock.now
    assert [rig.tick() for _ in range(4)] == [None] * 4
    with pytest.raises(TripError, match=rf"the servo '{name}' \(id \d\) did not answer for 5 turns") as trip:
        rig.tick()
    assert trip.value.reason == Trip.NO_READING and rig.clock.now - began < 0.15


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("overload", Trip.SERVO_FAULT, "reports overload"),
        ("heat", Trip.SERVO_HOT, "reports overheating"),
        (None, Trip.SERVO_HOT, "is overheating: 66 °C"),
    ],
)
def test_heat_and_overload_trip_by_name_and_cut_that_servos_torque(rig, fault, reason, words):
    rig = rig("safe = 0.0\n" + ARM_FILE)
    rig.request(ARM_REQUEST)
    rig.elbow.faults = {fault} - {None}
    rig.elbow.temperature = 30 if fault else 66
    with pytest.raises(TripError, match=rf"'elbow' \(id 7\) {words}") as trip:
        for _ in range(3):
            rig.tick()
    assert trip.value.reason == reason
    assert rig.shoulder.torque and not rig.elbow.torque
    with pytest.raises(TripError, match=words):
        rig.request(ARM_REQUEST)
    assert not rig.elbow.torque


def test_one_false_temperature_is_no_trip_but_heat_cuts_a_servo_that_holds(rig):
    rig = rig()
    rig.request(ARM_REQUEST)
    for temperature in (150, 30, 150, 150, 30):
        rig.elbow.temperature = temperature
        assert rig.tick()
    rig.request(DISARM)
    assert rig.elbow.torque
    rig.elbow.temperature = 70
    for _ in range(3):
        rig.tick()
    assert not rig.elbow.torque


def test_a_watchdog_that_ran_out_is_a_trip_and_arming_clears_it(rig, kind):
    rig = rig()
    rig.request(ARM_REQUEST)
    rig.tick()
    rig.clock.sleep(0.3)  # the guard is frozen
    if kind == "dynamixel":
        with pytest.raises(TripError, match="the bus watchdog stopped the servos 'shoulder'"):
            rig.tick()
        rig.request(ARM_REQUEST)
    rig.tick([0.1, 0])
    assert rig.shoulder.goal == 2048 + 65


@pytest.mark.parametrize("late_turns", [1, 2, 6])
def test_no_damaged_or_late_reply_passes_for_fresh(rig, late_turns):
    names = [f"joint{number}" for number in range(1, 5)]
    text = "".join(f"[motors.{name}]\nid = {name[5:]}\nzero = 0\nsign = 1\n" for name in names)
    actions = tuple(ActionChannel(name, low=0, high=6.28, rest=3) for name in names)
    expected = Interface(tuple(Channel(f"{name}.pos") for name in names), actions, 20_000)
    faults = Faults(loss=0.007, corruption=0.007, duplication=0.01, reordering=0.01, baud=1_000_000)
    rig = rig(text, expected, range(1, 5), faults=faults, echo=True, late_s=0.02 * late_turns, keep_writes=False)
    rig.request(ARM_REQUEST)
    rng = random.Random(late_turns)
    acted = 0
    for _ in range(1000):
        for servo in rig.bus.servos.values():
            servo.count = rng.randrange(4096)
        if readings := rig.tick([3] * 4):
            assert [round(reading / COUNT) for reading in readings] == [each.count for each in rig.bus.servos.values()]
            acted += 1
    assert 850 < acted < 950


def test_with_no_policy_the_channels_are_the_files_and_each_servo_rests_where_it_is(rig):
    interface = rig(expected=None).device.interface
    assert interface.names == (["shoulder.pos", "elbow.pos", "shoulder.vel", "elbow.vel"], ["shoulder", "elbow"])
    assert [(each.rest, each.safe) for each in interface.actions] == [
        (0, "hold"),
        (pytest.approx(-148 * COUNT), "hold"),
    ]


def test_a_gear_and_a_sensors_own_name_are_followed(rig):
    elbow = ActionChannel("elbow", low=-2, high=2, rest=0.0, reading="bend_pos", gear=2)
    rig = rig(expected=Interface((Channel("bend_pos", "rad"), Channel("bend_vel")), (ARM.actions[0], elbow), 20_000))
    rig.request(ARM_REQUEST)
    assert rig.elbow.goal == 2048
    assert rig.tick([0, -0.4]) == pytest.approx([-148 * COUNT, 0])
    assert rig.elbow.goal == 1900 + 130


def _set(register, value):
    return {"prepare": lambda rig: rig.elbow.__setitem__(register, value)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": ARM_FILE.replace("elbow", "wrist")}, "no motor for 'elbow'; the policy has no action for 'wrist'"),
        ({"ids": (3, 8)}, r"'elbow' \(id 7\) does not answer; the ids on the bus are 3, 8"),
        ({"ids": (30, 40)}, "the ids on the bus are 30, 40"),
        ({"text": ARM_FILE + "homing_offset = 12"}, "has the homing offset 0, and was calibrated with 12"),
        ({"text": ARM_FILE + "range = [2500, 3000]"}, "'elbow' can move from -1.69 to -0.92, and the policy's rest"),
        ({"text": ARM_FILE + "safe = 2.5"}, "its safe action is 2.5"),
        ({"text": "hz = 100\n" + ARM_FILE}, "its hz is 100, and the policy's is 50"),
        ({"text": "baud = 9600\n" + ARM_FILE}, "cannot keep 50 Hz: at 9,600 baud"),
        ({"expected": replace(ARM, observations=(Channel("gyro.x"),))}, "nothing gives the readings 'gyro.x'"),
        ({"expected": replace(ARM, actions=(ActionChannel("elbow"),))}, "another kind of action for 'elbow'"),
        (_set("mode", 1), "is in mode 1, not position mode"),
        (_set("model", 9), "is of model 9"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_difference(rig, options, message):
    with pytest.raises(InputError, match=message):
        rig(**options)


def test_an_echo_is_not_taken_for_a_servo(rig):
    def unplug(rig):
        rig.shoulder.is_silent = True
        rig.elbow.is_silent = True

    with pytest.raises(LinkError, match="servo answers on bus at any baud rate"):
        rig(prepare=unplug, echo=True)

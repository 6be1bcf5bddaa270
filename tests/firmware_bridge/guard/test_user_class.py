"""`--port FILE.py:CLASS`, through a real guard process."""

import csv
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from hdedge.common.trust import named_by_user
from hdedge.firmware_bridge import LinkError, SerialRobot, Trip, TripError, dry_run, monitor, run_on_robot
from hdedge.firmware_bridge.doctor import diagnose
from hdedge.firmware_bridge.gym_env import SerialRobotEnv
from hdedge.firmware_bridge.port_names import parse_port
from hdedge.runtime import ActionChannel, Channel, CheckError, InputError, Interface, OutOfRange, Reading
from support.boards import wait_until
from support.drivers import port
from support.models import random_policy

ROVER = Interface((Channel("right.vel"), Channel("left.vel")), (ActionChannel("left"), ActionChannel("right")), 20_000)
# As `hdedge new` makes an arm: the gripper is hardly moved, and is not read.
ARM = Interface(
    (Channel("shoulder.pos", "rad"),),
    (
        ActionChannel("shoulder", low=-1, high=1, safe="hold", rest=0.75),
        ActionChannel("gripper", low=-0.02, high=0.02, safe="hold", rest=0.0),
    ),
    20_000,
)


def drive(robot, action, until=lambda: False):
    """Only an error ends it, unless `until` does."""
    while not until():
        robot.observe()
        robot.act(action)


def test_a_run_has_consent_a_limit_and_a_log(bench):
    policy = random_policy(ROVER)
    log = bench.folder / "log.csv"
    with pytest.raises(InputError, match="not armed"):
        run_on_robot(policy, port("Rover"), arm=False, log=log)
    assert bench.names() == ["open", "close"] and not log.exists()
    run = run_on_robot(policy, port("Rover"), arm=True, steps=20, limit=0.01, log=log)
    assert (run.loop.steps, run.hz) == (20, 50)
    assert bench.names()[2:5] == ["open", "start", "write"] and bench.names()[-2:] == ["stop", "close"]
    wanted = policy.act([-0.5, 0.25])
    assert abs(wanted[0]) > 0.01 and set(bench.written("left")) == {float(np.float32(np.sign(wanted[0]) * 0.01))}
    with log.open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 20 and {(row["obs:left.vel"], row["obs:right.vel"]) for row in rows} == {("0.25", "-0.5")}
    assert max(abs(float(row["applied:left"])) for row in rows) == pytest.approx(0.01)


def test_a_dry_run_and_doctor_only_read(bench):
    policy = random_policy(ROVER)
    assert dry_run(policy, port("Rover"), steps=5).loop.steps == 5
    checks = {check.name: check for check in diagnose(port=port("Rover"))}
    assert checks["readings"].passed and checks["safe action"].detail == "left off, right off"
    assert bench.names() == ["open", "close"] * 2


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("Rover", {"observations": (Channel("left.speed"),)}, r"lacks \['left.speed'\]"),
        ("Rover", {"actions": (ActionChannel("left"),)}, r"its actions are \['left', 'right'\]"),
        ("Rover", {"actions": (ActionChannel("left", high=12), ActionChannel("right"))}, "'left' takes -1 to 1"),
        ("Bare", {}, "no safe action for 'left'"),
        ("Rovr", {}, "no function or class 'Rovr'.*Rover"),
    ],
)
def test_a_class_that_does_not_fit_is_refused(bench, name, changes, message):
    with pytest.raises(InputError, match=message):
        SerialRobot(port(name), replace(ROVER, **changes))
    assert not {"start", "write"} & set(bench.names())


def test_each_fault_of_the_class_trips_it_by_name_until_it_is_armed_again(bench):
    faults = [
        ("read raise", Trip.CLASS_FAILED, r"Rover.read\(\) raised OSError at line \d+ of drivers.py: the I2C bus"),
        ("write raise", Trip.CLASS_FAILED, r"Rover.write\(\) raised OSError"),
        ("read exit", Trip.CLASS_FAILED, "raised SystemExit"),
        ("read list", Trip.CLASS_FAILED, "a number for each reading by its name"),
        ("read short", Trip.CLASS_FAILED, "left out 'right.vel'"),
        ("read nan", Trip.READING_NOT_FINITE, "'left.vel' is not finite"),
        ("read none", Trip.NO_READING, "None for 5 turns"),
    ]
    with SerialRobot(port("Rover"), ROVER) as robot:
        for fault, reason, message in faults:
            robot.arm()
            bench.set_fault(fault)
            with pytest.raises(TripError, match=message) as trip:
                drive(robot, [1, 1])
            assert trip.value.reason == reason and bench.names()[-1] == "stop"
            bench.set_fault("")
            with pytest.raises(TripError, match=message):
                robot.resume()
            assert bench.names()[-1] == "stop"
        bench.set_fault("start raise")
        with pytest.raises(TripError, match=r"start\(\) raised"):
            robot.arm()
        assert bench.names()[-2:] == ["start", "stop"]


@pytest.mark.parametrize("method", ["read", "write"])
def test_a_call_that_hangs_is_stopped_from_another_thread(bench, method):
    with SerialRobot(port("Impatient"), ROVER) as robot:
        robot.arm()
        bench.set_fault(f"{method} hang")
        with pytest.raises(TripError, match=rf"{method}\(\) did not return within 1,000 ms"):
            drive(robot, [1, 1])
        wait_until(lambda: "stop" in bench.names())
        bench.set_fault("")
    assert "write" not in bench.names()[bench.names().index("stop") :]


def test_a_guard_that_dies_is_followed_by_one_that_stops_the_motors(bench):
    with SerialRobot(port("Rover"), ROVER) as robot:
        robot.arm()
        bench.set_fault("write crash")
        with pytest.raises(LinkError, match="A new one has applied the safe action"):
            drive(robot, [1, 1])
    assert bench.names()[-4:] == ["write", "open", "stop", "close"]


def test_a_guard_that_is_told_to_end_stops_the_motors_first(bench):
    with SerialRobot(port("Rover"), ROVER) as robot:
        robot.arm()
        os.kill(bench.guard_id(), signal.SIGTERM)
        with pytest.raises(TripError, match="ended by SIGTERM"):
            drive(robot, [1, 1])
    assert bench.names()[-2:] == ["stop", "close"]


def test_a_class_gives_its_own_channels_slew_limit_and_safe_action(bench):
    with SerialRobot(port("Gentle"), hz=25) as robot:
        assert robot.interface.names == (["left.vel", "right.vel"], ["left", "right"])
        assert robot.read().tolist() == [0.25, -0.5]
        robot.arm()
        drive(robot, [-3, 3], until=lambda: len(bench.written("left")) >= 7)
        robot.pause()
        robot.disarm()
        with pytest.raises(CheckError, match="refused to resume: it is disarmed"):
            robot.resume()
    assert bench.written("left")[:7] == pytest.approx([-0.075, -0.275, -0.475, -0.675, -0.875, -1, -1])
    assert bench.written("right")[0] == 1
    assert bench.calls()[-3:-1] == [("write", {"left": 0.125, "right": 0}), ("stop", None)]


def test_a_policys_trip_stops_a_class(bench):
    tripping = replace(ROVER, trips=[OutOfRange(Reading("left.vel"), -0.1, 0.1)])
    with pytest.raises(TripError, match=r"left\.vel"):
        run_on_robot(random_policy(tripping), port("Rover"), arm=True)
    assert bench.names() == ["open", "start", "stop", "close"]


def test_a_servo_outside_the_policys_bounds_is_not_started_unless_its_range_is_known(bench):
    with SerialRobot(port("Arm"), ARM) as robot, pytest.raises(TripError, match=r"'gripper' is at 0\.5") as trip:
        robot.arm()
    assert trip.value.reason == Trip.SERVO_OUT_OF_BOUNDS and bench.names() == ["open", "close"]


@pytest.mark.parametrize(("limit", "nearest"), [(1, 0.0), (0.2, 0.5 - 0.2 * 0.26)])
def test_a_parked_servo_starts_where_it_is_and_comes_slowly_within_the_limit(bench, limit, nearest):
    with SerialRobot(port("MeasuredArm"), ARM, limit=limit) as robot:
        robot.arm()
        assert bench.calls()[1:] == [("write", {"shoulder": 0.75, "gripper": 0.5}), ("start", None)]
        drive(robot, [0.75, 0], until=lambda: bench.written("gripper")[-1] == pytest.approx(nearest))
        count = len(bench.written("gripper"))
        drive(robot, [0.75, 0], until=lambda: len(bench.written("gripper")) > count + 3)
    path = bench.written("gripper")
    assert path[1] > 0.45 and min(path) == pytest.approx(nearest)
    assert np.median(np.abs(np.diff(path))) <= 0.52 / 100 + 1e-6  # a late command's step is added to the next


def test_a_position_servo_has_a_slew_limit_by_default(bench):
    with SerialRobot(port("Arm"), replace(ARM, actions=ARM.actions[:1])) as robot:
        robot.arm()
        drive(robot, [-1], until=lambda: len(bench.written("shoulder")) >= 4)
    assert bench.written("shoulder")[:4] == pytest.approx([0.75, 0.55, 0.35, 0.15])


def test_a_robot_file_adds_a_source_once_that_is_trusted(bench, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder))
    source = bench.folder / "compass.py"
    source.write_text("from support.drivers import Compass\n")
    robot_file = bench.folder / "robot.toml"
    robot_file.write_text('[sources.compass]\nclass = "compass.py:Compass"\nheading = 1.5\n')
    with pytest.raises(InputError, match=r"not imported.\n.*--trust .*compass.py:Compass"):
        SerialRobot(port("Rover"), robot=robot_file)
    named_by_user(f"{source}:Compass")
    with SerialRobot(port("Rover"), robot=robot_file) as robot:
        assert robot.read().tolist() == [0.25, -0.5, 1.5]
    robot_file.write_text("safe = 0\n" + robot_file.read_text())
    with pytest.raises(InputError, match=r"may only add \[sources\], and it has 'safe'"):
        SerialRobot(port("Rover"), robot=robot_file)


def test_a_class_is_a_gymnasium_environment(bench):
    with SerialRobotEnv(port("Rover"), lambda observation, action: observation["left.vel"], max_episode_steps=3) as env:
        env.arm()
        for _ in range(2):
            env.reset()
            assert [env.step([0.5, 0.5])[1:4] for _ in range(3)] == [(0.25, False, False)] * 2 + [(0.25, False, True)]
            assert bench.names()[-1] == "stop"
    assert bench.names().count("start") == 2


@pytest.mark.parametrize(
    ("text", "kind", "address"),
    [
        ("/dev/serial/by-path/pci-0000:00:14.0", "board", None),
        ("socket://localhost:1", "board", None),
        ("COM3", "board", None),
        ("Feetech:COM3", "feetech", "COM3"),
        ("dynamixel:/dev/ttyUSB0", "dynamixel", "/dev/ttyUSB0"),
        (r"C:\robot\driver.py:Rover", "class", None),
    ],
)
def test_a_port_is_told_by_its_name(text, kind, address):
    assert parse_port(text) == (kind, address or text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feetec:COM3", "feetech"),
        ("feetech:", "adapter's port"),
        ("driver.py", "Name the class"),
        ("feetech:COM3", "needs a board"),
    ],
)
def test_a_wrong_port_gets_a_remedy(text, message):
    with pytest.raises(InputError, match=message):
        monitor(text)

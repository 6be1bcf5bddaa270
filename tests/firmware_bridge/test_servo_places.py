"""`--limit` and arming, for servos whose place is not simply the reading NAME.pos."""

import numpy as np
import pytest

from hdedge.firmware_bridge import SerialRobot, run_on_robot
from hdedge.firmware_bridge.wire.protocol import State, TripError
from hdedge.runtime import ActionChannel, Channel, Interface
from hdedge.runtime.control.log import read_log
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import simulated_robot
from support.models import random_policy
from support.robots import ARM_POSE, BoardOnFakeClock, write_arm


def servo(sensor="elbow.pos", **declared):
    return Interface((Channel(sensor, "rad"),), (ActionChannel("elbow", low=-2, high=2, **declared),), 10_000)


def path_of(robot, action, steps):
    """What the board applies at each step of an episode that has just begun."""
    robot.observe()
    applied = []
    for _ in range(steps):
        robot.act([action])
        robot.observe()
        applied.append(float(robot.sample.action[0]))
    return np.array(applied)


@pytest.mark.parametrize(
    ("interface", "place"),
    [
        (servo(safe="hold", rest=0.0, gear=2), 1.2),
        (servo(safe="off", rest=0.0, gear=-2), -1.2),
        (servo("angle", safe="hold", rest=0.0, reading="angle"), 0.6),
    ],
)
def test_the_window_centres_on_a_geared_or_otherwise_named_joint(monkeypatch, interface, place):
    BoardOnFakeClock(monkeypatch, interface).board.readings[:] = 0.6
    with SerialRobot("port", random_policy(interface).interface, limit=0.1) as robot:
        robot.arm()
        path = path_of(robot, 0, 30)
    assert abs(path[0] - place) < 0.021 and abs(path[-1] - place) == pytest.approx(0.2)


def test_a_limp_servo_is_known_by_its_board_where_no_policy_declares_it(monkeypatch):
    BoardOnFakeClock(monkeypatch, servo(safe="off", rest=0.0)).board.readings[:] = 1.5
    with SerialRobot("port", limit=0.1) as robot:
        robot.arm()
        assert path_of(robot, 0, 5) == pytest.approx(1.3)


def test_a_joint_that_was_moved_out_of_its_window_by_hand_comes_back_slowly(monkeypatch):
    interface = servo(safe="off", rest=0.0)
    board = BoardOnFakeClock(monkeypatch, interface).board
    board.readings[:] = 1.5
    with SerialRobot("port", interface, limit=0.1) as robot:
        robot.arm()
        path_of(robot, 0, 5)
        robot.pause()
        board.readings[:] = 0
        robot.resume()
        path = path_of(robot, 0, 80)
    assert np.abs(np.diff([0, *path])).max() < 0.021 and path[-1] == pytest.approx(1.3)


@pytest.mark.parametrize("safe", ["hold", "off"])
@pytest.mark.parametrize("gear", [1, -2])
def test_a_servo_outside_its_bounds_trips_before_it_moves_and_one_just_beyond_them_arms(monkeypatch, safe, gear):
    interface = servo(safe=safe, rest=0.0, gear=gear)
    board = BoardOnFakeClock(monkeypatch, interface).board
    board.readings[:] = 2.5 / gear
    with pytest.raises(TripError, match="the servo 'elbow' is outside its action's bounds"):
        run_on_robot(random_policy(interface), "port", arm=True, steps=5)
    assert board.status.state != State.ARMED and not board.powered.any()
    board.readings[:] = 2.15 / gear
    with SerialRobot("port", interface) as robot:
        robot.arm()
        assert np.abs(np.diff([2, *path_of(robot, 0, 30)])).max() < 0.021


def test_a_simulated_arm_with_gears_a_delay_and_no_safe_action_stays_within_its_limit(tmp_path):
    env = write_arm(tmp_path)
    model, script = tmp_path / "arm.xml", tmp_path / "arm.py"
    model.write_text(model.read_text().replace('<position joint="elbow"/>', '<position joint="elbow" gear="1.5"/>'))
    script.write_text(script.read_text().replace('safe_action="hold"', 'observe=["shoulder.vel", "elbow.pos"]'))
    with Task(EnvSpec.named_by_user(env)) as task:
        policy = random_policy(task.interface)
    with simulated_robot(tmp_path / "robot", "--env", env, "--env-arg", "action_delay=20"):
        run_on_robot(policy, str(tmp_path / "robot"), arm=True, limit=0.1, steps=100, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert np.abs(log["applied:shoulder"] - ARM_POSE[0]).max() <= 0.2001
    assert np.abs(log["applied:elbow"] - 1.5 * ARM_POSE[1]).max() <= 0.2001
    assert np.abs(log["obs:elbow.pos"] - ARM_POSE[1]).max() < 0.15

"""`record`, against the real firmware on a pseudo-terminal."""

import json
import signal
from contextlib import contextmanager

import numpy as np
import pytest

from hdedge.firmware_bridge.wire.protocol import State
from hdedge.runtime import ActionChannel, Channel, InputError, Interface
from hdedge.runtime.control.log import read_log
from hdedge.workflows import record
from support.adapting import PLAIN_HDEDGE
from support.boards import served, wait_until
from support.commands import hdedge, hdedge_json, start_hdedge
from support.robots import ARM_POSE, write_arm
from support.servo_buses import ARM_FILE, bus_robot, write_robot_toml

PERIOD_S = 0.02
CARTS = Interface(
    (Channel("a.pos", "m"), Channel("b.pos", "m")),
    (ActionChannel("a", safe=0.0), ActionChannel("b", safe=0.0)),
    20_000,
)
SERVO = Interface((Channel("elbow.pos", "rad"),), (ActionChannel("elbow", "rad", -2, 2, safe="hold"),), 20_000)
CONTROLLER = """
class Counter:
    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return [0.5, self.steps / 1000]
"""


@contextmanager
def carts(is_put_back=False):
    """Two masses with no friction, each with a motor. `is_put_back` says whether a stop returns them to the start."""
    speeds = np.zeros(2)
    robot = None

    def sample():
        if robot and robot.board.status.state == State.ARMED:
            speeds[:] += 10 * PERIOD_S * robot.board.applied
            robot.board.readings[:] += PERIOD_S * speeds
        elif robot and is_put_back:
            robot.board.readings[:] = speeds[:] = 0

    with served(CARTS, on_sample=sample) as board:
        robot = board
        yield board


def task(folder, rail, more=""):
    path = folder / "task.py"
    path.write_text(f"def terminated(observation):\n    return abs(observation['a.pos']) > {rail}\n{more}")
    return str(path)


def test_motors_move_alone_and_then_together_within_the_limit_and_do_not_wander(tmp_path):
    out = tmp_path / "log.csv"
    with carts() as robot:
        flags = ("--port", robot.port, "--env", task(tmp_path, 1), "--seconds", 30, "--out", out)
        result = hdedge_json("record", *flags, "--arm", command=PLAIN_HDEDGE)
        assert robot.board.status.state == State.DISARMED
    log = read_log(out)
    assert (result["steps"], result["episodes"], result["limit"], result["still"]) == (1500, 1, 0.1, [])
    assert np.allclose(np.diff(log["time_s"]), PERIOD_S)
    reach = np.abs([log["applied:a"], log["applied:b"]]).reshape(2, 3, 500).max(2)
    assert np.allclose(reach, [[0.1, 0, 0.1], [0, 0.1, 0.1]])
    assert abs(np.corrcoef(log["applied:a"][1000:], log["applied:b"][1000:])[0, 1]) < 0.5
    assert np.abs(log["obs:a.pos"]).max() > 0.03 > abs(log["obs:a.pos"][-1])


def test_a_servo_needs_no_task_and_moves_about_its_place_without_a_jump(tmp_path):
    with served(SERVO) as robot:
        robot.do(lambda: robot.board.applied.fill(1.8))
        robot.do(lambda: robot.board.readings.fill(1.8))
        result = record(robot.port, tmp_path / "log.csv", arm=True, seconds=10)
    places = read_log(result.log)["applied:elbow"]
    assert places[0] == pytest.approx(1.8, abs=0.01)
    assert 1.8 - 0.3 * 2 - 1e-6 <= places.min() < 1.4 and places.max() <= 2
    assert np.abs(np.diff(places)).max() / PERIOD_S < 2
    assert result.still == ["elbow.pos"]


def test_nothing_moves_and_no_log_is_left_without_a_task_or_consent(tmp_path):
    out = tmp_path / "log.csv"
    with carts() as robot:
        with pytest.raises(InputError, match=r"bounds its effort.*--env"):
            record(robot.port, out, arm=True)
        with pytest.raises(InputError, match="not armed"):
            record(robot.port, out, arm=False, env=task(tmp_path, 1))
        assert not robot.board.readings.any() and not out.exists()
        out.write_text("mine")
        with pytest.raises(InputError, match="exists"):
            record(robot.port, out, arm=True, env=task(tmp_path, 1))
    assert out.read_text() == "mine"


def test_it_stops_at_the_end_condition_and_does_not_start_there(tmp_path):
    with carts() as robot:
        flags = ("--port", robot.port, "--env", task(tmp_path, 0.01), "--arm", "--out")
        done = hdedge("record", *flags, tmp_path / "log.csv", status=1)
        assert 0.01 < abs(robot.board.readings[0]) < 0.02
        again = hdedge("record", *flags, tmp_path / "again.csv", status=1)
    assert "stopped after" in done.stderr and "end condition" in again.stderr
    assert 0.005 < np.abs(read_log(tmp_path / "log.csv")["obs:a.pos"]).max() <= 0.01
    assert not (tmp_path / "again.csv").exists()


def test_a_controller_gets_noise_and_its_reset_in_each_episode(tmp_path):
    (tmp_path / "mine.py").write_text(CONTROLLER)
    with carts(is_put_back=True) as robot:
        controller = f"{tmp_path / 'mine.py'}:Counter"
        result = record(robot.port, tmp_path / "log.csv", arm=True, policy=controller, env=task(tmp_path, 5), seconds=6)
    log = read_log(result.log)
    starts = np.flatnonzero(np.diff(log["episode"], prepend=-1))
    assert len(starts) == result.episodes > 2 and result.stopped is None
    assert np.allclose(log["action:b"][starts], 0.001)
    assert 0.05 < np.abs(log["action:a"] - 0.5).max() <= 0.1


def test_an_interrupt_loses_no_row(tmp_path):
    out = tmp_path / "log.csv"
    with carts() as robot:
        flags = ("--port", robot.port, "--env", task(tmp_path, 1), "--seconds", 3600, "--out", out)
        process = start_hdedge("record", *flags, "--arm", "--json")
        wait_until(lambda: out.exists() and out.stat().st_size > 10_000)
        process.send_signal(signal.SIGTERM)
        output, _ = process.communicate(timeout=60)
        assert process.returncode == 130 and robot.board.status.state == State.DISARMED
    steps = read_log(out)["step"]
    assert np.array_equal(steps, np.arange(len(steps)))
    assert len(steps) - json.loads(output)["steps"] in (0, 1)


def test_a_servo_bus_is_recorded_with_its_robot_file_alone(tmp_path):
    robot = write_robot_toml(tmp_path, f"timeout_ms = 9000\n{ARM_FILE}")
    with bus_robot("feetech", write_arm(tmp_path), tmp_path / "bus", "--robot", robot):
        result = record(f"feetech:{tmp_path / 'bus'}", tmp_path / "log.csv", arm=True, robot=robot, seconds=1.5)
    log = read_log(result.log)
    assert (result.steps, result.limit, result.stopped) == (75, 0.3, None)
    assert log["action:shoulder"][0] == pytest.approx(ARM_POSE[0], abs=0.01)
    assert np.ptp(log["obs:shoulder.pos"]) > 0.05

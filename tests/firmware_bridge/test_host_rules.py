"""What the host does for any robot: the limit, the time between samples, the applied action, trips and warnings."""

import pickle
import signal
import time
import warnings
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge import SerialRobot, Trip, TripError, dry_run, monitor, run_on_robot
from hdedge.firmware_bridge.doctor import diagnose
from hdedge.firmware_bridge.gym_env import SerialRobotEnv
from hdedge.firmware_bridge.hil import run_hil
from hdedge.firmware_bridge.wire.protocol import State
from hdedge.runtime import (
    ActionChannel,
    Channel,
    FrontEnd,
    InputError,
    Interface,
    LastAction,
    OutOfRange,
    Policy,
    Reading,
    Stuck,
    Velocity,
)
from hdedge.runtime.control.log import read_log
from hdedge.runtime.format.policy_file import encode
from hdedge.sim import evaluate
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import SAFE, robot_interface, simulated_robot
from support.commands import hdedge
from support.models import random_policy
from support.robots import ARM_POSE, WHEEL, BoardOnFakeClock, Wheel, saved, wheel_policy, with_meta, write_arm

SERVO = Interface((Channel("elbow.pos", "rad"),), (ActionChannel("elbow", low=-2, high=2, safe="hold"),), 10_000)
GATE = {"passed": True, "episodes": 20, "keep": 0.95, "return_mean": 9, "teacher_return": 9, "idle_return": 0}


def with_servo(**changes):
    return replace(SERVO, actions=(replace(SERVO.actions[0], **changes),))


def drive(robot, action, steps=1):
    """What the board applied for each step."""
    applied = []
    for _ in range(steps):
        robot.act([action])
        robot.observe()
        applied.append(float(robot.sample.action[0]))
    return applied


def test_a_limited_arm_stays_near_where_it_was_armed_for_one_host_after_another(tmp_path):
    env = write_arm(tmp_path)
    with Task(EnvSpec.named_by_user(env)) as task:
        interface = task.interface
    released = replace(interface, actions=tuple(replace(channel, rest=None) for channel in interface.actions))
    with simulated_robot(tmp_path / "robot", "--env", env):
        for number, each in enumerate((interface, released, interface)):
            log = tmp_path / f"{number}.csv"
            run_on_robot(random_policy(each), str(tmp_path / "robot"), arm=True, limit=0.1, steps=100, log=log)
            columns = read_log(log)
            for name, armed_at in zip(("shoulder", "elbow"), ARM_POSE, strict=True):
                assert columns[f"obs:{name}.pos"][0] == pytest.approx(armed_at)
                assert 0.05 < np.abs(columns[f"applied:{name}"] - armed_at).max() <= 0.2001
                assert np.abs(columns[f"obs:{name}.pos"] - armed_at).max() < 0.22


@pytest.mark.parametrize(("on_board", "expected"), [(SERVO, None), (with_servo(safe="off"), with_servo(rest=1.5))])
def test_the_window_centres_on_a_joint_that_the_board_never_drove_and_then_stays(monkeypatch, on_board, expected):
    line = BoardOnFakeClock(monkeypatch, on_board)
    line.board.readings[:] = 1.5
    with SerialRobot("port", expected, limit=0.1) as robot:
        for begin in (robot.arm, robot.resume, robot.arm):
            begin()
            robot.observe()
            assert drive(robot, 2, 20)[-1] == pytest.approx(1.55)
            assert drive(robot, -2, 20)[-1] == pytest.approx(1.3)
            robot.pause()
            line.board.readings[:] = 1.3


def test_a_slew_limit_that_would_start_far_from_the_joint_is_refused(monkeypatch):
    line = BoardOnFakeClock(monkeypatch, SERVO, slew=0.1)
    line.board.readings[:] = 1.5
    with pytest.raises(InputError, match=r"'elbow' is at 1\.5.*jump"):
        run_on_robot(random_policy(SERVO), "port", arm=True, limit=0.1, steps=5)
    assert line.board.drive_calls.value == 0 and line.board.status.state == State.DISARMED


def test_a_servo_away_from_its_rest_approaches_slowly_and_one_at_rest_is_free(monkeypatch):
    interface = with_servo(rest=0.0)
    line = BoardOnFakeClock(monkeypatch, interface)
    line.board.readings[:] = 1.5
    with SerialRobot("port", interface) as robot:
        robot.arm()
        robot.observe()
        path = [1.5, *drive(robot, 0, 80)]
        assert np.abs(np.diff(path)).max() == pytest.approx(0.02, abs=1e-5) and path[-1] == 0
        line.board.readings[:] = 0
        robot.pause()
        robot.resume()
        robot.observe()
        assert drive(robot, 1) == [1]


def test_a_policy_keeps_the_limit_that_it_was_adapted_under_unless_another_is_given(monkeypatch, tmp_path):
    policy = with_meta(random_policy(robot_interface()), limit=0.01)
    BoardOnFakeClock(monkeypatch, policy.interface).board.readings[:] = [2, -2, 1, 0]
    reach = []
    for number, options in enumerate(({}, {"limit": 1.0})):
        run_on_robot(policy, "port", arm=True, steps=3, log=tmp_path / f"{number}.csv", **options)
        reach.append(np.abs(read_log(tmp_path / f"{number}.csv")["applied:action0"] - SAFE).max())
    assert reach[0] <= 0.0126 < reach[1]


def lost_samples(longest_run, count):
    """One in twenty, in runs of up to that length with a sample between them."""
    rng = np.random.default_rng(longest_run)
    lost = set()
    for start in rng.permutation(np.arange(100, count - 10, longest_run + 1)).tolist():
        if len(lost) < count // 20:
            lost.update(range(start, start + rng.integers(1, longest_run + 1)))
    return lost


@pytest.mark.parametrize("longest_run", [1, 5])
def test_a_wheel_holds_its_speed_when_one_sample_in_twenty_is_lost(monkeypatch, tmp_path, longest_run):
    policy = wheel_policy()
    policy.act([0])
    assert policy.act([20])[0] < -0.9  # what it makes of one lost sample, if it is not told
    wheel = Wheel()

    def turn(board):
        board.readings[0] = wheel.turn(board.motors[0], 0.01)

    lost = lost_samples(longest_run, 2000)
    BoardOnFakeClock(monkeypatch, WHEEL, turn, lost.__contains__)
    run = run_on_robot(policy, "port", arm=True, steps=1900, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert run.loop.missed >= 100 and np.diff(log["time_s"]).max() == pytest.approx(0.01 * (longest_run + 1))
    assert np.abs(log["action:motor"][50:]).max() < 0.25


def test_a_dry_run_and_the_environment_count_lost_samples_too(monkeypatch):
    line = BoardOnFakeClock(monkeypatch, WHEEL, loses=lambda count: line.board.status.time_us % 70_000 == 0)
    line.board._on_sample = lambda: line.board.readings.fill(line.board.time_us.value / 1000)
    commands = []
    dry_run(wheel_policy(), "port", steps=30, show=lambda tick, _: commands.append(tick.action[0]))
    assert np.abs(commands[1:]).max() < 0.01
    with SerialRobotEnv("port", lambda *_: 0) as env:
        env.arm()
        env.reset()
        assert {env.step([0])[4]["elapsed"] for _ in range(10)} == {1, 2}


def real_wheel():
    env = SerialRobotEnv("port", lambda *_: 0)
    env.front_end = WHEEL.front_end
    env.arm()
    return env


def test_a_robot_that_is_named_as_an_environment_counts_lost_samples_too(monkeypatch):
    line = BoardOnFakeClock(monkeypatch, WHEEL, loses=lambda count: count % 7 == 0)
    line.board._on_sample = lambda: (line._sample(), line.board.readings.fill(line.board.time_us.value / 1000))
    speeds = []
    with Task(EnvSpec.named_by_user(f"{__file__}:real_wheel")) as task:
        task.reset(0)
        for _ in range(20):
            outcome = task.step([0])
            speeds.append((outcome.elapsed, round(task.batched.features.item(), 3)))
    assert set(speeds) == {(1, 1), (2, 1)}


@pytest.mark.parametrize(("limit", "slew"), [(0.05, 0), (1, 0.01)])
def test_the_policy_remembers_the_action_that_was_applied(monkeypatch, tmp_path, limit, slew):
    interface = replace(robot_interface(1, 1), front_end=FrontEnd([Reading("obs0"), LastAction("action0")]))
    policy = random_policy(interface)
    BoardOnFakeClock(monkeypatch, interface, slew=slew).board.readings[:] = 2
    run_on_robot(policy, "port", arm=True, limit=limit, steps=10, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert np.abs(log["action:action0"] - log["applied:action0"]).min() > 0.01
    policy.reset()
    for action, applied in zip(log["action:action0"], log["applied:action0"], strict=True):
        assert policy.act([2])[0] == np.float32(action)
        policy.acted([applied])


@pytest.mark.parametrize(
    ("trip", "counts_a_step", "reason"),
    [
        (Stuck("encoder", "motor"), 0, Trip.READING_STUCK),
        (OutOfRange(Velocity("encoder"), -500, 500), 6, Trip.FEATURE_OUT_OF_RANGE),
    ],
)
def test_the_host_trips_for_a_board_that_knows_no_trips_and_only_arming_clears_it(
    monkeypatch, trip, counts_a_step, reason
):
    line = BoardOnFakeClock(monkeypatch, WHEEL, lambda board: np.add(board.readings, counts_a_step, board.readings))
    with SerialRobot("port", replace(WHEEL, trips=[trip])) as robot:
        robot.arm()
        robot.observe()
        with pytest.raises(TripError, match="'encoder'") as caught:
            drive(robot, 1, 60)
        assert pickle.loads(pickle.dumps(caught.value)).reason == reason and line.board.motors[0] == 0
        for call in (robot.resume, robot.observe, lambda: robot.act([1])):
            with pytest.raises(TripError):
                call()
        robot.arm()
        robot.observe()
    with pytest.raises(TripError, match="'encoder'"):
        run_on_robot(
            Policy(encode(replace(wheel_policy().model, interface=replace(WHEEL, trips=[trip])))),
            "port",
            arm=True,
            steps=60,
        )


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (GATE | {"failure_rate": 0.9}, "failed in 90%"),
        (GATE | {"decided": False}, "too close"),
        ({"ran": False}, "did not run"),
    ],
)
def test_a_doubtful_gate_is_repeated_before_arming_and_by_doctor(monkeypatch, tmp_path, policy, gate, words):
    doubtful = with_meta(policy, gate=gate)
    BoardOnFakeClock(monkeypatch, policy.interface)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        run_on_robot(doubtful, "port", arm=lambda robot: words in str(seen[0].message), steps=1)
    checks = {check.name: check for check in diagnose(saved(doubtful, tmp_path))}
    assert checks["policy"].passed and checks["gate"].optional and words in checks["gate"].detail


def test_hil_holds_the_return_against_the_gate_or_does_not_call_it_a_check(pendulum_interface):
    policy = with_meta(random_policy(pendulum_interface), env={"name": "InvertedPendulum-v5"})
    own_return = evaluate(policy).return_mean

    def return_check(teacher_return, **options):
        gated = with_meta(policy, gate=GATE | {"teacher_return": teacher_return})
        report = run_hil(gated, max_latency_ms=10_000, **options)
        assert report.mismatches == 0
        return [check.passed for check in report.checks if check.name == "return"]

    assert return_check(own_return) == [True]
    assert return_check(1000) == [False]
    assert return_check(1000, env_args={"max_episode_steps": 5}) == []


def test_monitor_writes_the_same_log(monkeypatch, tmp_path, policy):
    BoardOnFakeClock(monkeypatch, policy.interface)
    monitor("port", steps=3, log=tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert log["time_s"].tolist() == [0, 0.01, 0.02] and log["applied:action1"].tolist() == [SAFE] * 3
    assert {"step", "state", "lateness_us", "loop_us", "episode", "obs:obs0", "action:action0"} <= log.keys()


@pytest.mark.parametrize("command", ["run", "eval", "adapt", "hil", "doctor", "upload", "monitor"])
def test_an_empty_port_is_bad_input(command, policy_file):
    arguments = [] if command == "monitor" else [policy_file]
    assert "--port" in hdedge(command, *arguments, "--port", "", status=2).stderr


def test_an_empty_port_is_refused_from_python_too(policy, pendulum_interface):
    with pytest.raises(InputError, match="empty"):
        run_on_robot(policy, "", arm=True)
    with pytest.raises(InputError, match="empty"):
        run_hil(random_policy(pendulum_interface), port="", env="InvertedPendulum-v5")


def test_the_simulated_robot_moves_on_through_the_ticks_that_it_skips(tmp_path):
    (tmp_path / "counter.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "class Counter(gym.Env):\n"
        "    dt, max_episode_steps = 0.1, 1000\n"
        "    observation_space = action_space = gym.spaces.Box(-1e4, 1e4, (1,))\n"
        "    def reset(self, *, seed=None, options=None):\n"
        "        self.count = np.zeros(1, np.float32)\n"
        "        return self.count, {}\n"
        "    def step(self, action):\n"
        "        self.count = self.count + 1\n"
        "        return self.count, 0.0, False, False, {}\n"
    )
    with (
        simulated_robot(tmp_path / "robot", "--env", f"{tmp_path}/counter.py:Counter", "--real-time") as process,
        SerialRobot(str(tmp_path / "robot")) as robot,
    ):
        robot.arm()
        before = robot.observe()[0]
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        periods = 0
        for _ in range(3):
            moved = robot.observe()[0] - before
            periods += robot.elapsed
        assert moved == periods > 3

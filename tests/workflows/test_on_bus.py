"""Trained policies on `hdedge robot --bus`, in real time. benchmarks/servo_robots.py measures what they keep."""

import json
import shutil
import signal
import warnings
from pathlib import Path

import numpy as np
import pytest

from hdedge.export import export
from hdedge.runtime import load_policy
from hdedge.runtime.control.log import read_log
from hdedge.sim import evaluate
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.train import train
from hdedge.workflows import new_task
from support import urdfs
from support.adapting import PLAIN_HDEDGE, QUICK_FLAGS
from support.commands import hdedge, hdedge_json
from support.servo_buses import bus_robot, write_robot_toml

TESTS = Path(__file__).parents[1]
PATIENT = "timeout_ms = 2500\n"  # for a busy machine
# It stands in for smbus2, with an MPU6050 whose gyro is 900 counts off, and which gives nothing until it is set up.
SMBUS = """import struct
from hdedge.firmware_bridge import SimulatedSensors

class SMBus:
    def __init__(self, bus):
        self.sensors = SimulatedSensors({link!r})
        self.registers = {{}}

    def write_byte_data(self, address, register, value):
        self.registers[address, register] = value

    def read_i2c_block_data(self, address, register, size):
        assert (register, size) == (0x3A, 15)
        is_set_up = [self.registers.get((0x68, each)) for each in (0x6B, 0x1B, 0x1C, 0x38)] == [1, 8, 8, 1]
        readings = self.sensors.read()
        accel = [readings[f"accel.{{axis}}"] for axis in "xyz"]
        gyro = [readings[f"gyro.{{axis}}"] + 900 for axis in "xyz"]
        counts = [min(max(round(count), -32768), 32767) for count in [*accel, 0, *gyro]]
        return list(struct.pack(">B7h", is_set_up, *counts))

    def close(self):
        pass
"""
ON_ARM = """MAX_EPISODE_STEPS = 15
def reward(observation, action): return -abs(observation["pan.pos"])
"""


def flags(set_points):
    return [f"--set-point={name}={value}" for name, value in set_points.items()]


def first_return(simulation):
    simulation.send_signal(signal.SIGINT)
    return json.loads(simulation.communicate(timeout=60)[0])["returns"][0]


def idle_return(env, set_points):
    with Task(EnvSpec(env, {"set_points": set_points})) as task:
        task.reset(0)
        rest = np.array([action.rest for action in task.interface.actions])
        return sum(task.step(rest).reward for _ in range(task.time_limit))


def test_the_quadruped_is_steered_through_a_feetech_bus_with_its_own_imu_class(tmp_path):
    """The stored policy is the tutorial's."""
    policy = TESTS / "data/quadruped.hde"
    example = shutil.copytree(TESTS.parent / "examples/quadruped", tmp_path / "dog")
    env = f"{example}/task.py:make"
    link = tmp_path / "bus"
    (example / "smbus2.py").write_text(SMBUS.format(link=str(link)))
    robot = write_robot_toml(example, PATIENT + (example / "robot.toml").read_text())
    wanted = {"forward": 0.2, "sideways": 0, "turn": -0.7}
    with bus_robot("feetech", env, link, "--robot", robot, "--echo", *flags(wanted)) as simulation:
        run = ["run", policy, "--port", f"feetech:{link}", "--arm", "--steps", 510, *flags(wanted)]
        assert "--trust" in hdedge(*run, cwd=example, status=2).stderr
        hdedge(*run, "--trust", "imu.py:Imu", command=PLAIN_HDEDGE, cwd=example)
        on_bus = first_return(simulation)
    plain = evaluate(policy, env, set_points=wanted, episodes=1).return_mean
    assert on_bus > 0.8 * plain > 1.5 * idle_return(env, wanted)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """Its ENV and its bundle."""
    folder = tmp_path_factory.mktemp("arm")
    (folder / "arm.urdf").write_text(urdfs.arm())
    env = f"{new_task(folder / 'arm.urdf', folder / 'task', task='reach').task}:make"
    run = train(env, steps=40_000, D=32, gamma=0.9, workers=1, eval_episodes=1, out=folder / "run").run
    with warnings.catch_warnings(action="ignore"):  # of so short a gate
        return env, export(run, D=32, max_episodes=4, workers=1, force=True).bundle


def write_arm_file(bundle, folder, settings=""):
    names = load_policy(bundle).interface.names[1]
    tables = [
        f"[motors.{name}]\nid = {9 - at}\nzero = {2000 + at}\nsign = {(-1) ** at}" for at, name in enumerate(names)
    ]
    return write_robot_toml(folder, PATIENT + settings + "\n".join(tables))


def test_an_arm_reaches_through_a_dynamixel_bus(arm, tmp_path):
    env, bundle = arm
    link = tmp_path / "bus"
    robot = write_arm_file(bundle, tmp_path)
    set_points = load_policy(bundle).interface.set_points
    target = {each.name: 0.2 * each.low + 0.8 * each.high for each in set_points}
    with bus_robot("dynamixel", env, link, "--robot", robot, *flags(target)) as simulation:
        port = ["--port", f"dynamixel:{link}", "--robot", robot]
        hdedge("run", bundle, *port, "--arm", "--force", "--steps", 260, *flags(target), command=PLAIN_HDEDGE)
        on_bus = first_return(simulation)
    plain = evaluate(bundle, set_points=target, episodes=1).return_mean
    assert on_bus > 0.8 * plain > 1.5 * idle_return(env, target)


def test_eval_and_adapt_run_on_a_bus_and_a_resume_keeps_its_robot_file(arm, tmp_path):
    env, bundle = arm
    link = tmp_path / "bus"
    log = tmp_path / "log.csv"
    robot = write_arm_file(bundle, tmp_path, "slew = 0.25\n").rename(tmp_path / "gentle.toml")
    write_arm_file(bundle, tmp_path)
    (tmp_path / "on_arm.py").write_text(ON_ARM)
    port = ["--port", f"feetech:{link}", "--arm", "--force"]
    with bus_robot("feetech", env, link, "--robot", robot):
        assert "tip.pos" in hdedge("eval", bundle, *port, "--env", env, cwd=tmp_path, status=2).stderr
        task = ["--env", "on_arm.py", "--robot", robot]
        evaluated = hdedge_json("eval", bundle, *port, *task, "--episodes", 2, command=PLAIN_HDEDGE, cwd=tmp_path)
        settings = [*QUICK_FLAGS, "--set=eval_episodes=1", "--out", "run"]
        adapted = hdedge_json("adapt", bundle, *port, *task, "--steps", 150, *settings, cwd=tmp_path)
        hdedge("adapt", "--resume", "run", *port, "--steps", 200, "--log", log, cwd=tmp_path)
    assert evaluated["lengths"] == [15, 15]
    assert adapted["steps"] == 150 and adapted["base_return"] < 0 and adapted["broken_episodes"] == 0
    columns = read_log(log)
    assert np.median(np.abs(np.diff(columns["applied:pan"]))) <= 0.25 / 50 + 1e-6 < np.ptp(columns["action:pan"])

"""Policies on a simulated servo bus in real time: the return that they keep, and how soon the guard stops them.

python benchmarks/servo_robots.py returns QUADRUPED_BUNDLE --bus feetech --robot examples/quadruped/robot.toml
python benchmarks/servo_robots.py returns REACH_BUNDLE --bus dynamixel
python benchmarks/servo_robots.py stops QUADRUPED_BUNDLE
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import print_table
from hdedge.common.stored_env import policy_env
from hdedge.firmware_bridge import run_on_robot
from hdedge.firmware_bridge.buses.robot_file import Motor, ReadingSource, RobotFile, read_robot_file, write_robot_file
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.firmware_bridge.virtual.servo_sensors import sensor_file
from hdedge.runtime import Policy, load_policy
from hdedge.sim import evaluate
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.seeds import DEFAULT_EVAL_SEED

HDEDGE = [sys.executable, "-m", "hdedge.cli"]
SPARE_STEPS = 10  # so that the simulation's episode ends while it is still driven


@contextmanager
def started(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = [*HDEDGE, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition: Callable[[], bool], process: subprocess.Popen[str]) -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit(process.communicate()[1])
        time.sleep(0.02)


def rehearsal_file(policy: Policy, link: Path, given: Path | None = None, **settings: object) -> RobotFile:
    """Its other readings come from the simulation at `link`."""
    names = policy.interface.names[1]
    motors = tuple(Motor(name, id=number, zero=2048, sign=1) for number, name in enumerate(names, start=1))
    source = ReadingSource("imu", "hdedge.firmware_bridge:SimulatedSensors", {"link": str(link)})
    robot = RobotFile(link.with_suffix(".toml"), read_robot_file(given).motors if given else motors, (source,))
    robot = replace(robot, **settings)
    write_robot_file(robot)
    return robot


def measure_returns(options: argparse.Namespace, folder: Path) -> None:
    """Each episode has its own seed and its own set-points, drawn evenly, which both sides share."""
    policy = load_policy(options.bundle)
    env = policy_env(policy)["name"]
    with Task(EnvSpec(env)) as task:
        steps = task.time_limit + SPARE_STEPS
    rows = []
    for episode in range(options.episodes):
        seed = DEFAULT_EVAL_SEED + episode
        rng = np.random.default_rng(seed)
        set_points = {each.name: float(rng.uniform(each.low, each.high)) for each in policy.interface.set_points}
        link = folder / f"bus{episode}"
        robot = rehearsal_file(policy, link, options.robot, timeout_ms=options.timeout_ms)
        flags = [f"--set-point={name}={value}" for name, value in set_points.items()]
        flags += ["--bus", options.bus, "--robot", robot.path, "--link", link, "--seed", seed, "--json"]
        with started("robot", "--env", env, *flags) as simulation:
            wait_for(link.exists, simulation)
            port = f"{options.bus}:{link}"
            run = run_on_robot(policy, port, arm=True, steps=steps, set_points=set_points, robot=robot.path)
            simulation.send_signal(signal.SIGINT)
            on_bus = json.loads(simulation.communicate()[0])["returns"][0]
        plain = evaluate(policy, env, set_points=set_points, seed=seed, episodes=1).return_mean
        rows.append((plain, on_bus, run.loop.missed_share))
        print(f"seed {seed}: {plain:,.1f} plain, {on_bus:,.1f} on the bus, {run.loop.missed} missed", flush=True)
    plain, on_bus, missed = np.array(rows).T
    kept = [f"{on_bus.mean() / plain.mean():.1%}", f"{(on_bus / plain).min():.1%}", f"{missed.mean():.1%}"]
    print_table(["plain", "on the bus", "kept", "worst episode", "missed"], [[plain.mean(), on_bus.mean(), *kept]])


def stop_time_ms(options: argparse.Namespace, link: Path, number: signal.Signals, delay_s: float) -> float:
    """From the signal until the last servo has lost its torque. The servos and the sensors do not move."""
    policy = load_policy(options.bundle)
    robot = rehearsal_file(policy, link, safe="off")
    bus = VirtualServoBus(options.bus, [motor.id for motor in robot.motors])
    servos = list(bus.servos.values())
    for servo, motor, action in zip(servos, robot.motors, policy.interface.actions, strict=True):
        servo.count = motor.count(action.neutral)
    with sensor_file(link) as sensors, bus.serving() as port:
        middles = policy.model.ranges.mean(axis=1).tolist()
        sensors.publish(dict(zip(policy.interface.names[0], middles, strict=True)))
        with started("run", options.bundle, "--port", f"{options.bus}:{port}", "--robot", robot.path, "--arm") as host:
            wait_for(lambda: len(servos[-1].writes or ()) > 10, host)
            time.sleep(delay_s)
            assert all(servo.torque for servo in servos), "it tripped by itself, as on a busy machine"
            signalled_at = time.monotonic()
            host.send_signal(number)
            time.sleep(0.5)
    cuts = [
        min(write.time for write in servo.writes or () if (write.register, write.value) == ("torque", 0))
        for servo in servos
    ]
    return 1e3 * (max(cuts) - signalled_at)


def measure_stops(options: argparse.Namespace, folder: Path) -> None:
    rows = []
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGSTOP):
        delays_s = np.linspace(0, 0.02, options.episodes)
        times = [stop_time_ms(options, folder / "bus", number, delay_s) for delay_s in delays_s]
        rows.append([number.name, float(np.median(times)), max(times)])
    print_table(["signal", "median ms", "longest ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["returns", "stops"])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--bus", choices=["feetech", "dynamixel"], default="feetech")
    parser.add_argument("--robot", type=Path, help="Take the ids, zeros and signs from this robot.toml.")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--timeout-ms", type=float, help="For returns on a busy machine.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (measure_returns if options.measure == "returns" else measure_stops)(options, Path(folder))


if __name__ == "__main__":
    main()

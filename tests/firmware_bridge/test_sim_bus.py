"""`hdedge robot --bus`: servos on a pseudo-terminal, with MuJoCo behind them."""

import json
import signal
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hdedge.firmware_bridge import SimulatedSensors
from hdedge.firmware_bridge.buses.fit import open_bus
from hdedge.firmware_bridge.buses.robot_file import read_robot_file
from hdedge.firmware_bridge.sim_bus import serve_bus
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.runtime import InputError
from support.commands import hdedge
from support.robots import ARM_POSE, write_arm
from support.servo_buses import ARM_FILE, KINDS, bus_robot, write_robot_toml

QUADRUPED = f"{Path(__file__).parents[2] / 'examples/quadruped/task.py'}:make"


@contextmanager
def serving(kind, link, env, **options):
    stopping = threading.Event()
    thread = threading.Thread(target=lambda: serve_bus(kind, link, env, should_stop=stopping.is_set, **options))
    thread.start()
    try:
        while thread.is_alive() and not link.exists():
            time.sleep(0.01)
        yield str(link)
    finally:
        stopping.set()
        thread.join()


def read_until(bus, condition):
    deadline = time.monotonic() + 30
    while not (bus.read() and condition()):
        assert time.monotonic() < deadline, [vars(servo) for servo in bus.servos]
        time.sleep(0.02)


def is_at(bus, pose, within):
    return [servo.position for servo in bus.servos] == pytest.approx(pose, abs=within)


@pytest.mark.parametrize("kind", KINDS)
def test_goals_move_the_model_and_it_is_put_back_when_the_torque_goes(kind, tmp_path):
    robot = write_robot_toml(tmp_path, ARM_FILE + "homing_offset = -300\n")
    with (
        serving(kind, tmp_path / "bus", write_arm(tmp_path), robot=robot, echo=True) as port,
        open_bus(kind, port, read_robot_file(robot)) as bus,
    ):
        read_until(bus, lambda: is_at(bus, ARM_POSE, 0.001))
        assert [servo.count for servo in bus.servos] == [2048 + 782, 1900 + 652]
        assert not bus.confirm_goals([0.9, -0.7]) and not bus.set_torque(True)
        read_until(bus, lambda: bus.servos[0].velocity < -0.05 and bus.servos[1].velocity > 0.05)
        read_until(bus, lambda: is_at(bus, [0.9, -0.7], 0.05))
        assert not bus.set_torque(False)
        read_until(bus, lambda: is_at(bus, ARM_POSE, 0.001))


def test_the_command_gives_a_fault_on_time_and_reports(tmp_path):
    link = tmp_path / "bus"
    robot = write_robot_toml(tmp_path)
    with bus_robot("feetech", write_arm(tmp_path), link, "--robot", robot, "--fault", "elbow=heat@0.2") as process:
        with open_bus("feetech", str(link), read_robot_file(robot)) as bus:
            read_until(bus, lambda: True)
            assert bus.servos[1].faults == ()
            bus.confirm_goals(ARM_POSE)
            read_until(bus, lambda: bus.servos[1].faults)
            assert [(servo.faults, servo.temperature) for servo in bus.servos] == [((), 30), (("heat",), 85)]
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=60)[0])
    assert report["steps"] >= 5 and report["line"]["frames"] > 10
    assert not list(tmp_path.glob("*bus*"))


def test_the_imu_is_read_beside_the_bus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which has no robot.toml
    with serving("feetech", tmp_path / "bus", QUADRUPED, env_args={"randomised": False}) as port:
        readings = SimulatedSensors(port).read()
    assert list(readings) == [f"{sensor}.{axis}" for sensor in ("gyro", "accel") for axis in "xyz"]
    assert readings["accel.z"] == pytest.approx(8192, rel=0.05)
    with pytest.raises(InputError, match="no simulated servo bus"):
        SimulatedSensors(port)


def test_servos_answer_only_at_their_baud_rate_and_take_its_time(tmp_path):
    robot = write_robot_toml(tmp_path)
    with (
        serving("dynamixel", tmp_path / "bus", write_arm(tmp_path), robot=robot, faults=Faults(baud=57_600)) as port,
        open_bus("dynamixel", port, read_robot_file(robot)) as bus,
    ):
        assert bus.line.baud == 57_600
        began = time.monotonic()
        read_until(bus, lambda: True)
        assert time.monotonic() - began > (16 + 2 * 30) * 10 / 57_600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"servo_faults": ["elbo=heat"]}, "Did you mean 'elbow'"),
        ({"servo_faults": ["elbow=hot"]}, "no fault 'hot'"),
        ({"servo_faults": ["elbow=heat@soon"]}, "MOTOR=KIND@SECONDS"),
        ({"env": "InvertedPendulum-v5"}, "another kind of action for 'slide'"),
    ],
)
def test_what_cannot_be_a_bus_is_refused(options, message, tmp_path):
    options = {"env": write_arm(tmp_path), "robot": write_robot_toml(tmp_path)} | options
    with pytest.raises(InputError, match=message):
        serve_bus("feetech", tmp_path / "bus", should_stop=lambda: True, **options)


def test_options_of_the_other_kind_of_robot_are_refused(tmp_path):
    assert "Add --bus" in hdedge("robot", "--link", tmp_path / "bus", "--echo", status=2).stderr
    done = hdedge("robot", "--link", tmp_path / "bus", "--bus", "feetech", "--timeout-ms", 50, status=2)
    assert "is for a board" in done.stderr

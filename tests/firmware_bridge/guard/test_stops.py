"""Whatever becomes of `hdedge run`, on the plain install, the motors get their safe action and keep it.

test_machine.py holds the time to 150 ms. Here the timeouts are long, so that a busy machine trips nothing.
"""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.runtime import ActionChannel, Channel, Interface
from support import drivers
from support.adapting import PLAIN_HDEDGE
from support.commands import hdedge, wait_for
from support.models import random_policy
from support.robots import saved
from support.servo_buses import ARM, ARM_FILE, write_robot_toml

ROVER = Interface((Channel("left.vel"), Channel("right.vel")), (ActionChannel("left"), ActionChannel("right")), 20_000)
IMPATIENT_MS = drivers.Impatient.timeout_ms


class OnBus:
    """Two servos that go limp, with a stale goal, and the user's class as a source of readings."""

    def __init__(self, bench, bus, port, kind, timeout_ms):
        self.servos = list(bus.servos.values())
        for servo in self.servos:
            servo["goal"] = 100
        source = drivers.port("Bare")
        text = f'safe = "off"\ntimeout_ms = {timeout_ms}\n{ARM_FILE}\n[sources.wheels]\nclass = "{source}"\n'
        policy = saved(random_policy(ARM), bench.folder)
        robot = write_robot_toml(bench.folder, text)
        self.arguments = [policy, "--port", f"{kind}:{port}", "--robot", robot, "--trust", source]

    def commands(self):
        return sum(write.register == "goal" for write in self.servos[-1].writes)

    def is_safe(self):
        return not any(servo.torque for servo in self.servos)


class OnClass:
    def __init__(self, bench, timeout_ms):
        self._bench = bench
        name = "Impatient" if timeout_ms == IMPATIENT_MS else "Rover"
        self.arguments = [saved(random_policy(ROVER), bench.folder), "--port", drivers.port(name)]

    def commands(self):
        return self._bench.names().count("write")

    def is_safe(self):
        return [name for name in self._bench.names() if name != "close"][-1] == "stop"


@contextmanager
def running(kind, bench, timeout_ms=drivers.PATIENT_MS):
    """Yields the robot and the command, once that drives it."""
    bus = VirtualServoBus("feetech" if kind == "class" else kind, (3, 7))
    with bus.serving() as port:
        robot = OnClass(bench, timeout_ms) if kind == "class" else OnBus(bench, bus, port, kind, timeout_ms)
        command = [*PLAIN_HDEDGE, "run", *robot.arguments, "--arm"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, start_new_session=True, **pipes) as host:
            try:
                wait_for(lambda: robot.commands() > 5, host)
                assert not robot.is_safe()
                yield robot, host
            finally:
                host.kill()


def ending(host):
    """The guard shares standard error, so this waits for it too."""
    errors = host.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    return errors


@pytest.mark.parametrize("kind", ["feetech", "class"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_ctrl_c_and_kill_9_need_no_timeout(bench, kind, number, status):
    with running(kind, bench) as (robot, host):
        os.killpg(host.pid, number)  # as a terminal does
        errors = ending(host)
        assert robot.is_safe() and host.returncode == status
    assert "tripped" not in errors and bench.names()[-1] == "close"


@pytest.mark.parametrize("kind", ["feetech", "dynamixel", "class"])
def test_a_frozen_process_cannot_move_the_robot_when_it_wakes(bench, kind):
    with running(kind, bench, IMPATIENT_MS) as (robot, host):
        os.killpg(host.pid, signal.SIGSTOP)
        wait_for(robot.is_safe, host)
        commands = robot.commands()
        time.sleep(0.1)
        os.killpg(host.pid, signal.SIGCONT)
        assert "tripped: no fresh command came within 1000 ms" in ending(host)
        assert robot.is_safe() and robot.commands() == commands and host.returncode == 1


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("dynamixel", "read raise", "tripped: Bare.read() raised OSError at line"),
        ("feetech", "read hang", "tripped: Bare.read() did not return"),
        ("feetech", "read crash", "A new one has applied the safe action"),
    ],
)
def test_a_source_that_fails_stops_the_servos(bench, kind, fault, message):
    with running(kind, bench, IMPATIENT_MS) as (robot, host):
        bench.set_fault(fault)
        assert message in ending(host)
        assert robot.is_safe() and host.returncode == 1


@pytest.mark.parametrize("kind", ["feetech", "dynamixel"])
def test_nothing_is_written_until_the_user_agrees_and_then_the_pose_comes_first(bench, kind):
    bus = VirtualServoBus(kind, (3, 7))
    with bus.serving() as port:
        robot = OnBus(bench, bus, port, kind, drivers.PATIENT_MS)
        run = ["run", *robot.arguments, "--steps", 10]
        assert "robot not armed" in hdedge(*run, "--dry-run", command=PLAIN_HDEDGE).stdout
        refused = hdedge(*run, command=PLAIN_HDEDGE, input="n\n", status=2)
        assert "shoulder off, elbow off" in refused.stderr and not any(servo.writes for servo in robot.servos)
        hdedge(*run, "--limit", 0.01, command=PLAIN_HDEDGE, input="y\n")
    for servo in robot.servos:
        writes = [(write.register, write.value) for write in servo.writes if write.register != "watchdog"]
        assert writes[:2] == [("goal", servo.count), ("torque", 1)] and writes[-1] == ("torque", 0)
        reach = max(abs(value - servo.count) for register, value in writes if register == "goal")
        assert 0 < reach <= 14  # 1% of 2 rad, in counts

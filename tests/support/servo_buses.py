"""A small arm on a simulated servo bus."""

import signal
from contextlib import contextmanager

from hdedge.firmware_bridge.buses.robot_file import read_robot_file
from hdedge.firmware_bridge.guard.bus_device import open_bus_device
from hdedge.firmware_bridge.guard.user_class import SourcedReadings
from hdedge.runtime import ActionChannel, Channel, Interface

from .commands import start_hdedge, wait_for
from .fake_line import FakeLine

KINDS = ("feetech", "dynamixel")
ARM_FILE = """[motors.shoulder]
id = 3
zero = 2048
sign = 1

[motors.elbow]
id = 7
zero = 1900
sign = -1
"""
ARM = Interface(
    (Channel("shoulder.pos", "rad"), Channel("elbow.pos", "rad"), Channel("elbow.vel", "rad/s")),
    (ActionChannel("shoulder", low=-2, high=2, rest=0.0), ActionChannel("elbow", low=-2, high=2, rest=0.0)),
    20_000,
)


class BusOnFakeClock(FakeLine):
    """Stands in for the line to a VirtualServoBus. Time passes only while the host waits. `sent` lists writes."""

    def __init__(self, monkeypatch, bus):
        self.now = 0.0
        self.sent = []
        self._bus = bus
        monkeypatch.setattr("hdedge.firmware_bridge.buses.servo_line.Line", lambda *_: self)
        for module in ("buses.servo_line", "guard.bus_device"):
            monkeypatch.setattr(f"hdedge.firmware_bridge.{module}.time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds, until_bytes=False):
        end = self.now + seconds
        while self.now < end and not (until_bytes and self._arrived):
            self.now = min(end, self._bus.to_servos.next_arrival, self._bus.to_host.next_arrival)
            self._arrived += self._bus.carry(b"", self.now)

    def write(self, data):
        self.sent.append(data)
        self._arrived += self._bus.carry(data, self.now)

    def _wait(self, timeout_s):
        self.sleep(timeout_s, until_bytes=True)


def open_device(kind, robot, expected=ARM, port="bus"):
    return open_bus_device(kind, port, read_robot_file(robot), expected, SourcedReadings([]))


def write_robot_toml(folder, text=ARM_FILE):
    path = folder / "robot.toml"
    path.write_text(text, encoding="utf-8")
    return path


@contextmanager
def bus_robot(kind, env, link, *arguments):
    """Yields the process of `hdedge robot --bus`, once its port is there."""
    process = start_hdedge("robot", "--bus", kind, "--env", env, "--link", link, "--json", *arguments)
    try:
        wait_for(link.exists, process)
        yield process
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)

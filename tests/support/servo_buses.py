"""A small arm on a simulated servo bus."""

import signal
from contextlib import contextmanager

from .commands import start_hdedge, wait_for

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

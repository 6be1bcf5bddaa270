"""Robots as a user's own classes. The guard runs them in its process, so they and the test meet in a folder.

Each call but `read` is added to calls.jsonl there. A file named `fault` makes a call misbehave, as in "read raise".
"""

import json
import math
import os
import time
from pathlib import Path

FOLDER_VARIABLE = "HDEDGE_TEST_DRIVER"
PATIENT_MS = 9000  # a timeout that no busy machine reaches


def port(name):
    return f"{__file__}:{name}"


class Bench:
    """The test's side."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def calls(self):
        path = self.folder / "calls.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [tuple(json.loads(line)) for line in lines]

    def names(self):
        return [name for name, _ in self.calls()]

    def written(self, motor):
        return [action[motor] for name, action in self.calls() if name == "write"]

    def guard_id(self):
        return [process for name, process in self.calls() if name == "open"][-1]

    def set_fault(self, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / "fault")


class Bare:
    """Two wheels, with nothing that would stop them."""

    timeout_ms = PATIENT_MS

    def __init__(self):
        self._folder = Path(os.environ[FOLDER_VARIABLE])
        self._note("open", os.getpid())

    def _note(self, name, argument=None):
        with (self._folder / "calls.jsonl").open("a") as file:
            file.write(json.dumps([name, argument]) + "\n")
        self._misbehave(name)

    def _fault(self, method):
        path = self._folder / "fault"
        faulty, _, fault = (path.read_text() if path.exists() else "").partition(" ")
        return fault if faulty == method else None

    def _misbehave(self, method):
        fault = self._fault(method)
        if fault == "raise":
            raise OSError("the I2C bus is gone")
        if fault == "exit":
            raise SystemExit(3)
        if fault == "crash":
            (self._folder / "fault").unlink()
            os._exit(1)
        while self._fault(method) == "hang":
            time.sleep(0.01)

    def read(self):
        self._misbehave("read")
        readings = {"left.vel": 0.25, "right.vel": -0.5}
        spoiled = {"none": None, "nan": readings | {"left.vel": math.nan}, "list": [0.25, -0.5], "short": {}}
        return spoiled.get(self._fault("read"), readings)

    def write(self, action):
        self._note("write", action)

    def close(self):
        self._note("close")


class Rover(Bare):
    actions = {"left": (-1, 1), "right": (-1, 1)}  # noqa: RUF012

    def start(self):
        self._note("start")

    def stop(self):
        self._note("stop")


class Impatient(Rover):
    timeout_ms = 1000


class Gentle(Rover):
    slew = {"left": 5}  # noqa: RUF012
    safe_action = {"left": 0.125}  # noqa: RUF012


class Arm(Bare):
    """Two servos that are wherever they were last sent."""

    def __init__(self):
        super().__init__()
        self._pose = {"shoulder": 0.75, "gripper": 0.5}

    def read(self):
        return {f"{name}.pos": place for name, place in self._pose.items()}

    def write(self, action):
        super().write(action)
        self._pose = action

    def start(self):
        self._note("start")


class MeasuredArm(Arm):
    actions = {"shoulder": (-2, 2), "gripper": (-0.25, 1.5)}  # noqa: RUF012


class Compass:
    def __init__(self, heading):
        self._heading = heading

    def read(self):
        return {"heading": self._heading}

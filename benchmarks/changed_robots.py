"""Robots that were built otherwise than their models say, and that have effects which `identify` does not fit."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parents[1] / "examples"
_IMU_NOISE = {"gyro": 19, "accel": 84}  # counts: 0.005 rad/s and 0.1 m/s²


@dataclass(frozen=True)
class ChangedRobot:
    example: str
    edits: dict[str, str]  # of the example's MJCF
    effects: dict[str, Any]

    def build(self, folder: Path) -> tuple[str, dict[str, Any]]:
        """Writes its own copy of the example. Returns its ENV, and the arguments for that."""
        shutil.copytree(EXAMPLES / self.example, folder, dirs_exist_ok=True)
        model = folder / f"{self.example}.xml"
        text = model.read_text()
        for old, new in self.edits.items():
            assert old in text, old
            text = text.replace(old, new)
        model.write_text(text)
        start = {"hanging": True} if self.example == "furuta" else {}
        return f"{folder / 'task.py'}:make", {"randomised": False, **start, **self.effects}


ROBOTS = {
    # A longer, heavier rod on a stronger motor, with a rubbing bearing.
    "long-rod": ChangedRobot(
        "furuta",
        {
            '0 0 -0.14" size="0.004" mass="0.025"': '0 0 -0.22" size="0.004" mass="0.04"',
            'gainprm="0.06"': 'gainprm="0.11"',
            'damping="3e-4"': 'damping="3e-4" frictionloss="1e-3"',
        },
        {"action_delay": 2, "motor_deadband": 0.03, "battery_sag": 0.15, "sensor_noise": 0.5},
    ),
    # A short rod, on a heavy arm with a geared motor.
    "short-rod": ChangedRobot(
        "furuta",
        {
            '0 0 -0.14" size="0.004" mass="0.025"': '0 0 -0.1" size="0.004" mass="0.015"',
            'damping="3e-4" armature="5e-6"': 'damping="8e-4" armature="1.5e-4"',
            'gainprm="0.06"': 'gainprm="0.14"',
            'damping="1e-5"': 'damping="2e-5" frictionloss="3e-5"',
        },
        {"action_delay": 2, "motor_backlash": 0.003, "motor_deadband": 0.02, "battery_sag": 0.1},
    ),
    # A heavy battery on a mast, which sits forward of the axle, and motors to match.
    "tall": ChangedRobot(
        "balancer",
        {
            'pos="0 0 0.126" mass="0.2"': 'pos="0.015 0 0.26" mass="0.5"',
            'gainprm="0.4"': 'gainprm="0.8"',
            'biasprm="0 0 -0.0115"': 'biasprm="0 0 -0.015"',
            'frictionloss="0.015"': 'frictionloss="0.03"',
        },
        {"action_delay": 3, "motor_deadband": 0.04, "battery_sag": 0.15, "sensor_noise": _IMU_NOISE},
    ),
    # Such a mast on the stock motors, which are too weak to catch it from some of the task's starts.
    "top-heavy": ChangedRobot(
        "balancer",
        {'pos="0 0 0.126" mass="0.2"': 'pos="0.015 0 0.26" mass="0.6"', 'frictionloss="0.015"': 'frictionloss="0.025"'},
        {"action_delay": 2, "motor_deadband": 0.04, "battery_sag": 0.15, "sensor_noise": _IMU_NOISE},
    ),
    # A light battery low down, strong motors, and a slow link.
    "twitchy": ChangedRobot(
        "balancer",
        {
            'pos="0 0 0.126" mass="0.2"': 'pos="0 0 0.08" mass="0.12"',
            'gainprm="0.4"': 'gainprm="0.9"',
            'biasprm="0 0 -0.0115"': 'biasprm="0 0 -0.016"',
        },
        {"action_delay": 3, "motor_backlash": 0.01, "battery_sag": 0.1, "sensor_noise": _IMU_NOISE},
    ),
}

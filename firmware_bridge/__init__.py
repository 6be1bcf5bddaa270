"""Robots and boards on a serial line.

What is exported here works on the plain install. `hil`, `sim_robot`, `sim_bus` and `gym_env` need the `sim` extra.
"""

from .host.run import dry_run, run_on_robot
from .host.serial_robot import SerialRobot
from .host.telemetry import monitor
from .host.upload import upload_policy
from .virtual.servo_sensors import SimulatedSensors
from .wire.protocol import LinkError, Trip, TripError

__all__ = [
    "LinkError",
    "SerialRobot",
    "SimulatedSensors",
    "Trip",
    "TripError",
    "dry_run",
    "monitor",
    "run_on_robot",
    "upload_policy",
]

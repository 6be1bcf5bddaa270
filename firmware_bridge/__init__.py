"""Robots and boards on a serial line.

What is exported here works on the plain install. `hil`, `sim_robot` and `gym_env` need the `sim` extra.
"""

from .protocol import LinkError, Trip, TripError
from .robot import SerialRobot
from .run import dry_run, run_on_robot
from .telemetry import monitor
from .upload import upload_policy

__all__ = ["LinkError", "SerialRobot", "Trip", "TripError", "dry_run", "monitor", "run_on_robot", "upload_policy"]

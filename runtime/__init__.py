"""Load an exported policy and run it. Needs NumPy alone."""

from .backends.timing import time_backends
from .control.loop import LoopReport
from .control.plant import Plant, run_loop
from .errors import CheckError, HdedgeError, InputError, NotFiniteError
from .interface.channels import ActionChannel, Channel, Interface
from .interface.front_end import Angle, Clock, FrontEnd, Gravity, LastAction, Reading, Tilt, Velocity
from .interface.set_points import SetPoint
from .interface.trips import OutOfRange, Stuck
from .policy import Policy, load_policy

__all__ = [
    "ActionChannel",
    "Angle",
    "Channel",
    "CheckError",
    "Clock",
    "FrontEnd",
    "Gravity",
    "HdedgeError",
    "InputError",
    "Interface",
    "LastAction",
    "LoopReport",
    "NotFiniteError",
    "OutOfRange",
    "Plant",
    "Policy",
    "Reading",
    "SetPoint",
    "Stuck",
    "Tilt",
    "Velocity",
    "load_policy",
    "run_loop",
    "time_backends",
]

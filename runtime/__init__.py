"""Load an exported policy and run it. Needs NumPy alone."""

from .errors import CheckError, HdedgeError, InputError, NotFiniteError
from .front_end import Angle, FrontEnd, LastAction, Reading, Tilt, Velocity
from .interface import ActionChannel, Channel, Interface
from .loop import LoopReport, Plant, run_loop
from .policy import Policy, load_policy
from .timing import time_backends

__all__ = [
    "ActionChannel",
    "Angle",
    "Channel",
    "CheckError",
    "FrontEnd",
    "HdedgeError",
    "InputError",
    "Interface",
    "LastAction",
    "LoopReport",
    "NotFiniteError",
    "Plant",
    "Policy",
    "Reading",
    "Tilt",
    "Velocity",
    "load_policy",
    "run_loop",
    "time_backends",
]

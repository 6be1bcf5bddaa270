"""Load an exported policy and run it. Needs NumPy alone."""

from .errors import CheckError, HdedgeError, InputError, NotFiniteError
from .interface import ActionChannel, Channel, Interface
from .loop import LoopReport, Plant, run_loop
from .policy import Policy, load_policy
from .timing import time_backends

__all__ = [
    "ActionChannel",
    "Channel",
    "CheckError",
    "HdedgeError",
    "InputError",
    "Interface",
    "LoopReport",
    "NotFiniteError",
    "Plant",
    "Policy",
    "load_policy",
    "run_loop",
    "time_backends",
]

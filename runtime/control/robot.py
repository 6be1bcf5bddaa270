"""The Robot seam: what the control loop needs of a serial board, a simulation or the user's own plant."""

from typing import NamedTuple, Protocol

import numpy as np

from ..errors import CheckError
from ..interface.channels import Interface
from ..interface.trip_checker import Violation


class Measurement(NamedTuple):
    """One sample of a robot."""

    readings: np.ndarray
    applied: np.ndarray | None  # what the motors were last given, after every limit; None if the robot cannot tell
    time_ns: int  # on the robot's own clock
    arrived_ns: int  # on the host's clock: when the wait for it ended
    elapsed: int = 1  # whole control periods since the measurement before
    missed: int = 0  # periods since then in which the motors had no fresh action
    lateness_ns: int = 0  # from when it was due until it was taken, for a robot that keeps the time


class StepResult(NamedTuple):
    """What a simulation knows of a step as soon as it is taken. On a real robot, a task works it out."""

    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    unstable: bool = False  # the physics blew up, so the step means nothing


class Robot(Protocol):
    """It starts disarmed, and has its safe action unless it is armed. Readings and actions are flat float32 vectors."""

    interface: Interface

    def arm(self) -> None:
        """Begin an episode, and clear any trip."""
        ...

    def resume(self) -> None:
        """Begin an episode after a pause. It never clears a trip."""
        ...

    def pause(self) -> None:
        """Apply the safe action until `resume`."""
        ...

    def disarm(self) -> None:
        """Apply the safe action. It is called on the way out of any error, so a lost link must not make it raise."""
        ...

    def observe(self) -> Measurement:
        """The newest sample. A robot that keeps the time waits for it."""
        ...

    def act(self, action: np.ndarray) -> StepResult | None:
        """Answer the latest measurement."""
        ...


class PhysicalRobot(Robot, Protocol):
    """A robot that is somewhere before it is armed, and that a wrong action can break."""

    is_live: bool  # its time passes whether or not it is answered

    def watch(self) -> None:
        """Let `observe` work with the robot not armed."""
        ...

    def read(self) -> np.ndarray:
        """Fresh readings while it is not armed."""
        ...

    def pose(self, servos: np.ndarray, declared: Interface) -> np.ndarray:
        """At an episode's first sample: for the motors with these indices, the action that keeps each where it is.

        `declared` is the policy's interface, which says how each servo's place is read.
        """
        ...

    def trip_error(self, violation: Violation) -> CheckError:
        """The error for a trip that the host found, of the kind that the robot's own trips raise."""
        ...


def periods_in(duration: float, period: float) -> int:
    """The whole number of periods nearest to the time between two samples, and at least one."""
    return max(round(duration / period), 1) if period else 1

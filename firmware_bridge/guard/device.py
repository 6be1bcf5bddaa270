"""What the guard needs of a servo bus, or of the user's class."""

import math
from dataclasses import dataclass
from typing import Protocol

from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ..wire.protocol import Trip

DEFAULT_HZ = 50.0  # where no policy, task, robot file or class gives a rate
SILENT_TURNS = 5  # in a row, after which a servo or a class that gives no reading trips the robot
DEFAULT_SLEW = 10.0  # rad/s, for a position servo that is given no other
_SHORTEST_TIMEOUT_S = 0.1
_TIMEOUT_PERIODS = 2.5  # so one missed period is no trip at any rate


def silence_timeout_s(period_us: int, timeout_ms: float | None) -> float:
    """How long the motors may go without a fresh action. `timeout_ms` is the owner's choice."""
    if timeout_ms is None:
        return max(_SHORTEST_TIMEOUT_S, _TIMEOUT_PERIODS * period_us / 1e6)
    if 1e3 * timeout_ms < 2 * period_us:
        raise InputError(
            f"A timeout_ms of {timeout_ms:g} would trip the robot between two actions, which are "
            f"{period_us / 1e3:g} ms apart. Make it at least {2 * period_us / 1e3:g}, or leave it out."
        )
    return timeout_ms / 1e3


class DeviceFault(Exception):
    """It trips the robot. The message is a clause with the cause, and then the remedy."""

    def __init__(self, reason: Trip, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class MotorLimits:
    """What the guard holds a motor's actions to, in their own unit."""

    low: float
    high: float
    slew: float = math.inf  # the most that it may change in a second
    travel: tuple[float, float] | None = None  # the joint's own range, if its owner has stated one


class Device(Protocol):
    """Opening one moves nothing. Any method may raise DeviceFault. Values are in the order of its interface."""

    interface: Interface  # with the safe actions that it really has
    limits: list[MotorLimits]
    timeout_ms: float | None  # the silence that trips it, if its owner has chosen one

    def read(self) -> list[float] | None:
        """None if any reading is missing in this turn."""
        ...

    def places(self) -> list[float | None]:
        """As of the last reading: for each position servo that can be located, the action that keeps it where it is."""
        ...

    def start(self, actions: list[float]) -> None:
        """Power the motors, with no jump. Those that `places` locates are at these actions."""
        ...

    def write(self, actions: list[float]) -> None: ...

    def make_safe(self, applied: list[float]) -> None:
        """Apply the safe action, to motors that were started and were last given `applied`."""
        ...

    def close(self) -> None: ...

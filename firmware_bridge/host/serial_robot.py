"""The public handle on a real robot, whatever its port."""

from typing import Any, Self

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.safety import SafeRobot
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ..link import Link
from ..wire.protocol import Sample
from .ports import PortRobot, open_port
from .robot import LinkRobot


def flat_action(action: Any, interface: Interface) -> np.ndarray:
    """The user's action as a vector. One that is not finite passes, since it must trip the robot."""
    flat = np.asarray(action, np.float32).reshape(-1)
    if len(flat) != len(interface.actions):
        raise InputError(f"The robot takes {len(interface.actions)} numbers, not {len(flat)}.")
    return flat


class SerialRobot:
    """Connects to the robot on `port`, which must match `expected` if that is given. It starts disarmed.

    Use it as a context manager: leaving disarms the robot and closes the port. `limit` caps the motors at that
    fraction of their travel from the neutral action, or for a position servo from where it is first armed. The trips
    of `expected` are watched. Observations and actions are flat float32 vectors, with no set-points.

    `port` is a board's, or `feetech:PORT` or `dynamixel:PORT` with `robot` as its robot.toml, or `FILE.py:CLASS`. With
    no `expected`, those have their own channels, at `hz` if that is given.
    """

    def __init__(
        self,
        port: str,
        expected: Interface | None = None,
        *,
        baud: int | None = None,
        limit: float = 1.0,
        robot: StrPath | None = None,
        hz: float | None = None,
    ) -> None:
        self._attach(open_port(port, expected, baud=baud, robot=robot, hz=hz), expected, limit)

    def _attach(self, opened: PortRobot, expected: Interface | None, limit: float) -> None:
        self.port_robot = opened  # with none of the host's rules, so only to be read
        self.name = opened.name  # such as "The board on COM3"
        self.interface = opened.interface
        self._is_open = True
        try:
            opened.require_drivable()
            self.guarded = SafeRobot(opened, limit)  # the Robot that hdedge's own loops drive
            if expected:
                self.guarded.declare(expected)
        except BaseException:
            opened.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def link(self) -> Link:
        """Only a board has one."""
        if not isinstance(self.port_robot, LinkRobot):
            raise AttributeError(f"{self.name} has no board, and so no link.")
        return self.port_robot.link

    @property
    def earlier_trip(self) -> str | None:
        """The cause of a board's trip, which `arm` would clear."""
        return self.port_robot.earlier_trip

    @property
    def sample(self) -> Sample | None:
        """The one that `observe` last returned in this episode."""
        return self.port_robot.sample

    @property
    def elapsed(self) -> int:
        """The periods between the last two observations, for `policy.act(observation, robot.elapsed)`."""
        return self.port_robot.elapsed

    @property
    def missed(self) -> int:
        """Control periods in which the robot, while armed, had no fresh action."""
        return self.port_robot.missed

    @property
    def ages(self) -> LatencyHistogram:
        """From sample to actuation, on the board's clock."""
        return self.port_robot.ages

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            try:
                self.disarm()
            finally:
                self.port_robot.close()

    def arm(self) -> None:
        """Let the motors move, and clear any trip. From now on, `observe` and `act` in each control period."""
        self.guarded.arm()

    def disarm(self) -> None:
        """Apply the safe action. If the link is lost this returns all the same, since the board then trips itself."""
        self.guarded.disarm()

    def pause(self) -> None:
        """Apply the safe action, for as long as is needed. Raises TripError if the robot has tripped."""
        self.guarded.pause()

    def resume(self) -> None:
        """Begin the next episode after a pause. Unlike `arm`, it never clears a trip."""
        self.guarded.resume()

    def read(self) -> np.ndarray:
        """A fresh reading while the robot is not armed, such as to wait until it is back at its start."""
        return self.guarded.read()

    def observe(self) -> np.ndarray:
        """Wait for the next sample. Of several, only the newest counts. Raises TripError or LinkError."""
        return self.guarded.observe().readings

    def act(self, action: Any) -> None:
        """Answer the latest observation. The robot ignores an answer that comes after the period's end."""
        self.guarded.act(flat_action(action, self.interface))


class OpenedRobot(SerialRobot):
    """A SerialRobot on a port that is open already, since opening it again would reset an Arduino."""

    def __init__(self, opened: PortRobot, limit: float) -> None:
        self._attach(opened, None, limit)

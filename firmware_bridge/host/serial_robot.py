"""The public handle on a serial robot."""

from typing import Any, Self

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.safety import SafeRobot
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ..link import Link
from ..wire.protocol import Sample, baud_problem
from .robot import LinkRobot


def _check_can_drive(link: Link) -> None:
    if link.greeting.runs_policy:
        raise InputError(
            f"The board on {link.port} runs its own policy. Flash the policy_on_host firmware to drive it from here, "
            "or use `hdedge hil --port` or `hdedge monitor`."
        )
    if undeclared := [channel.name for channel in link.interface.actions if channel.safe is None]:
        raise InputError(
            f"The robot on {link.port} has no safe action for '{undeclared[0]}', so it does not arm. "
            "Declare one within the bounds in robot_motors, in the project's robot file."
        )
    if not link.greeting.lockstep and (problem := baud_problem(link.interface, link.greeting.baud)):
        raise InputError(problem)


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
    """

    def __init__(
        self, port: str, expected: Interface | None = None, *, baud: int | None = None, limit: float = 1.0
    ) -> None:
        self._attach(Link(port, expected, baud=baud), expected, limit)

    def _attach(self, link: Link, expected: Interface | None, limit: float) -> None:
        self.link = link
        self.interface = self.link.interface
        self._board = LinkRobot(self.link)
        self._is_open = True
        try:
            _check_can_drive(self.link)
            self.guarded = SafeRobot(self._board, limit)  # the Robot that hdedge's own loops drive
            if expected:
                self.guarded.declare(expected)
        except BaseException:
            self.link.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sample(self) -> Sample | None:
        """The one that `observe` last returned in this episode."""
        return self._board.sample

    @property
    def elapsed(self) -> int:
        """The periods between the last two observations, for `policy.act(observation, robot.elapsed)`."""
        return self._board.elapsed

    @property
    def missed(self) -> int:
        """Control periods in which the board, while armed, had no fresh action."""
        return self._board.missed

    @property
    def ages(self) -> LatencyHistogram:
        """From sample to actuation, on the board's clock."""
        return self._board.ages

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            try:
                self.disarm()
            finally:
                self.link.close()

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
        """Wait for the board's next sample. Of several, only the newest counts. Raises TripError or LinkError."""
        return self.guarded.observe().readings

    def act(self, action: Any) -> None:
        """Answer the latest observation. The board ignores an answer that comes after the period's end."""
        self.guarded.act(flat_action(action, self.interface))


class LinkedRobot(SerialRobot):
    """A SerialRobot on a link that is open already, since opening a port again would reset an Arduino."""

    def __init__(self, link: Link, limit: float) -> None:
        self._attach(link, None, limit)

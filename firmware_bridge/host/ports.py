"""The one way to open whatever `--port` names."""

from typing import Protocol

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.robot import PhysicalRobot
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ..guard.opening import prepare_opening
from ..guard.robot import GuardedRobot
from ..link import Link
from ..port_names import parse_port
from ..wire.protocol import Sample
from .robot import LinkRobot


class PortRobot(PhysicalRobot, Protocol):
    """A board on its link, or a servo bus or the user's class behind a guard."""

    name: str  # the subject of a sentence, such as "The board on COM3"
    elapsed: int  # periods between the last two samples
    missed: int  # control periods in which the robot, while armed, had no fresh action
    ages: LatencyHistogram  # from sample to actuation

    @property
    def sample(self) -> Sample | None:
        """The latest of this episode."""
        ...

    @property
    def damaged(self) -> int:
        """A board's damaged frames, or a guard's turns in which a reading was missing."""
        ...

    @property
    def stale(self) -> int:
        """Frames or commands that came too late to be used."""
        ...

    @property
    def earlier_trip(self) -> str | None:
        """The cause of a trip that arming would clear."""
        ...

    def require_drivable(self) -> None:
        """Refuses a robot that this process must not arm."""
        ...

    def close(self) -> None: ...


def has_board(port: str) -> bool:
    """A board describes its own channels. Any other robot takes those of a policy or a task, where there is one."""
    return parse_port(port).kind == "board"


def refuse_robot_file(robot: StrPath | None, port: str) -> None:
    if robot is not None:
        raise InputError(
            f"A robot file is for a servo bus, and {port} would be a board. Name the bus, as in "
            f"--port feetech:{port} or --port dynamixel:{port}, or leave out --robot."
        )


def open_port(
    port: str,
    expected: Interface | None = None,
    *,
    baud: int | None = None,
    robot: StrPath | None = None,
    hz: float | None = None,
) -> PortRobot:
    """The robot must match `expected`. `robot` is its robot.toml, and `hz` a rate for one that has no other."""
    if not has_board(port):
        return GuardedRobot(prepare_opening(port, expected, baud=baud, robot=robot, hz=hz))
    refuse_robot_file(robot, port)
    return LinkRobot(Link(port, expected, baud=baud))

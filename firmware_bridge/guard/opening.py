"""Opens the bus or the class that a port names. The control process checks the request for the guard."""

from dataclasses import dataclass

from ...common.trust import named_by_user, require_trust
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ..buses.robot_file import DEFAULT_ROBOT_FILE, RobotFile, read_robot_file
from ..port_names import BUSES, PortName, parse_port
from .bus_device import open_bus_device
from .device import Device
from .user_calls import UserCalls
from .user_class import ClassDevice, SourcedReadings, UserSource

_MAX_HZ = 2000
_OWN_SOURCE = "hdedge.firmware_bridge:SimulatedSensors"


@dataclass(frozen=True, kw_only=True)
class Opening:
    """What a guard is to own."""

    name: str  # what errors call the robot
    port: PortName
    robot_file: RobotFile | None  # a bus always has one
    expected: Interface | None  # only a policy's sensors, motors and period
    hz: float | None  # for when there is no `expected`
    baud: int | None


def robot_file_for(port: str, robot: StrPath | None) -> StrPath | None:
    """Only a bus looks for a file that was not named."""
    return DEFAULT_ROBOT_FILE if robot is None and parse_port(port).kind in BUSES else robot


def _trusted_robot_file(path: StrPath) -> RobotFile:
    robot_file = read_robot_file(path)
    for source in robot_file.sources:
        if source.reference != _OWN_SOURCE:
            require_trust(source.reference, "--trust ")
    return robot_file


def _require_only_sources(robot_file: RobotFile, port: str) -> None:
    """A limit that is written down must never be passed over."""
    given = [key for key, value in vars(robot_file).items() if value not in (None, ())]
    stated = [key for key in given if key not in ("path", "sources")]
    if stated:
        raise InputError(
            f"{port} is your own class, so {robot_file.path} may only add [sources], and it has '{stated[0]}'. "
            "Give the class its own safe_action, slew, hz and timeout_ms, or leave out --robot."
        )


def prepare_opening(
    port: str, expected: Interface | None, *, baud: int | None, robot: StrPath | None, hz: float | None
) -> Opening:
    named = parse_port(port)
    if expected:
        if not expected.period_us:
            raise InputError(f"{port} needs a control period, and there is none. Give the environment a `dt`.")
        expected = Interface(expected.sensors, expected.actions, expected.period_us)
    if hz is not None and not 0 < hz <= _MAX_HZ:
        raise InputError(f"A robot with no board takes a rate above 0 and up to {_MAX_HZ:,} Hz, not {hz:g}.")
    if named.kind == "class":
        if baud:
            raise InputError(f"--baud is for a serial port, and {port} is your own class. Leave it out.")
        named = named._replace(address=named_by_user(named.address))
    path = robot_file_for(port, robot)
    robot_file = None if path is None else _trusted_robot_file(path)
    if robot_file and named.kind == "class":
        _require_only_sources(robot_file, port)
    return Opening(name=f"The robot on {port}", port=named, robot_file=robot_file, expected=expected, hz=hz, baud=baud)


def open_device(opening: Opening, calls: UserCalls) -> Device:
    robot_file = opening.robot_file
    sources = [UserSource(each.reference, each.args, calls) for each in robot_file.sources] if robot_file else []
    if opening.port.kind == "class":
        return ClassDevice(UserSource(opening.port.address, {}, calls), sources, opening.expected, opening.hz)
    assert robot_file
    kind, address = opening.port
    sourced = SourcedReadings(sources)
    return open_bus_device(kind, address, robot_file, opening.expected, sourced, baud=opening.baud, hz=opening.hz)

"""The messages of the link. docs/protocol.md is the specification, and firmware/link/ is the board's side."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...runtime.errors import CheckError, InputError
from ...runtime.interface.channels import Interface
from .frames import MAX_CHANNELS, frame_size

PROTOCOL_VERSION = 1
BAUD_RATES = (115_200, 250_000, 500_000, 1_000_000)
MAX_PERIOD_US = 60_000_000
MAX_INTERFACE_BYTES = 8 + MAX_CHANNELS * (14 + 2 * 64)
MAX_SET_POINT_LIST_BYTES = 2**14

HEADER = struct.Struct("<BHI")  # type, number, connection
STATUS = struct.Struct("<IIHHHHBBBB")
GREETING = struct.Struct("<BBHIIIII")
MOTOR = struct.Struct("<Iff")  # safe mode, safe value, slew
NUMBER = struct.Struct("<I")
BODY_AT = HEADER.size + STATUS.size
SAFE_MODES = (None, "value", "hold", "off")
POLICY_REFUSED = 0x40
CHUNK_BYTES = 32  # of a description, in one reply
WATCH_SET_POINTS = 2

_BITS_PER_BYTE = 10  # with the start and stop bits


class Message(IntEnum):
    """The type of a frame. Those from REPLY on come from the board."""

    HELLO = 1
    DESCRIBE = 2
    PING = 3
    WATCH = 4
    ARM = 5
    PAUSE = 6
    RESUME = 7
    DISARM = 8
    BEGIN_HIL = 9
    STEP = 10
    UPLOAD = 11
    ACTIVATE = 12
    COMMAND = 13
    STEER = 14
    LIST_SET_POINTS = 15
    HANG = 16
    REPLY = 0x80
    SAMPLE = 0x81
    STRANGER = 0x82


class State(IntEnum):
    """A board's state. Its motors have the safe action unless it is armed."""

    DISARMED = 0
    ARMED = 1
    PAUSED = 2
    TRIPPED = 3


class Trip(IntEnum):
    """The reason that a board or a guard gives for a trip."""

    NONE = 0
    SILENCE = 1
    READING_NOT_FINITE = 2
    READING_OUT_OF_LIMITS = 3
    STOP_INPUT = 4
    ACTION_NOT_FINITE = 5
    NEW_HOST = 6
    BAD_POLICY = 7
    READING_STUCK = 8
    FEATURE_OUT_OF_RANGE = 9
    SERVO_OUT_OF_BOUNDS = 10
    # Only a guard gives these, for a servo bus or the user's class.
    NO_READING = 128
    SERVO_HOT = 129
    SERVO_FAULT = 130
    CLASS_FAILED = 131
    GUARD_STOPPED = 132


class RequestResult(IntEnum):
    """A board's answer to a request. From POLICY_REFUSED on, it is that plus the status of its policy loader."""

    DONE = 0
    BAD_REQUEST = 1
    WRONG_STATE = 2
    WRONG_WIRING = 3
    NO_SAFE_ACTION = 4
    STOP_IS_ON = 5
    NO_PERIOD = 6
    DOES_NOT_FIT = 7
    OTHER_INTERFACE = 8


class Status(NamedTuple):
    """The status, which each frame from a board has. `missed` and `rejected` wrap at 65536, `episode` at 256."""

    time_us: int
    latency_us: int
    lateness_us: int
    missed: int
    rejected: int
    channel: int
    state: int
    trip: int
    episode: int
    result: int

    @property
    def state_name(self) -> str:
        return State(self.state).name.lower() if self.state <= State.TRIPPED else f"in state {self.state}"


class Greeting(NamedTuple):
    """The body of a board's reply to HELLO."""

    version: int
    flags: int
    largest_payload: int
    interface_size: int
    policy_checksum: int
    policy_ram_bytes: int
    timeout_us: int
    baud: int

    @property
    def runs_policy(self) -> bool:
        return bool(self.flags & 1)

    @property
    def lockstep(self) -> bool:
        return bool(self.flags & 2)

    @property
    def takes_set_points(self) -> bool:
        return bool(self.flags & 4)

    @property
    def has_watchdog(self) -> bool | None:
        """None if the firmware does not say."""
        return bool(self.flags & 8) if self.flags & (8 | 16) else None


class Sample(NamedTuple):
    """One period's readings from a board."""

    number: int
    status: Status
    observation: np.ndarray  # the readings, and then any set-points that were asked for
    action: np.ndarray  # what the motors were last given, after the board's bounds and slew limit


class LinkError(CheckError):
    """The board does not answer, has rebooted, or the port has gone."""


class RebootError(LinkError):
    """The board has restarted since the handshake."""


class PortLostError(LinkError):
    """The port has gone, as a chip's own USB does when it restarts."""


class TripError(CheckError):
    """The board has tripped, and has applied the safe action. `reason` is a Trip."""

    def __init__(self, message: str, reason: int = Trip.NONE) -> None:
        super().__init__(message)
        self.reason = reason


def periods_between(earlier: Status, later: Status, period_us: int) -> int:
    """The whole periods between two samples, by the board's clock, since their numbers leave out skipped ticks."""
    if not period_us:
        return 1
    time_us = (later.time_us - earlier.time_us) % 2**32
    return max(1, (time_us + period_us // 2) // period_us)


def describe_trip(status: Status, interface: Interface) -> str:
    """The cause and the remedy."""
    is_of_motor = status.trip in (Trip.ACTION_NOT_FINITE, Trip.SERVO_OUT_OF_BOUNDS)
    channels = interface.actions if is_of_motor else interface.observations
    name = channels[status.channel].name if status.channel < len(channels) else status.channel
    causes: dict[int, str] = {
        Trip.SILENCE: "no fresh command came within its timeout. Check the host and the line with: hdedge doctor",
        Trip.READING_NOT_FINITE: f"the reading '{name}' is not finite. Check that sensor",
        Trip.READING_OUT_OF_LIMITS: f"the reading '{name}' left its limits. Check the robot, or robot_limits",
        Trip.STOP_INPUT: "the stop input came on. Release it, and arm again",
        Trip.ACTION_NOT_FINITE: f"the action '{name}' is not finite. Check what computes it",
        Trip.NEW_HOST: "a new host connected while it was armed. Use one program at a time",
        Trip.BAD_POLICY: "its flashed policy failed its checks. Export and flash it again",
        Trip.READING_STUCK: (
            f"the reading '{name}' stayed still while its motor was driven. "
            "Check that sensor's plug, the motor's power, and that the joint is free"
        ),
        Trip.FEATURE_OUT_OF_RANGE: (
            f"a feature made from '{name}' left its range. Put the robot right, or widen the task's trips"
        ),
        Trip.SERVO_OUT_OF_BOUNDS: (
            f"the servo '{name}' is outside its action's bounds, so it would start with a jump. "
            "Move it near its rest pose by hand, and arm again"
        ),
    }
    return causes.get(status.trip, f"for reason {status.trip}, which this hdedge does not know. Upgrade it")


def describe_refusal(result: int, state_name: str) -> str:
    if result >= POLICY_REFUSED:
        return f"its policy loader gave hde_status {result - POLICY_REFUSED}. Upload again, or export and flash it"
    causes: dict[int, str] = {
        RequestResult.WRONG_STATE: f"it is {state_name}. Disarm it, and start again",
        RequestResult.WRONG_WIRING: "its firmware is for the other way of wiring. Flash the other sketch or image",
        RequestResult.NO_SAFE_ACTION: "a motor has no safe action within its bounds. Declare one in robot_motors",
        RequestResult.STOP_IS_ON: "its stop input is on. Release it",
        RequestResult.NO_PERIOD: "its policy has no control period. Give the environment a `dt`, and export again",
        RequestResult.DOES_NOT_FIT: "the policy does not fit in its RAM. Flash it, or export it with a smaller --D",
        RequestResult.OTHER_INTERFACE: "the policy has another interface, safe action, trips or set-points. Flash it",
    }
    return causes.get(result, "it does not understand the request. Export and flash its firmware again")


def check_fits_link(interface: Interface) -> None:
    channels = len(interface.observations) + len(interface.actions)
    if channels > MAX_CHANNELS:
        raise InputError(f"The link carries up to {MAX_CHANNELS} channels, and this has {channels}. Observe less.")
    if interface.period_us > MAX_PERIOD_US:
        raise InputError(f"A board's control period is at most {MAX_PERIOD_US // 10**6} s. Shorten the task's `dt`.")


def line_us(size: int, baud: int) -> float:
    """How long this many bytes take on a line of this speed."""
    return size * _BITS_PER_BYTE * 1e6 / baud


def exchange_bytes(interface: Interface) -> int:
    """The size of a sample and its command on the line."""
    readings = 4 * (len(interface.observations) - len(interface.set_points))
    actions = 4 * len(interface.actions)
    return frame_size(BODY_AT + readings + actions) + frame_size(HEADER.size + actions)


def exchange_us(interface: Interface, baud: int) -> float:
    """How long a sample and its command take on a line of this speed."""
    return line_us(exchange_bytes(interface), baud)


def choose_baud(interface: Interface, rates: Sequence[int] = BAUD_RATES) -> int:
    """The slowest rate that leaves half of the period free, or else the fastest."""
    fitting = (rate for rate in rates if exchange_us(interface, rate) <= interface.period_us / 2)
    return next(fitting, rates[-1])


def baud_problem(interface: Interface, baud: int, rates: Sequence[int] = BAUD_RATES) -> str | None:
    if not baud or not interface.period_us or exchange_us(interface, baud) < interface.period_us:
        return None
    better = choose_baud(interface, rates)
    remedy = "Use a longer period or fewer channels"
    if better > baud:
        remedy += f", or build the firmware with HDE_BAUD={better} if its board.toml lists that rate"
    return (
        f"At {baud:,} baud a sample and its command take {exchange_us(interface, baud) / 1e3:.1f} ms, and the "
        f"control period is {interface.period_us / 1e3:g} ms. {remedy}."
    )

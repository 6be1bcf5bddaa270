"""Proves a board's hardware watchdog, by making its firmware hang."""

import time

from ...runtime.errors import HdedgeError
from ..link import BOOTLOADER_SILENCE_S, Link
from ..wire.protocol import NUMBER, LinkError, Message, PortLostError, RebootError, State
from .checks import Check

NO_WATCHDOG = "The firmware has no watchdog on this core, so a hang leaves the motors as they are"

_RESTART_TIMEOUT_S = 15.0  # the watchdog, a bootloader, and then the robot's own start-up
_REOPEN_INTERVAL_S = 0.25


def _comes_back(link: Link, deadline: float) -> bool:
    """A chip's own USB port goes away as it restarts."""
    link.close()  # or the system would give the port another name
    while time.monotonic() < deadline:
        time.sleep(_REOPEN_INTERVAL_S)
        try:
            with Link(link.port, link.interface, baud=link.greeting.baud or None) as reopened:
                return reopened.status.state != State.ARMED
        except HdedgeError:
            continue
    return False


def _restarts(link: Link) -> bool:
    """The port stays open meanwhile, since opening it may reset the board too."""
    deadline = time.monotonic() + _RESTART_TIMEOUT_S
    silent_until = 0.0
    while time.monotonic() < deadline:
        try:
            while time.monotonic() < silent_until:
                link.receive(_REOPEN_INTERVAL_S)
            link.request(Message.HANG)
        except RebootError:
            return True
        except PortLostError:
            return _comes_back(link, deadline)
        except LinkError:  # a Mega's bootloader may be kept awake by these requests
            silent_until = time.monotonic() + BOOTLOADER_SILENCE_S
    return False


def check_hang(link: Link, *, is_emulated: bool) -> Check:
    """The motors keep their safe action. `link` is of no more use afterwards."""
    if link.greeting.has_watchdog is None:
        return Check("hang", False, "this firmware cannot hang on request. Export and flash it again")
    if not link.greeting.has_watchdog:
        return Check("hang", False, f"not tried. {NO_WATCHDOG}")
    link.request(Message.BEGIN_HIL, NUMBER.pack(round(1e6 * _RESTART_TIMEOUT_S)))
    began = time.monotonic()
    if _restarts(link):
        return Check("hang", True, f"its watchdog restarted it, and it answered after {time.monotonic() - began:.1f} s")
    remedy = "Switch it off and on, and do not rely on its watchdog"
    if is_emulated:
        remedy = "The emulator may lack this chip's watchdog, so test the real board with --port"
    return Check("hang", False, f"no answer within {_RESTART_TIMEOUT_S:g} s of the hang. {remedy}")

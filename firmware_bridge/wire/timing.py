"""How long a board waits for its command, and so which control rates miss periods when the policy is on the host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...runtime.interface.channels import Interface
from .protocol import choose_baud, exchange_bytes, line_us

TOLERATED_SHARE = 0.01  # of periods missed

_HOST_US = 300  # to wake, run the policy and write
_USB_TRANSIT_US = 500  # each way: half of a full-speed USB frame
_MOST_PERIOD_USED = 0.9  # where a faster baud rate can leave the rest for a host that wakes late
_CYCLES_PER_BYTE = 300  # for framing, the CRC and the UART's interrupts, as simavr counts them on an Uno


@dataclass(frozen=True, kw_only=True)
class BoardDelays:
    """What a board adds to the time that bytes take on its line."""

    usb_delay_us: float = 0  # its USB chip passes bytes to the host only this often
    clock_hz: float = math.inf

    @property
    def transit_us(self) -> float:
        """The time between a USB chip and the host, in either direction."""
        return _USB_TRANSIT_US if self.usb_delay_us else 0

    def work_us(self, size: int) -> float:
        """The chip's own time to send or to receive this many bytes."""
        return size * _CYCLES_PER_BYTE * 1e6 / self.clock_hz


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """The time from a sample to its command, which is spread evenly from `least_us` to `least_us + held_us`."""

    least_us: float
    held_us: float  # a USB chip's timer takes no notice of the control period

    def __str__(self) -> str:
        return f"a sample and its command take {self.least_us / 1e3:.1f} to {self.most_us / 1e3:.1f} ms"

    @property
    def most_us(self) -> float:
        return self.least_us + self.held_us

    @property
    def highest_hz(self) -> int:
        """The highest control rate that misses no period."""
        return math.floor(1e6 / self.most_us)

    def missed_share(self, period_us: int) -> float:
        """The share of periods whose command comes too late."""
        if not period_us or self.most_us <= period_us:
            return 0.0
        if self.least_us >= period_us:
            return 1.0
        return (self.most_us - period_us) / self.held_us

    def problem(self, period_us: int) -> str | None:
        share = self.missed_share(period_us)
        if share <= TOLERATED_SHARE:
            return None
        return (
            f"about {share:.0%} of periods will be missed at {1e6 / period_us:.4g} Hz, since {self}. "
            f"Run the policy on the board, or train for {self.highest_hz} Hz or less"
        )


def estimate_exchange(interface: Interface, baud: int, delays: BoardDelays) -> Exchange:
    """Predict a line that is not at hand. `baud` is 0 for a chip's own USB."""
    size = exchange_bytes(interface)
    on_line_us = line_us(size, baud) if baud else 0
    least_us = on_line_us + delays.work_us(size) + 2 * delays.transit_us + _HOST_US
    return Exchange(least_us=least_us, held_us=delays.usb_delay_us)


def baud_with_delays(interface: Interface, rates: Sequence[int], delays: BoardDelays) -> int:
    """The rate to build a board's firmware with: `choose_baud`'s, or a faster one if that would miss periods."""
    if not rates:
        return 0
    allowed_us = _MOST_PERIOD_USED * interface.period_us
    in_time = [rate for rate in rates if estimate_exchange(interface, rate, delays).most_us <= allowed_us]
    return choose_baud(interface, in_time or rates[-1:])

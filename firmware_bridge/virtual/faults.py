"""A serial line that delays, loses, damages and doubles frames."""

import heapq
import math
import random
from collections import Counter
from dataclasses import dataclass

from ...runtime.errors import InputError
from ..wire.frames import MAX_FRAME_BYTES
from ..wire.protocol import line_us
from ..wire.timing import BoardDelays

_MAX_IN_FLIGHT = 256  # frames; a line that is given more than it can carry drops the rest


@dataclass(frozen=True)
class Faults:
    """A line's faults, in both directions. A chance is for each frame, from 0 to 1."""

    delay_ms: float = 0.0
    loss: float = 0.0
    corruption: float = 0.0  # one bit is flipped
    duplication: float = 0.0
    reordering: float = 0.0  # it arrives late, after those that follow it
    baud: int = 0  # bytes take the time that they would at this rate

    def __post_init__(self) -> None:
        chances = (self.loss, self.corruption, self.duplication, self.reordering)
        if not (all(chance >= 0 for chance in chances) and sum(chances) <= 1):
            raise InputError("The chances of the faults must be at least 0, and add up to at most 1.")
        if not (0 <= self.delay_ms < math.inf and self.baud >= 0):
            raise InputError("The delay and the baud rate must be finite and at least 0.")


class FaultyLine:
    """One direction of a line. Times are in seconds. A reordered frame is held back for `late_s`.

    `delays` are those of a real board, whose USB chip holds back only what goes `to_host`.
    """

    def __init__(
        self, faults: Faults, late_s: float, seed: int, *, delays: BoardDelays | None = None, to_host: bool = False
    ) -> None:
        self.counts: Counter[str] = Counter()  # "frames", and each kind of fault
        self._faults = faults
        self._delays = delays or BoardDelays()
        self._flush_interval_s = self._delays.usb_delay_us / 1e6 if to_host else 0
        self._late_s = late_s
        self._random = random.Random(seed)
        self._in_flight: list[tuple[float, int, bytes]] = []
        self._partial = b""
        self._free_at = 0.0

    @property
    def next_arrival(self) -> float:
        return self._in_flight[0][0] if self._in_flight else math.inf

    def carry(self, data: bytes, now: float) -> bytes:
        """Put `data` on the line, and return what has reached the other end by `now`."""
        *finished, partial = (self._partial + data).split(b"\0")
        self._partial = partial[:MAX_FRAME_BYTES]
        for body in filter(None, finished):
            self.send(b"\0" + body + b"\0", now)
        return self.arrived(now)

    def arrived(self, now: float) -> bytes:
        arrived = b""
        while self.next_arrival <= now:
            arrived += heapq.heappop(self._in_flight)[2]
        return arrived

    def _draw_fault(self) -> str | None:
        draw = self._random.random()
        for kind in ("loss", "corruption", "duplication", "reordering"):
            draw -= getattr(self._faults, kind)
            if draw < 0:
                self.counts[kind] += 1
                return kind
        return None

    def _passed_on_at(self, complete_at: float) -> float:
        """A USB chip also empties its buffer when that is nearly full, but a frame's end still waits for the timer."""
        interval_s = self._flush_interval_s
        return math.ceil(complete_at / interval_s) * interval_s if interval_s else complete_at

    def send(self, frame: bytes, now: float) -> None:
        """Put one whole frame on the line."""
        if len(self._in_flight) >= _MAX_IN_FLIGHT:
            return
        self.counts["frames"] += 1
        baud = self._faults.baud
        fault = self._draw_fault()
        busy_us = self._delays.work_us(len(frame)) + (line_us(len(frame), baud) if baud else 0)
        self._free_at = max(self._free_at, now) + busy_us / 1e6
        arrival = self._passed_on_at(self._free_at) + self._delays.transit_us / 1e6 + self._faults.delay_ms / 1e3
        if fault == "reordering":
            arrival += self._late_s
        if fault == "corruption":
            flipped = int.from_bytes(frame) ^ 1 << self._random.randrange(8 * len(frame))
            frame = flipped.to_bytes(len(frame))
        if fault == "duplication":
            frame += frame
        if fault != "loss":
            heapq.heappush(self._in_flight, (arrival, self.counts["frames"], frame))

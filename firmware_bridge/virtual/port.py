"""Serves a virtual board on a pseudo-terminal, by the computer's clock."""

import contextlib
import os
import select
import time
from collections.abc import Callable

from ..wire.timing import BoardDelays
from .board import VirtualBoard
from .faults import Faults, FaultyLine

_SHORTEST_LATENESS_S = 0.01


class VirtualPort:
    """A virtual board behind a descriptor, with a faulty line in each direction."""

    def __init__(
        self,
        board: VirtualBoard,
        descriptor: int,
        faults: Faults,
        period_us: int,
        seed: int = 0,
        delays: BoardDelays | None = None,
    ) -> None:
        late_s = max(3 * period_us / 1e6, _SHORTEST_LATENESS_S)
        self.to_board = FaultyLine(faults, late_s, seed=2 * seed, delays=delays)
        self.to_host = FaultyLine(faults, late_s, seed=2 * seed + 1, delays=delays, to_host=True)
        self._board = board
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)

    def serve(self, go_on: Callable[[], bool]) -> None:
        """`go_on` is asked after each poll of the board, and so at least once a millisecond."""
        board = self._board
        descriptor = self._descriptor
        origin = time.monotonic() - board.time_us.value / 1e6
        wake_at = 0.0
        while go_on():
            is_readable = select.select([descriptor], [], [], max(wake_at - time.monotonic(), 0))[0]
            arrived = os.read(descriptor, 4096) if is_readable else b""
            now = time.monotonic()
            board.time_us.value = int((now - origin) * 1e6) & 0xFFFFFFFF
            if sent := self.to_host.carry(board.poll(self.to_board.carry(arrived, now)), now):
                with contextlib.suppress(BlockingIOError):  # like a real line, it drops what nobody reads
                    os.write(descriptor, sent)
            wake_at = min(now + board.idle_us / 1e6, self.to_board.next_arrival, self.to_host.next_arrival)

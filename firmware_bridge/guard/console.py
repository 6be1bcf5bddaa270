"""Where the user's class prints, inside the guard."""

import contextlib
import io
import os
import queue
import threading

_STDERR = 2
_MAX_WAITING_WRITES = 4096
_LAST_WORDS_S = 0.5


class Console(io.TextIOBase):
    """Standard error, through a thread. A terminal that is stopped or gone must not hold up or fail a `stop()`."""

    def __init__(self) -> None:
        self._waiting: queue.Queue[str | None] = queue.Queue(_MAX_WAITING_WRITES)
        self._writer = threading.Thread(target=self._copy, daemon=True)
        self._writer.start()

    def fileno(self) -> int:
        return _STDERR

    def write(self, text: str) -> int:
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(text)
        return len(text)

    def finish(self) -> None:
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(None)
        self._writer.join(_LAST_WORDS_S)

    def _copy(self) -> None:
        while (text := self._waiting.get()) is not None:
            with contextlib.suppress(OSError):
                os.write(_STDERR, text.encode(errors="replace"))

"""A pseudo-terminal that stands in for a board's serial line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...runtime.errors import InputError


@contextmanager
def pseudo_terminal() -> Iterator[tuple[int, str]]:
    """Yield the board's end as a descriptor, and the host's end as a port."""
    if os.name != "posix":
        raise InputError("Emulated boards need Linux or macOS. On Windows, use WSL.")
    import tty

    board_end, host_end = os.openpty()
    try:
        tty.setraw(host_end)  # held open, so that hosts can come and go
        yield board_end, os.ttyname(host_end)
    finally:
        os.close(host_end)
        os.close(board_end)

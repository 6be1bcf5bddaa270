"""A pseudo-terminal that stands in for a robot's serial line, and the link by which a host finds it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...runtime.errors import InputError


@contextmanager
def pseudo_terminal() -> Iterator[tuple[int, str]]:
    """Yield the board's end as a descriptor, and the host's end as a port."""
    if sys.platform == "win32":
        raise InputError("Emulated boards and servos need Linux or macOS. On Windows, use WSL.")
    import tty

    board_end, host_end = os.openpty()
    try:
        tty.setraw(host_end)  # held open, so that hosts can come and go
        yield board_end, os.ttyname(host_end)
    finally:
        os.close(host_end)
        os.close(board_end)


def clear_stale_link(path: Path) -> None:
    """A robot that was killed leaves a link to a terminal that is gone."""
    if path.is_symlink() and not path.exists() and os.readlink(path).startswith(("/dev/pts/", "/dev/ttys")):
        path.unlink()
    if path.is_symlink() or path.exists():
        raise InputError(f"{path} exists. Link the robot at another path, or remove it.")


@contextmanager
def linked(path: Path, port: str) -> Iterator[None]:
    try:
        path.symlink_to(port)
    except OSError as error:
        raise InputError(f"Cannot make the link {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def host_baud(descriptor: int) -> int | None:
    """The rate that the host has given its end. None if it has set none, or one that termios has no name for."""
    import termios

    rates = (9600, 19_200, 57_600, 115_200, 230_400, 460_800, 500_000, 1_000_000, 2_000_000, 3_000_000, 4_000_000)
    speed = termios.tcgetattr(descriptor)[5]
    return next((rate for rate in rates if getattr(termios, f"B{rate}", None) == speed), None)

"""`run --steer`: opens the source that the user names, and asks to arm without taking its input."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from ..runtime.control.sources.gamepad import DEFAULT_GAMEPAD, GamepadSource
from ..runtime.control.sources.keys import KeySource
from ..runtime.control.sources.lines import LineSource
from ..runtime.control.steering import check_fixed_set_points
from ..runtime.errors import InputError
from ..runtime.interface.channels import Interface
from . import common, ports

SOURCES = ("keys", "gamepad", "stdin")
_STDIN = 0
_LONGEST_ANSWER = 80


@dataclass(frozen=True)
class OpenSource:
    """What steers a run, and how to put the question that arms its robot."""

    read: Callable[[], Mapping[str, float]]
    ask: Callable[[str], bool]


def _read_answer(descriptor: int) -> bool:
    """Byte by byte, so that what follows the line stays where it is."""
    answer = b""
    while len(answer) < _LONGEST_ANSWER and (byte := os.read(descriptor, 1)) not in (b"", b"\n"):
        answer += byte
    return answer.strip().lower() in (b"y", b"yes")


def _ask_beside_pipe(question: str, lines: LineSource) -> bool:
    """The person at the terminal answers. Only where there is no terminal, the pipe's first line does."""
    import termios

    prompt = f"{question} [y/N]: "
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        common.note(prompt)
        return _read_answer(_STDIN)
    try:
        termios.tcflush(terminal, termios.TCIFLUSH)  # only what is typed after the prompt answers it
        click.echo(prompt, nl=False, err=True)
        is_yes = _read_answer(terminal)
    finally:
        os.close(terminal)
    lines.drop_backlog()
    return is_yes


@contextmanager
def opened_source(
    kind: str, interface: Interface, fixed: Mapping[str, float], gamepad: Path | None
) -> Iterator[OpenSource]:
    """It steers the set-points that are not `fixed`."""
    if kind == "gamepad" and sys.platform != "linux":
        raise InputError("--steer gamepad needs Linux. Use --steer keys, or `set_points` from Python.")
    if kind == "stdin" and sys.platform == "win32":
        raise InputError("--steer stdin needs Linux or macOS. Use --steer keys, or `set_points` from Python.")
    if not interface.set_points:
        raise InputError("The policy has no set-points, so it cannot be steered. Declare them in its task.")
    check_fixed_set_points(fixed, interface.set_points)
    free = [each for each in interface.set_points if each.name not in fixed]
    if not free:
        raise InputError("--set-point has fixed every set-point, so none is left to steer. Leave one out.")
    if kind != "gamepad" and sys.stdin is None:
        raise InputError(f"--steer {kind} needs standard input, and that is closed.")
    ask = ports.ask_at_terminal
    with ExitStack() as stack:
        if kind == "keys":
            source = stack.enter_context(KeySource(_STDIN, free))
        elif kind == "gamepad":
            source = stack.enter_context(GamepadSource(gamepad or DEFAULT_GAMEPAD, free, common.note))
        else:
            source = LineSource(_STDIN, interface.set_points, common.note, fixed)
            if not os.isatty(_STDIN):
                ask = partial(_ask_beside_pipe, lines=source)
        common.note(source.legend)
        stack.enter_context(ports.on_stop_signals(ports.interrupt))  # so that the terminal is restored
        yield OpenSource(read=lambda: {**source(), **fixed}, ask=ask)

"""Prompts that only an answer typed after them can end. A key pressed twice must not start a robot."""

import builtins
import contextlib
import os
import sys
import time
from collections.abc import Iterator

_SECOND_PRESS_S = 0.3  # a key that is pressed twice comes again within this


def _is_at_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()


def _drop_typed_input() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
        return
    import termios

    descriptor = sys.stdin.fileno()
    with contextlib.suppress(OSError):  # a terminal that is not this process's own has no jobs
        if os.tcgetpgrp(descriptor) != os.getpgrp():
            return  # the input is the shell's, and flushing it would stop this background job
    termios.tcflush(descriptor, termios.TCIFLUSH)


def before_prompt() -> None:
    """Drop what was typed at the terminal so far. Answers from a pipe or a file are meant, and stay."""
    if _is_at_terminal():
        time.sleep(_SECOND_PRESS_S)
        _drop_typed_input()


@contextlib.contextmanager
def fresh_answers() -> Iterator[None]:
    """For the user's own code: earlier typing is dropped now, and again at each call of `input`."""
    if not _is_at_terminal():
        yield
        return
    usual_input = builtins.input

    def fresh_input(prompt: object = "") -> str:
        before_prompt()
        return usual_input(prompt)

    _drop_typed_input()
    builtins.input = fresh_input
    try:
        yield
    finally:
        builtins.input = usual_input

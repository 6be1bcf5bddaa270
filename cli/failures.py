"""Turns what a command raised into one line that names the cause."""

import errno
import re
import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.errors import HdedgeError, InputError

ENV_ARGS_KEY = "hdedge.env_args"  # where in click's `meta` a command leaves its --env-arg values

_INTACT = "What was saved before is intact"
_EXHAUSTED = {
    errno.ENOSPC: f"The disk is full. {_INTACT}; free some space.",
    errno.EDQUOT: f"Your disk quota is used up. {_INTACT}; free some space.",
    errno.EFBIG: f"A file has reached the largest size allowed. {_INTACT}; raise `ulimit -f`, or use another disk.",
    errno.EMFILE: "Too many files are open. Use fewer --workers, or raise `ulimit -n`.",
    errno.ENFILE: "Too many files are open on this machine. Use fewer --workers, or close other programs.",
    errno.ENOMEM: "There is not enough memory. Use fewer --workers, or smaller sizes.",
}
# Such as 0,1 or (1, 2) or 1/3 or 9.8m/s: meant as numbers, though it stays text.
_LIKE_NUMBERS = re.compile(r"[\[(]?[-+−–]?\.?\d[-+−–\d\s.,;:/*^e]*[\])]?\s*[a-zA-Z%°/]{0,5}")


class Failure(NamedTuple):
    message: str
    status: int


def _from_os(error: OSError) -> Failure | None:
    if error.errno == errno.EPIPE:  # the reader of the output has gone, and click then ends quietly
        return None
    place = "" if error.filename is None else f"{error.filename}: "
    if error.errno in _EXHAUSTED:
        return Failure(place + _EXHAUSTED[error.errno], 1)
    if sys.platform == "win32" and isinstance(error, PermissionError) and place:
        return Failure(f"{place}Access is denied. Close any program that has it, or a file in it, open.", 2)
    return Failure(f"{place}{str(error.strerror or error).rstrip('.')}.", 2 if place else 1)


def _from_env_args(cause: str, env_args: dict[str, Any]) -> Failure | None:
    """An environment's own code fails, far from the mistake, when it gets text in place of a number."""
    texts = {name: value for name, value in env_args.items() if isinstance(value, str)}
    suspects = {name: value for name, value in texts.items() if _LIKE_NUMBERS.fullmatch(value)}
    if not suspects and "TypeError" in cause:
        suspects = {name: value for name, value in env_args.items() if not isinstance(value, int | float)}
    if not suspects:
        return None
    given = ", ".join(f"{name}={value!r}" for name, value in suspects.items())
    return Failure(
        f"The command failed with --env-arg {given} ({cause}). A value is text unless it is one number, as in 0.1, "
        "or a list in brackets, as in [0,1].",
        2,
    )


def explain(error: Exception, env_args: dict[str, Any]) -> Failure | None:
    """The message and the exit status, or None for a bug, whose traceback is what its author needs."""
    if isinstance(error, HdedgeError):
        failure = Failure(str(error), 2 if isinstance(error, InputError) else 1)
        cause, has_traceback, _ = str(error).partition("\nTraceback")  # as a worker reports an exception
        return (_from_env_args(cause, env_args) or failure) if has_traceback else failure
    if isinstance(error, OSError):
        return _from_os(error)
    if isinstance(error, MemoryError):
        return Failure(f"{_EXHAUSTED[errno.ENOMEM]} {error}".strip(), 1)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return _from_env_args(f"{type(error).__name__}{place}: {error}", env_args)

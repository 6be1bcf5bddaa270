"""Writing to another process, which may have ended."""

import errno
import sys
from contextlib import suppress
from typing import IO

_WIDE_BYTES = 2**18


def send(pipe: IO[bytes], data: bytes) -> None:
    """Raises BrokenPipeError if nobody reads the pipe any more, on Windows too."""
    try:
        pipe.write(data)
        pipe.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
        raise


def widen(pipe: IO[bytes]) -> None:
    """So that a writer can leave a long message in it and go on. Only Linux can, and only within a user's quota."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _WIDE_BYTES)

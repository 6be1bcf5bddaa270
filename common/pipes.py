"""Writing to another process, which may have ended."""

import errno
from typing import IO


def send(pipe: IO[bytes], data: bytes) -> None:
    """Raises BrokenPipeError if nobody reads the pipe any more, on Windows too."""
    try:
        pipe.write(data)
        pipe.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
        raise

"""A serial port or a pyserial URL, as bytes in and bytes out."""

import contextlib
import errno
import os
import select

import serial

from ...runtime.errors import InputError
from .protocol import LinkError

_READ_BYTES = 4096
_MAX_BACKLOG_BYTES = 16 * _READ_BYTES
_URL_POLL_S = 0.002


def _explain_failure(port: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.ENOENT:
        return f"There is no port {port}. Check the cable, and list the ports with: hdedge doctor"
    if code in (errno.EACCES, errno.EPERM):
        return f"You have no permission for {port}. Run `sudo usermod -aG dialout $USER`, and log in again."
    if code in (errno.EBUSY, errno.EAGAIN):
        return f"{port} is in use. Close the other program, such as a serial monitor or another hdedge."
    return f"Cannot open {port} as a serial port: {error}. List the ports with: hdedge doctor"


class Line:
    """An open port. Its failures are errors that name a remedy."""

    def __init__(self, port: str, baud: int) -> None:
        self.name = port
        try:
            self._port = serial.serial_for_url(port, baud, timeout=_URL_POLL_S, exclusive=True)
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(_explain_failure(port, error)) from None
        # On a plain POSIX port, pyserial's own read and write would double the time that a tick takes.
        is_plain = os.name == "posix" and type(self._port) is serial.Serial
        self._descriptor = self._port.fileno() if is_plain else None
        with contextlib.suppress(AttributeError, ValueError, NotImplementedError):
            self._port.set_low_latency_mode(True)  # cuts an FTDI adapter's 16 ms latency timer to 1 ms

    def close(self) -> None:
        self._port.close()

    def try_baud(self, baud: int) -> None:
        """A port that cannot run at this rate keeps the one that it has."""
        with contextlib.suppress(OSError, ValueError, NotImplementedError):
            if self._port.baudrate != baud:
                self._port.baudrate = baud

    def read(self, timeout_s: float) -> bytes:
        """All that has arrived, after waiting up to about `timeout_s` for the first byte."""
        descriptor = self._descriptor
        try:
            if descriptor is None:
                data = self._port.read(1) if timeout_s else b""
                while len(data) < _MAX_BACKLOG_BYTES and (waiting := self._port.in_waiting):
                    data += self._port.read(waiting)
                return data
            data = b""
            while len(data) < _MAX_BACKLOG_BYTES and select.select([descriptor], [], [], timeout_s)[0]:
                if not (more := os.read(descriptor, _READ_BYTES)):
                    raise OSError("it was disconnected")
                data = data + more
                timeout_s = 0
                if len(more) < _READ_BYTES // 2:  # a terminal hands over a backlog in pieces of almost 4096
                    break
            return data
        except BlockingIOError:
            return b""
        except OSError as error:
            raise self._lost(error) from None

    def write(self, data: bytes) -> None:
        """What a full buffer does not take is lost, as any frame may be."""
        try:
            if self._descriptor is None:
                self._port.write(data)
            else:
                os.write(self._descriptor, data)
        except BlockingIOError:
            return
        except OSError as error:
            raise self._lost(error) from None

    def _lost(self, error: OSError) -> LinkError:
        return LinkError(
            f"Lost {self.name}: {error.strerror or error}. Check the cable. The board goes safe by itself."
        )

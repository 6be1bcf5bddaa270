"""A serial port or a pyserial URL, as bytes in and bytes out."""

import os
import select

from .protocol import PortLostError
from .serial_port import DevicePort, open_port, try_baud

_READ_BYTES = 4096
_MAX_BACKLOG_BYTES = 16 * _READ_BYTES
_POLL_S = 0.002  # where pyserial does the reading: on Windows, and for a URL


class Line:
    """An open port. Its failures are errors that name a remedy."""

    def __init__(self, port: str, baud: int | None, when_lost: str = "The board goes safe by itself.") -> None:
        self.name = port
        self._when_lost = when_lost
        self._port = open_port(port, baud, timeout_s=_POLL_S)
        # On a plain POSIX port, pyserial's own read and write would double the time that a tick takes.
        is_plain = os.name == "posix" and type(self._port) is DevicePort
        self._descriptor = self._port.fileno() if is_plain else None

    def close(self) -> None:
        self._port.close()

    def try_baud(self, baud: int) -> bool:
        return try_baud(self._port, baud)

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

    def _lost(self, error: OSError) -> PortLostError:
        return PortLostError(f"Lost {self.name}: {error.strerror or error}. Check the cable. {self._when_lost}")

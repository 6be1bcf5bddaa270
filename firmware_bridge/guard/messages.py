"""What the control process and its guard say to each other, over a socket that only they hold.

A message is a tuple that starts with its kind. The control process sends `(request, number, ...)`, and gets
`(REPLY, number, result or error)`. While the robot is armed the guard sends `(SAMPLE, *GuardSample)` in each period,
which `(COMMAND, the sample's number, actions)` answers, and `(TRIPPED, error)` once if it trips.
"""

import contextlib
import pickle
import select
import socket
import struct
from typing import Any, NamedTuple

OPEN, ARM, RESUME, PAUSE, DISARM, WATCH, RESCUE, COMMAND, REPLY, SAMPLE, TRIPPED = range(11)

_LENGTH = struct.Struct("<I")
_READ_BYTES = 2**16


class GuardSample(NamedTuple):
    """One period's readings. The counts are since the guard began."""

    number: int  # of the period
    time_ns: int
    lateness_ns: int
    age_ns: int  # from the last sample that was answered until its action was written
    driven: int  # periods that had a fresh action
    rejected: int  # commands that came too late
    incomplete: int  # periods in which a reading was missing
    readings: list[float]
    applied: list[float]


class Mailbox:
    """One end. It never waits to send, so neither process can freeze the other. EOFError: the other has gone."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        if connection.family == socket.AF_INET:  # as Windows makes a pair
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._received = b""
        self._unsent = b""
        self._unread: list[Any] = []

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # a forked child may hold the socket too
        self._socket.close()

    def send(self, message: tuple) -> None:
        data = pickle.dumps(message)
        self._unsent += _LENGTH.pack(len(data)) + data
        self._flush()

    def receive(self, timeout_s: float) -> list[Any]:
        """The messages that have come, after waiting up to `timeout_s`. There may be none even before that."""
        if unread := self._unread:
            self._unread = []
            return unread
        ours = [self._socket]
        readable, writable, _ = select.select(ours, ours if self._unsent else (), (), timeout_s)
        if writable:
            self._flush()
        if not readable:
            return []
        try:
            more = self._socket.recv(_READ_BYTES)
        except ConnectionError:
            raise EOFError from None
        if not more:
            raise EOFError
        data = self._received + more
        messages = []
        start = 0
        while len(data) >= start + _LENGTH.size:
            end = start + _LENGTH.size + _LENGTH.unpack_from(data, start)[0]
            if len(data) < end:
                break
            messages.append(pickle.loads(data[start + _LENGTH.size : end]))
            start = end
        self._received = data[start:]
        return messages

    def put_back(self, messages: list[Any]) -> None:
        """The next `receive` gives these."""
        self._unread = messages

    def _flush(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent = b""  # `receive` tells of it, after whatever the other end said last

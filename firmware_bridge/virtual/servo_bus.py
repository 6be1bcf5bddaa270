"""Simulated servos on one half-duplex line behind a pseudo-terminal, with a baud rate's timing and faults."""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..buses.servo_protocol import BROADCAST_ID, PING, READ, SYNC_READ, SYNC_WRITE
from ..wire.protocol import line_us
from .faults import Faults, FaultyLine
from .servo_chips import VIRTUAL_SERVOS, ServoRequest, VirtualServo
from .terminal import host_baud, pseudo_terminal

_IDLE_S = 0.01
_USB_FRAME_S = 0.001  # an adapter hands over what it has at most this often
_FRAME_GAP_S = 0.05  # after this, the start of a frame is given up


class VirtualServoBus:
    """Servos of one kind, "feetech" or "dynamixel". `servos` has them by the ids that they start with.

    Requests and replies may be delayed, lost or damaged. Only replies are doubled, or come `late_s` late.
    With `keep_writes`, each servo lists the writes that reach it. With `checks_baud`, they do not understand a host
    at another rate. `before_sample` is called before a position is read.
    """

    def __init__(
        self,
        kind: str,
        ids: Iterable[int],
        faults: Faults | None = None,
        *,
        echo: bool = False,
        late_s: float = 0.02,
        seed: int = 0,
        keep_writes: bool = True,
        checks_baud: bool = False,
    ) -> None:
        faults = faults or Faults()
        self._servo_type = VIRTUAL_SERVOS[kind]
        self.protocol = self._servo_type.protocol
        self.servos: dict[int, VirtualServo] = {servo_id: self._servo_type(servo_id) for servo_id in ids}
        self.to_servos = FaultyLine(replace(faults, duplication=0, reordering=0), late_s, seed=2 * seed)
        self.to_host = FaultyLine(faults, late_s, seed=2 * seed + 1)
        self.last_request_at = time.monotonic()
        self.watchdog_stops = 0
        self.before_sample: Callable[[], None] = lambda: None
        self._baud = faults.baud
        self._checks_baud = checks_baud
        self._echo = echo
        self._partial = b""  # of a request
        self._heard_at = 0.0
        baud_codes = {baud: code for code, baud in self.protocol.bauds.items()}
        for servo in self.servos.values():
            servo.writes = [] if keep_writes else None
            servo["baud"] = baud_codes.get(faults.baud, servo["baud"])

    def requests_in(self, data: bytes) -> tuple[list[ServoRequest], bytes]:
        """The sound requests in these bytes, and what may be the start of another."""
        header = self._servo_type.header
        requests = []
        while (start := data.find(header)) >= 0:
            data = data[start:]
            parsed = self._servo_type.parse(data)
            if parsed is None:
                return requests, data
            request, length = parsed
            if request:
                requests.append(request)
            data = data[length:]
        return requests, data[1 - len(header) :]

    def _reads_position(self, request: ServoRequest) -> bool:
        span_format = self.protocol.span_format
        if request.instruction not in (READ, SYNC_READ) or len(request.parameters) < span_format.size:
            return False
        address, size = span_format.unpack_from(request.parameters)
        return address <= self.protocol.registers["position"].address < address + size

    def answer(self, request: ServoRequest) -> list[tuple[VirtualServo, bytes]]:
        """Carry out a request. Returns the replies, in their order."""
        if self._reads_position(request):
            self.before_sample()
        hearing = {servo["id"]: servo for servo in self.servos.values() if not servo.is_silent}
        if request.id != BROADCAST_ID:
            servo = hearing.get(request.id)
            return [(servo, servo.answer(request.instruction, request.parameters))] if servo else []
        span_format = self.protocol.span_format
        if request.instruction not in (SYNC_READ, SYNC_WRITE) or len(request.parameters) < span_format.size:
            in_order = [hearing[servo_id] for servo_id in sorted(hearing)]
            replies = [(servo, servo.answer(request.instruction, request.parameters)) for servo in in_order]
            return replies if request.instruction == PING else []
        address, size = span_format.unpack_from(request.parameters)
        entries = request.parameters[span_format.size :]
        replies = []
        if request.instruction == SYNC_WRITE:
            for start in range(0, len(entries) - size, size + 1):
                if servo := hearing.get(entries[start]):
                    servo.store(address, entries[start + 1 : start + 1 + size])
            return replies
        for servo_id in entries:
            if servo := hearing.get(servo_id):
                replies.append((servo, servo.read(address, size)))
            elif self.protocol.answers_in_chain:
                break
        return replies

    def pass_time(self, now: float) -> None:
        stopped = [servo.pass_time(now - self.last_request_at) for servo in self.servos.values()]
        self.watchdog_stops += any(stopped)

    def _send_replies(self, replies: list[tuple[VirtualServo, bytes]], now: float) -> None:
        for servo, reply in replies:
            if self._baud:
                now += servo.return_delay_s
            if reply:
                self.to_host.send(reply, now)
            if self._baud:
                now += line_us(len(reply), self._baud) / 1e6

    def carry(self, arrived: bytes, now: float) -> bytes:
        """Take what the host has sent, and return what reaches the host by `now`."""
        if arrived:
            is_continued = now - self._heard_at < _FRAME_GAP_S
            requests, self._partial = self.requests_in(self._partial + arrived if is_continued else arrived)
            self._heard_at = now
            for request in requests:
                self.to_servos.send(request.frame, now)
        delivered = self.requests_in(self.to_servos.arrived(now))[0]
        for request in delivered:
            self.last_request_at = now
            self._send_replies(self.answer(request), now)
        if not arrived and not delivered:  # if this process was held up, the host was not silent
            self.pass_time(now)
        return (arrived if self._echo else b"") + self.to_host.arrived(now)

    def serve(self, descriptor: int, go_on: Callable[[], bool]) -> None:
        """`go_on` is asked at least a hundred times a second."""
        os.set_blocking(descriptor, False)
        wake_at = 0.0
        while go_on():
            is_readable = select.select([descriptor], [], [], max(wake_at - time.monotonic(), 0))[0]
            now = time.monotonic()
            if not is_readable:  # look once more, in case this process was held up since
                is_readable = select.select([descriptor], [], [], 0)[0]
            arrived = os.read(descriptor, 4096) if is_readable else b""
            if arrived and self._checks_baud and host_baud(descriptor) not in (None, self._baud):
                arrived = b""
            if sent := self.carry(arrived, now):
                with contextlib.suppress(BlockingIOError):  # like a real line, it drops what nobody reads
                    os.write(descriptor, sent)
            next_reply_at = max(self.to_host.next_arrival, now + _USB_FRAME_S if sent else now)
            wake_at = min(now + _IDLE_S, self.to_servos.next_arrival, next_reply_at)

    @contextlib.contextmanager
    def serving(self) -> Iterator[str]:
        """Serve in a thread, and yield the serial port."""
        stopping = threading.Event()
        with pseudo_terminal() as (descriptor, port):
            thread = threading.Thread(target=self.serve, args=(descriptor, lambda: not stopping.is_set()), daemon=True)
            thread.start()
            try:
                yield port
            finally:
                stopping.set()
                thread.join()

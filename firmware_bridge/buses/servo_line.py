"""Requests to servos by their ids, and their replies, on a half-duplex line that may echo, damage, drop and delay."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..wire.line import Line
from ..wire.protocol import LinkError, line_us
from .dynamixel import DYNAMIXEL
from .feetech import FEETECH
from .servo_protocol import MAX_ID, ServoProtocol

PROTOCOLS: Mapping[str, ServoProtocol] = {"feetech": FEETECH, "dynamixel": DYNAMIXEL}
DEFAULT_BAUD = 1_000_000
ADAPTER_S = 0.02  # a USB adapter may keep bytes for 16 ms
RETURN_DELAY_S = 0.0005  # before each reply, as a servo leaves the factory

_PATIENCE_S = (0.05, 0.05, 0.1, 0.2)  # for each attempt, where no control loop is waiting
_SCAN_GAP_S = 0.002
_TRIES_AT_FIRST_BAUD = 5
_MAX_TURN_BYTES = 1 << 14

Answers = dict[int, tuple[int, bytes]]  # the error byte and the data, by id


class ServoLine:
    """An open port with servos of one protocol. Registers go by their names in the protocol's table."""

    def __init__(self, protocol: ServoProtocol, port: str, baud: int = DEFAULT_BAUD) -> None:
        self.protocol = protocol
        self.port = port
        self.baud = baud
        self._line = Line(port, baud, "Servos that have torque keep it until their power is cut.")
        self._echoes: deque[bytes] = deque(maxlen=MAX_ID + 1)  # the latest requests to single servos

    def close(self) -> None:
        self._line.close()

    def set_baud(self, baud: int) -> bool:
        """Returns whether the adapter can run at this rate."""
        if is_possible := self._line.try_baud(baud):
            self.baud = baud
        return is_possible

    def exchange_s(self, request: bytes, servos: int, size: int) -> float:
        """How long the wire is busy with a request, and with replies of `size` bytes of data."""
        sent = len(request) + servos * (size + self.protocol.reply_overhead)
        return line_us(sent, self.baud) / 1e6 + servos * RETURN_DELAY_S

    def exchange(
        self, request: bytes, ids: Collection[int], size: int, timeout_s: float, stall_s: float = 0.0
    ) -> Answers:
        """Send a request, and wait until these servos have answered with `size` bytes, or the time is up.

        While nothing at all comes, as when the adapter is held up, it waits for `stall_s` if that is longer.
        """
        line = self._line
        expected = len(ids) * (size + self.protocol.reply_overhead)
        line.read(0)  # what came before the request cannot answer it
        line.write(request)
        now = time.monotonic()
        deadline = now + timeout_s
        stall_end = now + max(timeout_s, stall_s)
        data = b""
        while not data and now < stall_end:
            data = line.read(stall_end - now)
            now = time.monotonic()
        if data and now > deadline:
            deadline = now + timeout_s
        while True:
            if len(data) >= expected:
                answers = self._answers(data, ids, size)
                if len(answers) == len(ids):
                    return answers
            left_s = deadline - time.monotonic()
            if left_s <= 0 or len(data) > _MAX_TURN_BYTES:
                return self._answers(data + line.read(0), ids, size)
            if len(data) < expected:  # one sleep costs less than waking for each piece
                time.sleep(min(line_us(expected - len(data), self.baud) / 1e6, left_s))
            data += line.read(max(deadline - time.monotonic(), 0))

    def _answers(self, data: bytes, ids: Collection[int], size: int) -> Answers:
        return {
            servo_id: (error, content)
            for servo_id, error, content in self.protocol.replies(data)
            if len(content) == size and servo_id in ids and not self._is_echo(servo_id, error, content)
        }

    def _is_echo(self, servo_id: int, error: int, content: bytes) -> bool:
        """A Feetech's request reads as a reply, with its instruction in the place of the error byte."""
        return error != 0 and self.protocol.frame(servo_id, error, content) in self._echoes

    def _discard(self, seconds: float) -> None:
        time.sleep(seconds)
        self._line.read(0)

    def try_read(self, servo_id: int, name: str) -> int | None:
        """A register's value, or None if the servo does not answer."""
        register = self.protocol.registers[name]
        request = self.protocol.read(servo_id, register.address, register.size)
        self._echoes.append(request)
        for attempt, patience_s in enumerate(_PATIENCE_S):
            timeout_s = self.exchange_s(request, 1, register.size) + patience_s
            if answers := self.exchange(request, (servo_id,), register.size, timeout_s):
                if attempt:  # a second answer may be on its way, and would pass for the next register's
                    self._discard(sum(_PATIENCE_S[: attempt + 1]))
                return register.decode(answers[servo_id][1])
        return None

    def read(self, servo_id: int, name: str) -> int:
        value = self.try_read(servo_id, name)
        if value is None:
            raise LinkError(f"Servo {servo_id} on {self.port} does not answer. Check its cable and its power.")
        return value

    def write(self, servo_id: int, name: str, value: int) -> None:
        """Write a register of one servo, with no proof that it arrived: read it back."""
        register = self.protocol.registers[name]
        request = self.protocol.write(servo_id, register.address, register.encode(value))
        self._echoes.append(request)
        self.exchange(request, (servo_id,), 0, self.exchange_s(request, 1, 0) + _PATIENCE_S[0])

    def sync_write(self, name: str, values: Mapping[int, int]) -> None:
        """Write a register of several servos, by id. None of them answers."""
        if values:
            self._line.write(self.protocol.sync_write(self.protocol.registers[name], values))

    def sync_read(self, name: str, ids: Sequence[int], stall_s: float = 0.0) -> dict[int, int]:
        """A register of those of the servos that answer in one turn, by id."""
        register = self.protocol.registers[name]
        request = self.protocol.sync_read(ids, register.address, register.size)
        timeout_s = self.exchange_s(request, len(ids), register.size) + ADAPTER_S
        answers = self.exchange(request, ids, register.size, timeout_s, stall_s)
        return {servo_id: register.decode(content) for servo_id, (_, content) in answers.items()}

    def scan(self, ids: Iterable[int] = range(MAX_ID + 1)) -> dict[int, int]:
        """The model number of each servo that answers, by id. A reply names its servo, so none is waited for."""
        ids = list(ids)
        register = self.protocol.registers["model"]
        self._line.read(0)
        data = b""
        for servo_id in ids:
            request = self.protocol.read(servo_id, register.address, register.size)
            self._echoes.append(request)
            self._line.write(request)
            time.sleep(self.exchange_s(request, 1, register.size) + _SCAN_GAP_S)
            data += self._line.read(0)
        time.sleep(_PATIENCE_S[0])
        answers = self._answers(data + self._line.read(0), ids, register.size)
        return {servo_id: register.decode(answers[servo_id][1]) for servo_id in sorted(answers)}

    def find_baud(self, ids: Sequence[int], bauds: Sequence[int]) -> bool:
        """Try these rates until one of the servos answers. If none does, keep the present rate."""
        present = self.baud
        for baud in (*[bauds[0]] * _TRIES_AT_FIRST_BAUD, *bauds[1:], *bauds):  # a reply may be lost, or slow
            if self.set_baud(baud) and self.scan(ids):
                return True
        self.set_baud(present)
        return False

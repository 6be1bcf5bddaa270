"""A connection to a board: the handshake, requests that are repeated until answered, and the stream of samples."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..runtime.errors import CheckError, InputError
from ..runtime.format.set_point_section import decode_set_points
from ..runtime.interface.channels import ActionChannel, Interface
from ..runtime.interface.set_points import SetPoint
from .port_names import require_board_port
from .wire import protocol
from .wire.frames import MAX_CHANNELS, FrameReader, encode_frame
from .wire.line import Line
from .wire.protocol import (
    BODY_AT,
    HEADER,
    STATUS,
    Greeting,
    LinkError,
    Message,
    RebootError,
    RequestResult,
    Sample,
    State,
    Status,
    Trip,
    TripError,
)

HANDSHAKE_TIMEOUT_S = 15.0  # a bootloader, and then the robot's own start-up
ANSWER_TIMEOUT_S = 3.0
BOOTLOADER_SILENCE_S = 6.0

_HELLO_INTERVAL_S = 0.15
# When each silence of the handshake begins, and its length, in seconds. Undisturbed, a Mega's bootloader starts the
# firmware within a second. Once it has heard a byte, at any rate, it does so only after five seconds with none.
_SILENCES_S = ((0.0, 1.2), (4.0, BOOTLOADER_SILENCE_S))
_FIRST_RETRY_S = 0.05
_LONGEST_RETRY_S = 0.25
_DISARM_ATTEMPTS = 8
_MAX_QUEUED_SAMPLES = 4096
_SMALLEST_PORT_BUFFER = 512
_FLOAT32 = np.dtype(np.float32)
_SAMPLE = int(Message.SAMPLE)
_COMMAND = int(Message.COMMAND)


class BoardMotor(NamedTuple):
    """What a board's robot file declares for a motor."""

    safe_mode: int
    safe_value: float
    slew: float  # the most that its action may change in one step; 0 for no limit


def _with_safe_action(channel: ActionChannel, motor: BoardMotor) -> ActionChannel:
    mode, value, _ = motor
    is_usable = mode < len(protocol.SAFE_MODES) and channel.low <= value <= channel.high
    safe = protocol.SAFE_MODES[mode] if is_usable else None
    return replace(channel, safe=value if safe == "value" else safe)


def _follows(status: Status, number: int, last: Sample) -> bool:
    """Whether a sample is news. A trip is reported under the number of the sample before it."""
    if status.episode != last.status.episode:
        return (status.episode - last.status.episode) & 0xFF < 0x80
    if number == last.number:
        return status.state == State.TRIPPED != last.status.state
    return (number - last.number) & 0xFFFF < 0x8000


class Link:
    """Opens `port` and greets the board, which must match `expected` if that is given. Use it as a context manager.

    With no `baud`, each of the usual rates is tried in turn.
    """

    greeting: Greeting
    interface: Interface  # the board's, with its own safe actions
    motors: list[BoardMotor]
    set_points: list[SetPoint]  # of the policy on the board
    status: Status  # from the latest reply
    was_reset: bool  # the board's clock started after its port was opened, as an Uno's does

    def __init__(
        self,
        port: str,
        expected: Interface | None = None,
        *,
        baud: int | None = None,
        timeout_s: float = HANDSHAKE_TIMEOUT_S,
    ) -> None:
        likely = protocol.choose_baud(expected) if expected else protocol.BAUD_RATES[0]
        rates = [baud] if baud else sorted(protocol.BAUD_RATES, key=lambda rate: rate != likely)
        self.port = port
        self.samples: deque[Sample] = deque(maxlen=_MAX_QUEUED_SAMPLES)  # oldest first
        self.stale = 0  # sound frames that were doubled, late, or for another connection
        self._connection = int.from_bytes(os.urandom(4), "little") or 1
        self._reader = FrameReader()
        self._request_number = 0
        self._reply_body: bytearray | None = None
        self._newest: Sample | None = None
        self._observations = 0
        self._sample_bytes = 0
        self._watched_bytes = 0  # of a sample with the set-points that were asked for
        require_board_port(port)
        opened_at = time.monotonic()
        self._line = Line(port, baud)
        try:
            self._greet(rates, timeout_s)
            self.was_reset = self.status.time_us < 1e6 * (time.monotonic() - opened_at)
            self.interface = self._read_interface()
            self.set_points = self._read_set_points() if self.greeting.takes_set_points else []
            if expected:
                expected.with_set_points(()).require_match(self.interface, f"The board on {port}")
        except BaseException:
            self.close()
            raise
        self._observations = len(self.interface.observations)
        self._sample_bytes = BODY_AT + 4 * (self._observations + len(self.interface.actions))
        self._watched_bytes = self._sample_bytes
        self._reader.damaged = 0  # boot text is no fault of the line
        self.stale = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._line.close()

    @property
    def damaged(self) -> int:
        return self._reader.damaged

    def request(self, kind: Message, payload: bytes = b"") -> bytearray:
        """Have the board do something exactly once. Returns the body of its reply, and updates `status`."""
        frame = self._new_request(kind, payload)
        deadline = time.monotonic() + ANSWER_TIMEOUT_S
        patience = _FIRST_RETRY_S
        while (body := self._send_and_wait(frame, patience)) is None:
            if time.monotonic() > deadline:
                raise self.silence_error()
            patience = min(2 * patience, _LONGEST_RETRY_S)
        is_blocked_by_trip = self.status.result == RequestResult.WRONG_STATE or self.status.trip == Trip.BAD_POLICY
        if self.status.result and self.status.state == State.TRIPPED and is_blocked_by_trip:
            raise self.trip_error(self.status)
        if self.status.result:
            cause = protocol.describe_refusal(self.status.result, self.status.state_name)
            raise CheckError(f"The board on {self.port} refused to {kind.name.lower().replace('_', ' ')}: {cause}.")
        return body

    def disarm_if_possible(self) -> None:
        """For the way out, where a lost link must not hide the first error. The board then trips by itself."""
        with contextlib.suppress(LinkError):
            frame = self._new_request(Message.DISARM)
            for _ in range(_DISARM_ATTEMPTS):
                if self._send_and_wait(frame, _LONGEST_RETRY_S / 2) is not None:
                    return

    def ping(self) -> None:
        """Ask for the status without waiting for it. A board that has rebooted says so."""
        self._line.write(self._new_request(Message.PING))

    def steer(self, set_points: Sequence[float] | np.ndarray) -> None:
        """Refresh the set-points of the board's policy, without waiting for its reply. NaN makes one stale."""
        self._line.write(self._new_request(Message.STEER, np.asarray(set_points, _FLOAT32).tobytes()))

    def watch(self, on: bool = True, *, with_set_points: bool = False) -> None:
        """Have the board send samples in every state. What is queued is dropped."""
        set_points = len(self.set_points) if with_set_points else 0
        self.request(Message.WATCH, bytes([protocol.WATCH_SET_POINTS if set_points else on]))
        self._watched_bytes = self._sample_bytes + 4 * set_points
        self.samples.clear()
        self._newest = None

    def command(self, sample_number: int, action: bytes) -> None:
        self._line.write(encode_frame(HEADER.pack(_COMMAND, sample_number, self._connection) + action))

    def receive(self, timeout_s: float) -> None:
        """Take in what has arrived, waiting up to `timeout_s` for something. New samples go to `samples`."""
        for content in self._reader.feed(self._line.read(timeout_s)):
            if len(content) < BODY_AT:
                self.stale += 1
                continue
            kind, number, connection = HEADER.unpack_from(content)
            status = Status._make(STATUS.unpack_from(content, HEADER.size))
            if connection != self._connection:
                self.stale += 1
            elif kind == _SAMPLE and len(content) == self._watched_bytes:
                self._queue_sample(number, status, content)
            elif kind == Message.REPLY and number == self._request_number and self._reply_body is None:
                self.status = status
                self._reply_body = content[BODY_AT:]
            elif kind == Message.STRANGER:
                raise self._stranger_error(was_taken=any(content[BODY_AT:]))
            else:
                self.stale += 1

    @property
    def is_far_behind(self) -> bool:
        """So many samples waited that the port's buffer may have been full, and have lost the newest."""
        return (len(self.samples) - 1) * self._sample_bytes >= _SMALLEST_PORT_BUFFER

    def wait_for_sample(self, meanwhile: Callable[[], None] | None = None) -> None:
        """Return when `samples` has one. `meanwhile` is called often while there is none."""
        patience = _FIRST_RETRY_S if meanwhile else _LONGEST_RETRY_S
        period_s = self.interface.period_us / 1e6
        began = time.monotonic()
        pinged = began
        self.receive(0 if self.samples else patience)
        while not self.samples:
            if time.monotonic() - began > ANSWER_TIMEOUT_S + 2 * period_s:
                raise self.silence_error()
            if time.monotonic() - pinged > _LONGEST_RETRY_S:
                self.ping()
                pinged = time.monotonic()
            if meanwhile:
                meanwhile()
            self.receive(patience)

    def describe_start(self) -> str:
        """What a user should know before arming, since an encoder counts from where it was when its board started."""
        if self.was_reset:
            return (
                f"Opening {self.port} reset the board, so its encoders count from where the rig was just then, and the "
                "reason for any earlier trip is lost. If the rig was not at its start, do not arm: put it in place "
                "first, and run this again."
            )
        return (
            "Opening the port resets many boards, but not this one: its encoders count from where the rig was "
            "at its last reset. If they need a zero, put the rig in place first, and then reset the board."
        )

    def silence_error(self) -> LinkError:
        return LinkError(f"The board on {self.port} has stopped answering. Check its cable and its power.")

    def trip_error(self, status: Status) -> TripError:
        cause = protocol.describe_trip(status, self.interface)
        return TripError(f"The board on {self.port} tripped: {cause}.", status.trip)

    def _stranger_error(self, was_taken: bool) -> LinkError:
        if was_taken:
            return LinkError(f"Another program has connected to the board on {self.port}. Use one at a time.")
        return RebootError(
            f"The board on {self.port} has rebooted, and is disarmed. Check its power, and that its code never waits."
        )

    def _queue_sample(self, number: int, status: Status, content: bytearray) -> None:
        if self._newest and not _follows(status, number, self._newest):
            self.stale += 1
            return
        values = np.frombuffer(content[BODY_AT:], _FLOAT32)
        observation = values[: self._observations]
        set_points_at = (self._sample_bytes - BODY_AT) // 4
        if len(values) > set_points_at:
            observation = np.concatenate([observation, values[set_points_at:]])
        self._newest = Sample(number, status, observation, values[self._observations : set_points_at])
        self.samples.append(self._newest)

    def _new_request(self, kind: Message, payload: bytes = b"") -> bytes:
        self._request_number = (self._request_number + 1) & 0xFFFF
        self._reply_body = None
        return encode_frame(HEADER.pack(kind, self._request_number, self._connection) + payload)

    def _send_and_wait(self, frame: bytes, timeout_s: float) -> bytearray | None:
        self._line.write(frame)
        deadline = time.monotonic() + timeout_s
        while self._reply_body is None and timeout_s > 0:
            self.receive(timeout_s)
            timeout_s = deadline - time.monotonic()
        return self._reply_body

    def _greet(self, rates: Sequence[int], timeout_s: float) -> None:
        frame = self._new_request(Message.HELLO)
        began = time.monotonic()
        silences = deque((start, length) for start, length in _SILENCES_S if start + length < timeout_s)
        usable = deque(rates)
        attempts = 0
        while usable and (elapsed := time.monotonic() - began) <= timeout_s:
            if not self._line.try_baud(usable[0]):
                usable.popleft()
                continue
            # Each attempt waits longer, so that a board with slow answers is heard while its rate is still set.
            patience = _HELLO_INTERVAL_S + 0.02 * attempts
            if silences and elapsed >= silences[0][0]:
                patience = silences.popleft()[1]
            else:
                usable.rotate(-1)
            if (body := self._send_and_wait(frame, patience)) is not None:
                return self._accept_greeting(body)
            attempts += 1
        refused = ", ".join(str(rate) for rate in rates if rate not in usable)
        raise LinkError(
            f"No hdedge firmware answered on {self.port} within {timeout_s:g} s at {', '.join(map(str, rates))} baud.\n"
            + (
                f"This port cannot run at {refused} baud: build the firmware with another HDE_BAUD.\n"
                if refused
                else ""
            )
            + "Flash the project from `hdedge export --board`, or check --baud."
        )

    def _accept_greeting(self, body: bytearray) -> None:
        if body[:1] != bytes([protocol.PROTOCOL_VERSION]) or len(body) < protocol.GREETING.size:
            raise InputError(
                f"The board on {self.port} speaks protocol version {body[0] if body else 0}, and this hdedge speaks "
                f"{protocol.PROTOCOL_VERSION}. Export and flash its firmware again, or upgrade hdedge."
            )
        self.greeting = Greeting._make(protocol.GREETING.unpack_from(body))

    def refresh_greeting(self) -> None:
        self._accept_greeting(self.request(Message.HELLO))

    def _describe(self, start: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := self.request(Message.DESCRIBE, protocol.NUMBER.pack(start + len(data)))):
                raise InputError("its description ends early")
            data += chunk
        return data[:size]

    def _read_set_points(self) -> list[SetPoint]:
        data = b""
        try:
            while len(data) <= protocol.MAX_SET_POINT_LIST_BYTES:
                chunk = self.request(Message.LIST_SET_POINTS, protocol.NUMBER.pack(len(data)))
                data += chunk
                if len(chunk) < protocol.CHUNK_BYTES:
                    return decode_set_points(data)
            raise InputError(f"its set-points take over {protocol.MAX_SET_POINT_LIST_BYTES:,} bytes")
        except InputError as error:
            raise self._unusable_error(error) from None

    def _unusable_error(self, cause: InputError) -> InputError:
        return InputError(f"Cannot use the board on {self.port}: {str(cause).rstrip('.')}. Flash its firmware again.")

    def _read_interface(self) -> Interface:
        size = self.greeting.interface_size
        try:
            if size > protocol.MAX_INTERFACE_BYTES:
                raise InputError(f"its interface is over {protocol.MAX_INTERFACE_BYTES:,} bytes")
            interface = Interface.from_bytes(self._describe(0, size))
            if len(interface.observations) + len(interface.actions) > MAX_CHANNELS:
                raise InputError(f"it has over {MAX_CHANNELS} channels")
            records = self._describe(size, len(interface.actions) * protocol.MOTOR.size)
        except InputError as error:
            raise self._unusable_error(error) from None
        self.motors = [BoardMotor(*record) for record in protocol.MOTOR.iter_unpack(records)]
        return replace(interface, actions=tuple(map(_with_safe_action, interface.actions, self.motors)))

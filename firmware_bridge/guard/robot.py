"""A servo bus or the user's class as a Robot. A guard process owns it, and this is the control process's end."""

import contextlib
import subprocess
import time
import warnings
from typing import Any

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.robot import Measurement
from ...runtime.errors import HdedgeError, InputError
from ...runtime.interface.channels import Interface
from ...runtime.interface.trip_checker import Violation
from ..host.robot import host_trip_error
from ..wire.protocol import LinkError, Sample, State, Status, Trip, TripError
from .device import MotorLimits
from .launch import start_guard
from .machine import BLIND_TURNS
from .messages import ARM, COMMAND, DISARM, OPEN, PAUSE, REPLY, RESCUE, RESUME, SAMPLE, WATCH, GuardSample
from .opening import Opening
from .user_calls import LAST_CHANCE_S, OPENING_S, PATIENT_S

_OPEN_TIMEOUT_S = 3 * OPENING_S
_REPLY_TIMEOUT_S = 2 * PATIENT_S
_FROZEN_S = 1.0  # beyond its own timeout: an armed guard that says nothing for this long is taken for dead


class GuardedRobot:
    """A PortRobot. With `may_rescue`, a guard that dies while armed is followed by one that applies the safe action."""

    is_live = True
    earlier_trip = None  # each guard starts afresh
    interface: Interface
    limits: list[MotorLimits]

    def __init__(self, opening: Opening, *, may_rescue: bool = True) -> None:
        self.name = opening.name
        self.elapsed = 1
        self.missed = 0
        self.ages = LatencyHistogram()
        self.damaged = 0
        self.stale = 0
        self._opening = opening
        self._may_rescue = may_rescue
        self._is_armed = False
        self._is_watching = False
        self._is_open = True
        self._latest: GuardSample | None = None  # of this episode
        self._request_number = 0
        self._period_s = 0.0
        self._process, self._mailbox = start_guard()
        try:
            self.interface, self.limits, timeout_ns = self._request(OPEN, opening, timeout_s=_OPEN_TIMEOUT_S)
        except BaseException:
            self.close()
            raise
        self.timeout_s = timeout_ns / 1e9
        self._period_s = self.interface.period_us / 1e6

    @property
    def sample(self) -> Sample | None:
        """In a board's form, with what a guard knows of its status."""
        latest = self._latest
        if latest is None:
            return None
        status = Status(
            time_us=latest.time_ns // 1000 % 2**32,
            latency_us=latest.age_ns // 1000,
            lateness_us=latest.lateness_ns // 1000,
            missed=self.missed % 2**16,
            rejected=latest.rejected % 2**16,
            channel=0,
            state=State.ARMED if self._is_armed else State.DISARMED,
            trip=Trip.NONE,
            episode=0,
            result=0,
        )
        readings = np.array(latest.readings, np.float32)
        return Sample(latest.number % 2**16, status, readings, np.array(latest.applied, np.float32))

    def require_drivable(self) -> None:
        if undeclared := [channel.name for channel in self.interface.actions if channel.safe is None]:
            raise InputError(
                f"{self.name} has no safe action for '{undeclared[0]}', so it does not arm. Give its class a method "
                "stop(self) that turns the motors off, or a safe_action that is a number or 'hold'."
            )

    def close(self) -> None:
        """The guard applies the safe action as it ends."""
        self._is_open = False
        self._is_armed = False
        self._mailbox.close()
        try:
            self._process.wait(PATIENT_S + LAST_CHANCE_S)
        except subprocess.TimeoutExpired:
            self._kill()

    def arm(self) -> None:
        self._begin_episode(ARM)

    def resume(self) -> None:
        self._begin_episode(RESUME)

    def pause(self) -> None:
        self._request(PAUSE)
        self._is_armed = False

    def disarm(self) -> None:
        if not self._is_open:
            return
        was_armed = self._is_armed
        try:
            self._request(DISARM)
        except HdedgeError as error:
            if was_armed:
                warnings.warn(f"The safe action may have failed. {error}", stacklevel=1)
        self._is_armed = False

    def watch(self) -> None:
        self._is_watching = True
        self._latest = None

    def read(self) -> np.ndarray:
        if self._is_armed:
            raise InputError("The robot is armed. Use observe(), or pause() it first.")
        return np.array(GuardSample(*self._request(WATCH)).readings, np.float32)

    def pose(self, servos: np.ndarray, declared: Interface) -> np.ndarray:
        assert self._latest
        return np.array(self._latest.applied)[servos]  # the guard starts each servo from where it is

    def trip_error(self, violation: Violation) -> TripError:
        return host_trip_error(self.name, violation)

    def observe(self) -> Measurement:
        """Of several samples, only the newest counts. Raises TripError or LinkError."""
        if self._is_armed:
            sample = self._newest_sample()
        elif self._is_watching:
            sample = GuardSample(*self._request(WATCH))
        else:
            raise InputError("The robot is not armed. Call arm() or resume() first.")
        arrived_ns = time.perf_counter_ns()
        last = self._latest
        self._latest = sample
        self.elapsed = sample.number - last.number if last else 1
        self.damaged = sample.incomplete
        self.stale = sample.rejected
        missed = 0
        if last and self._is_armed:
            driven = sample.driven - last.driven
            missed = self.elapsed - driven
            self.missed += missed
            if driven:
                self.ages.add(sample.age_ns)
        readings = np.array(sample.readings, np.float32)
        applied = np.array(sample.applied, np.float32)
        return Measurement(readings, applied, sample.time_ns, arrived_ns, self.elapsed, missed, sample.lateness_ns)

    def act(self, action: np.ndarray) -> None:
        """The guard ignores an answer that comes after its next sample."""
        if self._latest is None or not self._is_armed:
            raise InputError("There is no observation to answer. Call observe() first.")
        self._mailbox.send((COMMAND, self._latest.number, action.tolist()))

    def rescue(self, applied: list[float] | None) -> None:
        """Apply the safe action for a guard that died while armed, after it had given the motors `applied`."""
        self._request(RESCUE, applied)

    def _begin_episode(self, request: int) -> None:
        was_armed = self._is_armed
        self._is_armed = True  # from the moment that the guard may be
        try:
            self._request(request)
        except HdedgeError as error:
            self._is_armed = was_armed and self._is_open and not isinstance(error, TripError)
            raise
        self._latest = None

    def _request(self, kind: int, *arguments: Any, timeout_s: float = _REPLY_TIMEOUT_S) -> Any:
        """The guard's result. Its error is raised. Samples and trips from before the reply are of no use any more."""
        if not self._is_open:
            raise LinkError(f"{self.name} is closed. Open it again.")
        self._request_number += 1
        self._mailbox.send((kind, self._request_number, *arguments))
        while True:
            messages = self._receive(timeout_s + self._period_s)
            while messages:
                message = messages.pop(0)
                if message[:2] != (REPLY, self._request_number):
                    continue
                self._mailbox.put_back(messages)
                if isinstance(message[2], TripError):
                    self._is_armed = False
                if isinstance(message[2], HdedgeError):
                    raise message[2]
                return message[2]

    def _newest_sample(self) -> GuardSample:
        newest = None
        while newest is None:
            for message in self._receive(self.timeout_s + _FROZEN_S + BLIND_TURNS * self._period_s):
                if message[0] == SAMPLE:
                    newest = message
                elif message[0] != REPLY:
                    self._is_armed = False
                    raise message[1]
        return GuardSample._make(newest[1:])

    def _receive(self, timeout_s: float) -> list[Any]:
        deadline = time.monotonic() + timeout_s
        try:
            while not (messages := self._mailbox.receive(timeout_s)):
                if timeout_s == 0:  # that last look came after the deadline, even if this process was frozen
                    raise self._lose_guard("has stopped answering")
                timeout_s = max(deadline - time.monotonic(), 0)
        except EOFError:
            raise self._lose_guard("has ended") from None
        return messages

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _lose_guard(self, what: str) -> LinkError:
        was_armed = self._is_armed
        self._kill()
        self.close()
        text = f"{self.name} is lost: its guard process {what}."
        if not (was_armed and self._may_rescue):
            return LinkError(f"{text} Look for a message from it above, and start again.")
        try:
            with contextlib.closing(GuardedRobot(self._opening, may_rescue=False)) as successor:
                successor.rescue(self._latest.applied if self._latest else None)
        except HdedgeError as error:
            return LinkError(f"{text} The motors may still be driven, so cut their power. {error}")
        return LinkError(f"{text} A new one has applied the safe action. Start again.")

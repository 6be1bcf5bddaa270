"""A robot whose board reads the sensors and drives the motors, while the policy runs here."""

import time
from typing import Any, Self

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.errors import CheckError, InputError
from ...runtime.interface.channels import Interface
from ..link import ANSWER_TIMEOUT_S, Link
from ..wire.protocol import Message, Sample, State, Status, baud_problem

_SHORTEST_RETRY_S = 0.005
_LONGEST_RETRY_S = 0.1
_ARMED = int(State.ARMED)


def _limited_bounds(interface: Interface, limit: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The bounds, drawn in toward the neutral action."""
    if not 0 < limit <= 1:
        raise InputError(f"The limit is a fraction of full travel, above 0 and up to 1, not {limit}.")
    if limit == 1:
        return None
    if discrete := [channel.name for channel in interface.actions if channel.discrete]:
        raise InputError(f"'{discrete[0]}' is a discrete action, which cannot be limited. Cap it in robot_drive.")
    low, neutral, high = np.array([(each.low, each.neutral, each.high) for each in interface.actions]).T
    return neutral + limit * (low - neutral), neutral + limit * (high - neutral)


def _check_can_drive(link: Link) -> None:
    if link.greeting.runs_policy:
        raise InputError(
            f"The board on {link.port} runs its own policy. Flash the policy_on_host firmware to drive it from here, "
            "or use `hdedge hil --port` or `hdedge monitor`."
        )
    if undeclared := [channel.name for channel in link.interface.actions if channel.safe is None]:
        raise InputError(
            f"The robot on {link.port} has no safe action for '{undeclared[0]}', so it does not arm. "
            "Declare one within the bounds in robot_motors, in the project's robot file."
        )
    if not link.greeting.lockstep and (problem := baud_problem(link.interface, link.greeting.baud)):
        raise InputError(problem)


class SerialRobot:
    """Connects to the robot on `port`, which must match `expected` if that is given. It starts disarmed.

    Use it as a context manager: leaving disarms the robot and closes the port. `limit` caps the motors at that
    fraction of their travel from the neutral action. Observations and actions are flat float32 vectors.
    """

    def __init__(
        self, port: str, expected: Interface | None = None, *, baud: int | None = None, limit: float = 1.0
    ) -> None:
        self.link = Link(port, expected, baud=baud)
        self.interface = self.link.interface
        try:
            _check_can_drive(self.link)
            self._bounds = _limited_bounds(self.interface, limit)
        except BaseException:
            self.link.close()
            raise
        self.sample: Sample | None = None  # the one that `observe` last returned in this episode
        self.missed = 0  # control periods in which the board, while armed, had no fresh action
        self.ages = LatencyHistogram()  # from sample to actuation, on the board's clock
        self._episode: int | None = None
        self._missed_on_board = 0
        self._command = b""
        self._is_open = True
        self._period_s = self.interface.period_us / 1e6
        self._retry_s = min(max(2 * self._period_s, _SHORTEST_RETRY_S), _LONGEST_RETRY_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            try:
                self.disarm()
            finally:
                self.link.close()

    def arm(self) -> None:
        """Let the motors move, and clear any trip. From now on, `observe` and `act` in each control period."""
        self._begin_episode(Message.ARM)

    def disarm(self) -> None:
        """Apply the safe action. If the link is lost this returns all the same, since the board then trips itself."""
        self._episode = None
        self.link.disarm_if_possible()

    def pause(self) -> None:
        """Apply the safe action, for as long as is needed. Raises TripError if the board has tripped."""
        self._episode = None
        self.link.request(Message.PAUSE)

    def resume(self) -> None:
        """Begin the next episode after a pause. Unlike `arm`, it never clears a trip."""
        self._begin_episode(Message.RESUME)

    def read(self) -> np.ndarray:
        """A fresh reading while the robot is not armed, such as to wait until it is back at its start."""
        if self._episode is not None:
            raise InputError("The robot is armed. Use observe(), or pause() it first.")
        self.link.watch()
        self.link.wait_for_sample()
        reading = self.link.samples[-1].observation
        self.link.watch(False)
        return reading

    def observe(self) -> np.ndarray:
        """Wait for the board's next sample. Of several, only the newest counts. Raises TripError or LinkError."""
        if self._episode is None:
            raise InputError("The robot is not armed. Call arm() or resume() first.")
        link = self.link
        link.receive(0 if link.samples else self._retry_s + self._period_s)
        sample = self._take_newest() or self._recover()
        status = sample.status
        newly_missed = (status.missed - self._missed_on_board) & 0xFFFF
        self._missed_on_board = status.missed
        self.missed += newly_missed
        if self._command and not newly_missed:
            self.ages.add(1000 * status.latency_us)
        self.sample, self._command = sample, b""
        return sample.observation

    def act(self, action: Any) -> None:
        """Answer the latest observation. The board ignores an answer that comes after the period's end."""
        if self.sample is None or self._episode is None:
            raise InputError("There is no observation to answer. Call observe() first.")
        if self._bounds and np.isfinite(action).all():  # what is not finite must reach the board, and trip it
            action = np.clip(action, *self._bounds)
        command = np.asarray(action, np.float32).tobytes()
        if len(command) != 4 * len(self.interface.actions):
            raise InputError(f"The robot takes {len(self.interface.actions)} numbers, not {len(command) // 4}.")
        self._command = command
        self.link.command(self.sample.number, command)

    def _begin_episode(self, request: Message) -> None:
        self.link.request(request)
        self._episode, self._missed_on_board = self.link.status.episode, self.link.status.missed
        self.sample, self._command = None, b""

    def _check_armed(self, status: Status) -> None:
        if status.state != _ARMED:
            self._episode = None
            if status.state == State.TRIPPED:
                raise self.link.trip_error(status)
            raise CheckError(f"The board on {self.link.port} is {status.state_name}. Arm it again.")

    def _take_newest(self) -> Sample | None:
        samples = self.link.samples
        if not samples:
            return None
        may_be_old = len(samples) > 1 and self.link.is_far_behind
        newest = samples.pop()
        samples.clear()
        if newest.status.episode != self._episode:
            return None
        self._check_armed(newest.status)
        return None if may_be_old else newest

    def _recover(self) -> Sample:
        """The sample is late or in pieces, or it or the command was lost, or the board has tripped or rebooted."""
        link, began = self.link, time.monotonic()
        retried, patience = began, self._retry_s
        while True:
            link.receive(patience)
            if sample := self._take_newest():
                return sample
            self._check_armed(link.status)
            now = time.monotonic()
            if now - began > ANSWER_TIMEOUT_S + 2 * self._period_s:
                raise link.silence_error()
            if now - retried >= patience:
                if link.greeting.lockstep and self.sample and self._command:
                    link.command(self.sample.number, self._command)
                link.ping()
                retried, patience = now, min(1.5 * patience, _LONGEST_RETRY_S)

"""A board on a serial link as a Robot: it reads the sensors and drives the motors, while the policy runs here."""

import time

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.limit import SERVO_SLACK
from ...runtime.control.robot import Measurement
from ...runtime.errors import CheckError, InputError
from ...runtime.interface.channels import ActionChannel, Interface
from ...runtime.interface.trip_checker import Violation
from ...runtime.interface.trips import Stuck
from ..link import ANSWER_TIMEOUT_S, Link
from ..wire.protocol import (
    Message,
    Sample,
    State,
    Status,
    Trip,
    TripError,
    baud_problem,
    describe_trip,
    periods_between,
)

_SHORTEST_RETRY_S = 0.005
_LONGEST_RETRY_S = 0.1
_ARMED = int(State.ARMED)
_NEAR = 0.02  # of a servo's range: a joint within this of its command is where the board believes


def host_trip_error(name: str, violation: Violation) -> TripError:
    """For one of a policy's declared trips, which the host has found."""
    reason = Trip.READING_STUCK if isinstance(violation.trip, Stuck) else Trip.FEATURE_OUT_OF_RANGE
    return TripError(f"{name} tripped: {violation.message}.", reason)


class LinkRobot:
    """A PortRobot."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.name = f"The board on {link.port}"
        self.interface = link.interface
        self.is_live = not link.greeting.lockstep
        self.sample: Sample | None = None  # the latest of this episode
        self.elapsed = 1  # periods between that and the one before
        self.missed = 0  # control periods in which the board, while armed, had no fresh action
        self.ages = LatencyHistogram()  # from sample to actuation, on the board's clock
        self._episode: int | None = None
        self._is_watching = False
        self._missed_on_board = 0
        self._command = b""
        self._time_us = 0  # the board's clock, which here does not wrap
        self._stamp_us = link.status.time_us
        self._period_us = self.interface.period_us
        self._period_s = self._period_us / 1e6
        self._retry_s = min(max(2 * self._period_s, _SHORTEST_RETRY_S), _LONGEST_RETRY_S)

    @property
    def damaged(self) -> int:
        return self.link.damaged

    @property
    def stale(self) -> int:
        return self.link.stale

    @property
    def earlier_trip(self) -> str | None:
        status = self.link.status
        return describe_trip(status, self.interface) if status.state == State.TRIPPED else None

    def require_drivable(self) -> None:
        link = self.link
        if link.greeting.runs_policy:
            raise InputError(
                f"The board on {link.port} runs its own policy. Flash the policy_on_host firmware to drive it from "
                "here, or use `hdedge hil --port` or `hdedge monitor`."
            )
        if undeclared := [channel.name for channel in link.interface.actions if channel.safe is None]:
            raise InputError(
                f"The robot on {link.port} has no safe action for '{undeclared[0]}', so it does not arm. "
                "Declare one within the bounds in robot_motors, in the project's robot file."
            )
        if not link.greeting.lockstep and (problem := baud_problem(link.interface, link.greeting.baud)):
            raise InputError(problem)

    def close(self) -> None:
        self.link.close()

    def arm(self) -> None:
        self._begin_episode(Message.ARM)

    def resume(self) -> None:
        self._begin_episode(Message.RESUME)

    def pause(self) -> None:
        self._episode = None
        self.link.request(Message.PAUSE)

    def disarm(self) -> None:
        self._episode = None
        self.link.disarm_if_possible()

    def watch(self) -> None:
        self.link.watch()
        self._is_watching = True
        self.sample = None

    def read(self) -> np.ndarray:
        if self._episode is not None:
            raise InputError("The robot is armed. Use observe(), or pause() it first.")
        self.link.watch()
        readings = self._newest_watched().observation
        self.link.watch(False)
        return readings

    def pose(self, servos: np.ndarray, declared: Interface) -> np.ndarray:
        return np.array([self._place_of(motor, declared.actions[motor]) for motor in servos.tolist()])

    def trip_error(self, violation: Violation) -> TripError:
        return host_trip_error(f"The robot on {self.link.port}", violation)

    def observe(self) -> Measurement:
        """Of several samples, only the newest counts. Raises TripError or LinkError."""
        link = self.link
        if self._episode is not None:
            link.receive(0 if link.samples else self._retry_s + self._period_s)
            sample = self._take_newest() or self._recover()
        elif self._is_watching:
            sample = self._newest_watched()
        else:
            raise InputError("The robot is not armed. Call arm() or resume() first.")
        arrived_ns = time.perf_counter_ns()
        status = sample.status
        missed = 0
        if self._episode is not None:
            missed = (status.missed - self._missed_on_board) & 0xFFFF
            self._missed_on_board = status.missed
            self.missed += missed
        if self._command and not missed:
            self.ages.add(1000 * status.latency_us)
        self._keep_time(status)
        self.sample = sample
        self._command = b""
        time_ns = 1000 * self._time_us
        lateness_ns = 1000 * status.lateness_us
        return Measurement(sample.observation, sample.action, time_ns, arrived_ns, self.elapsed, missed, lateness_ns)

    def act(self, action: np.ndarray) -> None:
        """The board ignores an answer that comes after the period's end."""
        if self.sample is None or self._episode is None:
            raise InputError("There is no observation to answer. Call observe() first.")
        self._command = np.asarray(action, np.float32).tobytes()
        self.link.command(self.sample.number, self._command)

    def _keep_time(self, status: Status) -> None:
        """In lockstep each command is one period of the robot's time, however long the host took."""
        self.elapsed = 1
        if self._period_us and not (self.is_live or self._is_watching):
            self._time_us += self._period_us
        else:
            self._time_us += (status.time_us - self._stamp_us) & 0xFFFFFFFF
            if self._period_us and self.sample:
                self.elapsed = periods_between(self.sample.status, status, self._period_us)
        self._stamp_us = status.time_us

    def _place_of(self, motor: int, servo: ActionChannel) -> float:
        """The value that the board last applied, unless that is only the one it starts with and a sensor knows better.

        Early firmware reports that value for a servo that it does not drive, wherever the joint is.
        """
        assert self.sample
        channel = self.interface.actions[motor]
        declared = self.link.motors[motor]
        applied = float(self.sample.action[motor])
        if channel.safe not in ("hold", "off") or applied != declared.safe_value:
            return applied
        sensor = self.interface.joint_reading(servo)
        if sensor is None:
            return applied
        reading = servo.gear * float(self.sample.observation[sensor])
        travel = channel.high - channel.low
        if not channel.low - SERVO_SLACK * travel <= reading <= channel.high + SERVO_SLACK * travel:
            if servo.rest is None:
                return applied  # the action is not this joint's place
            # The board has not tripped, since it knows no gears, or its firmware is early.
            status = self.sample.status._replace(trip=Trip.SERVO_OUT_OF_BOUNDS, channel=motor)
            raise self.link.trip_error(status)
        if declared.slew > 0 and abs(reading - applied) > _NEAR * travel:
            raise InputError(
                f"'{channel.name}' is at {reading:.3g}, but the board's slew limit would start it from {applied:.3g}, "
                "with a jump. Move it there by hand, or export and flash the firmware again."
            )
        return reading

    def _begin_episode(self, request: Message) -> None:
        self.link.request(request)
        self._episode = self.link.status.episode
        self._missed_on_board = self.link.status.missed
        self.sample = None
        self._command = b""

    def _newest_watched(self) -> Sample:
        self.link.wait_for_sample()
        newest = self.link.samples.pop()
        self.link.samples.clear()
        return newest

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
        link = self.link
        began = time.monotonic()
        retried = began
        patience = self._retry_s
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
                retried = now
                patience = min(1.5 * patience, _LONGEST_RETRY_S)

"""The guard's states and rules, which are those of a board's hde_safety.c. Only this code moves the motors."""

import math
import time
from collections.abc import Callable

from ...runtime.control.limit import SERVO_SLACK
from ...runtime.errors import CheckError, HdedgeError
from ..wire.protocol import State, Trip, TripError
from .device import Device, DeviceFault, silence_timeout_s
from .messages import ARM, COMMAND, DISARM, PAUSE, REPLY, RESCUE, RESUME, SAMPLE, TRIPPED, WATCH

BLIND_TURNS = 25  # in a row with some reading missing, though not always the same one


class Guard:
    """Owns `device`, and keeps its time. Give it each message with `handle`, and call `advance` at `wake_ns`.

    `name` is what errors call the robot. `send` takes the messages for the control process.
    """

    def __init__(
        self, device: Device, name: str, send: Callable[[tuple], None], now: Callable[[], int] = time.perf_counter_ns
    ) -> None:
        self.state = State.DISARMED
        self._device = device
        self._name = name
        self._send = send
        self._now = now
        self._period = 1000 * device.interface.period_us
        self.timeout_ns = round(1e9 * silence_timeout_s(device.interface.period_us, device.timeout_ms))
        self._limits = [(each.low, each.high, each.slew * self._period / 1e9) for each in device.limits]
        self._applied = [channel.safe_value for channel in device.interface.actions]
        self._trip: TripError | None = None
        self._is_powered = False  # the motors may have something other than their safe action
        self._number = 0  # of the next period
        self._due = now()
        self._read_at = self._due  # later than `_due` while an answer is waited for
        self._watch_request: int | None = None
        self._answerable: int | None = None  # the number of the only sample that a command may answer
        self._sampled_at = 0
        self._trips_at = math.inf  # unless a fresh command comes
        self._blind_turns = 0
        self._age = 0
        self._driven = 0
        self._rejected = 0
        self._incomplete = 0

    @property
    def wake_ns(self) -> float:
        return min(self._read_at, self._trips_at)

    def advance(self) -> None:
        now = self._now()
        try:
            if now >= self._trips_at:
                raise DeviceFault(
                    Trip.SILENCE,
                    f"no fresh command came within {self.timeout_ns / 1e6:g} ms. Stop other programs, run with "
                    "--priority, or raise timeout_ms in the robot file or the class",
                )
            if now >= self._read_at:
                self._take_sample(now)
        except DeviceFault as fault:
            self.trip(fault)

    def handle(self, message: tuple) -> None:
        kind, number, *arguments = message
        if kind == WATCH:
            self._watch_request = number
            return
        error = None
        try:
            if kind == COMMAND:
                self._command(number, *arguments)
            elif kind in (ARM, RESUME):
                self._arm(clears_trip=kind == ARM)
            elif kind == PAUSE:
                self._require_state("pause", State.ARMED, State.PAUSED)
                self._go_safe(State.PAUSED)
            elif kind == DISARM:
                self._go_safe(State.DISARMED)
            elif kind == RESCUE:  # an earlier guard died while armed
                self._applied = arguments[0] or self._applied
                self._is_powered = True
                self._go_safe(State.DISARMED)
        except DeviceFault as fault:
            error = self.trip(fault)
        except HdedgeError as refusal:
            error = refusal
        if kind != COMMAND:
            self._send((REPLY, number, error))

    def trip(self, fault: DeviceFault) -> TripError:
        """The first reason stays, until the robot is armed again. Returns the error for this one."""
        was_armed = self.state == State.ARMED
        text = f"{fault}."
        try:
            self._go_safe(State.TRIPPED)
        except DeviceFault as failure:
            text += f"\nThe safe action failed too, so cut the motors' power: {failure}."
        return self._report(fault.reason, text, was_armed)

    def trip_during_call(self, fault: DeviceFault) -> None:
        """From another thread, while the user's code hangs in this one. That may hang the safe action too."""
        was_armed = self.state == State.ARMED
        self._leave_armed(State.TRIPPED)
        self._report(fault.reason, f"{fault}.", was_armed)
        if self._is_powered:  # it stays so, since the call may yet move a motor when it returns
            self._device.make_safe(self._applied)

    def _report(self, reason: Trip, text: str, was_armed: bool) -> TripError:
        error = TripError(f"{self._name} tripped: {text}", reason)
        self._trip = self._trip or error
        if was_armed:
            self._send((TRIPPED, error))
        if self._watch_request is not None:
            self._send((REPLY, self._watch_request, error))
            self._watch_request = None
        return error

    def shut_down(self) -> None:
        try:
            self._go_safe(State.DISARMED)
        finally:
            self._device.close()

    def _require_state(self, verb: str, *allowed: State) -> None:
        if self.state not in allowed:
            state = self.state.name.lower()
            raise self._trip or CheckError(
                f"{self._name} refused to {verb}: it is {state}. Disarm it, and start again."
            )

    def _leave_armed(self, state: State) -> None:
        if self.state != State.TRIPPED:
            self.state = state
        self._answerable = None
        self._trips_at = math.inf

    def _go_safe(self, state: State) -> None:
        self._leave_armed(state)
        if not self._is_powered:
            return
        self._device.make_safe(self._applied)
        self._is_powered = False
        pairs = zip(self._device.interface.actions, self._applied, strict=True)
        self._applied = [value if channel.safe == "hold" else channel.safe_value for channel, value in pairs]

    def _arm(self, clears_trip: bool) -> None:
        if clears_trip:
            self._require_state("arm", State.DISARMED, State.PAUSED, State.TRIPPED)
            self.state = State.DISARMED
            self._trip = None
        else:
            self._require_state("resume", State.PAUSED)
        self._blind_turns = 0
        while (readings := self._read()) is None:
            pass
        self._check_finite(readings)
        self._applied = self._starting_actions()
        self._is_powered = True
        self._device.start(self._applied)
        self.state = State.ARMED
        self._watch_request = None
        self._due = self._now()
        self._read_at = self._due

    def _starting_actions(self) -> list[float]:
        """Each servo starts from where it is."""
        actions = list(self._applied)
        for motor, place in enumerate(self._device.places()):
            if place is None:
                continue
            low, high = self._starting_range(motor)
            slack = SERVO_SLACK * (high - low)
            if not low - slack <= place <= high + slack:
                raise DeviceFault(
                    Trip.SERVO_OUT_OF_BOUNDS,
                    f"the servo '{self._device.interface.actions[motor].name}' is at {place:.3g}, outside its range of "
                    f"{low:.3g} to {high:.3g}, so it was not started. Move it near its rest pose by hand, and arm "
                    "again. If it is there already, check its zero and its sign",
                )
            actions[motor] = place
        return actions

    def _starting_range(self, motor: int) -> tuple[float, float]:
        """A parked arm may be outside a policy's bounds. Only a stated range tells that from a wrong zero or sign."""
        limits = self._device.limits[motor]
        approaches_slowly = self._device.interface.actions[motor].rest is not None
        return limits.travel if limits.travel and approaches_slowly else (limits.low, limits.high)

    def _read(self) -> list[float] | None:
        readings = self._device.read()
        if readings is not None:
            self._blind_turns = 0
            return readings
        self._incomplete += 1
        self._blind_turns += 1
        if self._blind_turns >= BLIND_TURNS:
            raise DeviceFault(
                Trip.NO_READING,
                f"some reading was missing in each of {BLIND_TURNS} turns. Check the cables with: hdedge doctor",
            )
        return None

    def _check_finite(self, readings: list[float]) -> None:
        if not all(map(math.isfinite, readings)):
            pairs = zip(self._device.interface.observations, readings, strict=True)
            name = next(channel.name for channel, value in pairs if not math.isfinite(value))
            raise DeviceFault(Trip.READING_NOT_FINITE, f"the reading '{name}' is not finite. Check that sensor")

    def _take_sample(self, now: int) -> None:
        """A turn with a reading missing gives no sample. The motors keep their action, and the next one counts it."""
        skipped, lateness = divmod(now - self._due, self._period)
        number = self._number + skipped
        self._number = number + 1
        self._due += (skipped + 1) * self._period
        self._read_at = self._due
        self._answerable = None
        readings = self._read()
        is_armed = self.state == State.ARMED
        if readings is None or not (is_armed or self._watch_request is not None):
            return
        sample = (number, now, lateness, self._age, self._driven, self._rejected, self._incomplete)
        if not is_armed:
            self._send((REPLY, self._watch_request, (*sample, readings, self._applied)))
            self._watch_request = None
            return
        self._check_finite(readings)
        self._send((SAMPLE, *sample, readings, self._applied))
        sent_at = self._now()
        self._answerable = number
        self._sampled_at = now
        # However long the reading took, the control process gets half a period to answer it.
        self._read_at = max(self._due, sent_at + self._period // 2)
        if self._trips_at == math.inf:  # the last command may be a period old by now
            self._trips_at = sent_at + self.timeout_ns - self._period

    def _command(self, number: int, actions: list[float]) -> None:
        now = self._now()
        if number != self._answerable or now >= self._trips_at:
            self._rejected += 1
            return
        self._answerable = None
        self._trips_at = math.inf
        self._read_at = self._due
        if not all(map(math.isfinite, actions)):
            pairs = zip(self._device.interface.actions, actions, strict=True)
            name = next(channel.name for channel, value in pairs if not math.isfinite(value))
            raise DeviceFault(Trip.ACTION_NOT_FINITE, f"the action '{name}' is not finite. Check what computes it")
        applied = []
        for wanted, last, (low, high, stride) in zip(actions, self._applied, self._limits, strict=True):
            # A servo that starts outside its bounds is not pulled into them, and goes no further out.
            value = wanted
            if value < low:
                value = max(value, min(low, last))
            elif value > high:
                value = min(value, max(high, last))
            if value > last + stride:
                value = last + stride
            elif value < last - stride:
                value = last - stride
            applied.append(value)
        self._applied = applied
        self._device.write(applied)
        self._driven += 1
        self._age = self._now() - self._sampled_at

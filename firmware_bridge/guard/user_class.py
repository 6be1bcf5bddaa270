"""The user's own classes: a source of readings, and a whole robot. docs/servos.md has their contract."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...common.user_code import load_callable, split_reference
from ...runtime.control.limit import is_position_servo
from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import ActionChannel, Channel, Interface
from ..wire.protocol import Trip
from .device import DEFAULT_HZ, DEFAULT_SLEW, SILENT_TURNS, DeviceFault, MotorLimits
from .user_calls import OPENING_S, PATIENT_S, UserCalls

_READ_EXAMPLE = 'It must return a number for each reading by its name, as in {"wheel.pos": 0.5}'
_LARGEST_FLOAT32 = 3.4e38


class UserSource:
    """An instance of the class that `reference` names, whose `read()` gives readings by name."""

    def __init__(self, reference: str, arguments: Mapping[str, Any], calls: UserCalls) -> None:
        script, self.name = split_reference(reference)
        self._calls = calls
        self._silent_turns = 0
        make = calls.call(f"Importing {Path(script).name}", load_callable, reference, limit_s=OPENING_S)
        self.instance = calls.call(f"{self.name}()", partial(make, **arguments), limit_s=OPENING_S)
        if not self.has("read"):
            raise InputError(f"{self.name} needs a method read(self). {_READ_EXAMPLE}.")

    def has(self, method: str) -> bool:
        return callable(getattr(self.instance, method, None))

    def call(self, method: str, *arguments: Any, limit_s: float | None = None) -> Any:
        return self._calls.call(f"{self.name}.{method}()", getattr(self.instance, method), *arguments, limit_s=limit_s)

    def call_if_there(self, method: str) -> None:
        if self.has(method):
            self.call(method, limit_s=PATIENT_S)

    def hangs_in(self, method: str) -> bool:
        return self._calls.hung == f"{self.name}.{method}()"

    def offered(self) -> list[str]:
        """The names of its readings, from a first one."""
        while (given := self._by_name()) is None:
            self._count_silence()
        self._silent_turns = 0
        return list(given)

    def read(self, names: Sequence[str]) -> list[float] | None:
        """None if it has no fresh value for one of them."""
        given = self._by_name()
        values = [None] if given is None else [self._number(given, name) for name in names]
        if None in values:
            self._count_silence()
            return None
        self._silent_turns = 0
        return [value for value in values if value is not None]

    def _by_name(self) -> Mapping[str, Any] | None:
        given = self.call("read")
        if given is None or (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
            return given
        raise DeviceFault(Trip.CLASS_FAILED, f"{self.name}.read() gave {given!r:.60}. {_READ_EXAMPLE}")

    def _number(self, given: Mapping[str, Any], name: str) -> float | None:
        if name not in given:
            raise DeviceFault(
                Trip.CLASS_FAILED, f"{self.name}.read() left out '{name}'. Give None for a reading that is missing"
            )
        value = given[name]
        if value is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise DeviceFault(
                Trip.CLASS_FAILED, f"{self.name}.read() gave {value!r:.60} for '{name}'. {_READ_EXAMPLE}"
            ) from None
        return math.inf if abs(number) > _LARGEST_FLOAT32 else number

    def _count_silence(self) -> None:
        self._silent_turns += 1
        if self._silent_turns >= SILENT_TURNS:
            raise DeviceFault(
                Trip.NO_READING,
                f"{self.name}.read() gave None for {SILENT_TURNS} turns in a row. {_READ_EXAMPLE}. Check its sensor",
            )


class SourcedReadings:
    """Gathers readings from the user's sources. `offered` has each name's source."""

    def __init__(self, sources: Sequence[UserSource]) -> None:
        self._sources = sources
        self._chosen: list[tuple[UserSource, list[str], list[int]]] = []
        self.offered: dict[str, UserSource] = {}
        for source in sources:
            for name in source.offered():
                if name in self.offered:
                    raise InputError(f"Both {self.offered[name].name} and {source.name} give '{name}'. Rename one.")
                self.offered[name] = source

    def choose(self, channels: Sequence[Channel]) -> None:
        """From now on it fills those of these channels that it has."""
        for source in self._sources:
            columns = [at for at, channel in enumerate(channels) if self.offered.get(channel.name) is source]
            self._chosen.append((source, [channels[at].name for at in columns], columns))

    def fill(self, readings: list[float]) -> bool:
        """Returns whether each was fresh."""
        is_complete = True
        for source, names, columns in self._chosen:
            values = source.read(names)
            if values is None:
                is_complete = False
                continue
            for column, value in zip(columns, values, strict=True):
                readings[column] = value
        return is_complete

    def close(self) -> None:
        for source in self._sources:
            source.call_if_there("close")


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < math.inf


class ClassDevice:
    """The user's class as a Device, with the channels of `expected`, or else with its own."""

    def __init__(
        self, driver: UserSource, sources: Sequence[UserSource], expected: Interface | None, hz: float | None
    ) -> None:
        self._driver = driver
        if not driver.has("write"):
            raise InputError(
                f"{driver.name} needs a method write(self, action), which is given a number for each motor by its "
                'name, as in {"wheel": 0.2}.'
            )
        self._sourced = SourcedReadings([driver, *sources])
        actions = self._actions(expected)
        self._motors = [channel.name for channel in actions]
        safe_actions = self._for_each_motor("safe_action")
        self.interface = Interface(
            observations=self._observations(expected),
            actions=tuple(self._with_safe_action(each, safe_actions.get(each.name, each.safe)) for each in actions),
            period_us=self._period_us(expected, hz),
        )
        motors = self.interface.actions
        channels = self._with_joints(self.interface)
        self._joint_columns = [channels.joint_reading(each) if is_position_servo(each) else None for each in motors]
        self._sourced.choose(channels.observations)
        slews = self._for_each_motor("slew")
        self.limits = [self._limits(channel, slews.get(channel.name)) for channel in motors]
        self.timeout_ms = self._positive("timeout_ms")
        self._readings = [math.nan] * len(channels.observations)

    def read(self) -> list[float] | None:
        return self._readings[: len(self.interface.observations)] if self._sourced.fill(self._readings) else None

    def places(self) -> list[float | None]:
        pairs = zip(self.interface.actions, self._joint_columns, strict=True)
        return [None if column is None else channel.gear * self._readings[column] for channel, column in pairs]

    def start(self, actions: list[float]) -> None:
        if self._driver.has("start") and any(column is not None for column in self._joint_columns):
            self.write(actions)  # or the torque would come on towards an old goal
        self._driver.call_if_there("start")

    def write(self, actions: list[float]) -> None:
        pairs = zip(self.interface.actions, actions, strict=True)
        self._driver.call("write", {each.name: round(value) if each.discrete else value for each, value in pairs})

    def make_safe(self, applied: list[float]) -> None:
        channels = self.interface.actions
        has_values = any(isinstance(channel.safe, float) for channel in channels)
        would_hang = self._driver.hangs_in("write") and self._driver.has("stop")
        try:
            if has_values and not would_hang:
                # A servo that goes limp must not be sent anywhere first.
                stays = [each.safe == "hold" or (each.safe == "off" and each.rest is not None) for each in channels]
                triples = zip(channels, applied, stays, strict=True)
                self.write([value if stay else channel.safe_value for channel, value, stay in triples])
        finally:
            self._driver.call_if_there("stop")

    def close(self) -> None:
        self._sourced.close()

    def _stated(self, attribute: str) -> Any:
        return getattr(self._driver.instance, attribute, None)

    def _positive(self, attribute: str) -> float | None:
        value = self._stated(attribute)
        if value is not None and not _is_positive(value):
            raise InputError(f"{self._driver.name}.{attribute} must be a number above 0, not {value!r:.40}.")
        return None if value is None else float(value)

    def _for_each_motor(self, attribute: str) -> Mapping[str, Any]:
        """The attribute is one value for all, or a dict by name."""
        stated = self._stated(attribute)
        if not isinstance(stated, Mapping):
            return {} if stated is None else dict.fromkeys(self._motors, stated)
        for name in stated.keys() - self._motors:
            advice = suggest(str(name), self._motors)
            raise InputError(f"{self._driver.name}.{attribute} names {name!r}, which is no motor. {advice}")
        return stated

    def _mismatch(self, difference: str) -> InputError:
        return InputError(f"{self._driver.name} does not match the policy's interface: {difference}")

    def _period_us(self, expected: Interface | None, hz: float | None) -> int:
        own_hz = self._positive("hz")
        if expected is None:
            return round(1e6 / (hz or own_hz or DEFAULT_HZ))
        if own_hz and round(1e6 / own_hz) != expected.period_us:
            raise self._mismatch(f"its hz is {own_hz:g}, and the policy's is {expected.hz:g}. Train one at that rate.")
        return expected.period_us

    def _observations(self, expected: Interface | None) -> tuple[Channel, ...]:
        offered = self._sourced.offered
        if expected is None:
            return tuple(Channel(name) for name in offered)
        if missing := [channel.name for channel in expected.observations if channel.name not in offered]:
            raise self._mismatch(f"its read() lacks {missing}, and gives {list(offered)}. Use the policy's names.")
        return expected.observations

    def _with_joints(self, interface: Interface) -> Interface:
        """With the place of each servo that the class can locate, even if the policy does not read it."""
        unread = [name for name in self._sourced.offered if name not in interface.names[0]]
        servos = [each for each in interface.actions if is_position_servo(each)]
        joints = [Channel(name, each.unit) for each in servos if (name := each.joint_name) in unread]
        return replace(interface, observations=(*interface.observations, *joints))

    def _own_actions(self) -> list[ActionChannel] | None:
        stated = self._stated("actions")
        if stated is None:
            return None
        try:
            return [ActionChannel(name, low=float(low), high=float(high)) for name, (low, high) in stated.items()]
        except InputError:
            raise
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f'{self._driver.name}.actions must give each motor\'s bounds, as in {{"wheel": (-1, 1)}}, '
                f"not {stated!r:.60}."
            ) from None

    def _actions(self, expected: Interface | None) -> Sequence[ActionChannel]:
        own = self._own_actions()
        if expected is None:
            if own is None:
                raise InputError(
                    f"With no policy or task, {self._driver.name} must name its motors and their bounds, as in "
                    'actions = {"wheel": (-1, 1)}. Add that to the class, or name a task with --env.'
                )
            return own
        if own is None:
            return expected.actions
        by_name = {channel.name: channel for channel in own}
        if by_name.keys() != set(expected.names[1]):
            raise self._mismatch(f"its actions are {list(by_name)}, and the policy's are {expected.names[1]}.")
        for wanted in expected.actions:
            allowed = by_name[wanted.name]
            if wanted.low < allowed.low or wanted.high > allowed.high:
                raise self._mismatch(
                    f"its '{wanted.name}' takes {allowed.low:g} to {allowed.high:g}, and the policy gives "
                    f"{wanted.low:g} to {wanted.high:g}. Train with the robot's own bounds."
                )
        return expected.actions

    def _with_safe_action(self, channel: ActionChannel, safe: Any) -> ActionChannel:
        """`stop()` is a safe action in itself, and 'off' needs it."""
        name = self._driver.name
        if not isinstance(safe, str | numbers.Real | None):
            raise InputError(f"{name}.safe_action must be a number, 'hold' or 'off', or a dict of them, not {safe!r}.")
        if self._driver.has("stop"):
            return replace(channel, safe="off" if safe is None else safe)
        return replace(channel, safe=None if safe == "off" else safe)

    def _is_angle(self, channel: ActionChannel) -> bool:
        column = self.interface.joint_reading(channel)
        unit = channel.unit if column is None else self.interface.observations[column].unit
        return unit == "rad" and is_position_servo(channel)

    def _limits(self, channel: ActionChannel, slew: Any) -> MotorLimits:
        travel = next(((own.low, own.high) for own in self._own_actions() or () if own.name == channel.name), None)
        if slew is None and self._is_angle(channel):
            slew = DEFAULT_SLEW * abs(channel.gear)
        if slew is None or channel.discrete:  # choices have no order
            return MotorLimits(channel.low, channel.high, travel=travel)
        if not _is_positive(slew):
            raise InputError(f"{self._driver.name}.slew must be a number above 0, or a dict of them, not {slew!r:.40}.")
        return MotorLimits(channel.low, channel.high, float(slew), travel)

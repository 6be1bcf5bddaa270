"""What a policy reads and drives. Everything that acts on a policy's behalf checks this first."""

import numbers
import struct
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ..errors import InputError, NotFiniteError
from .front_end import FrontEnd, LastAction, Reading, Target, index_of_channel, locate_feature, readings_of
from .layout import ArrayLayout, Layout, layout_from_json
from .set_points import MAX_SET_POINTS, SetPoint, require_set_points, set_point_bounds
from .trips import MAX_TRIPS, OutOfRange, Stuck, TripRule, trip_from_json, trip_to_json

MAX_OBSERVATIONS = 4096
MAX_ACTIONS = 256
MAX_CHOICES = 256
MAX_TEXT_BYTES = 63
MAX_MAGNITUDE = 2.0**125  # no difference of two such numbers overflows float32

_HEADER = struct.Struct("<HHI")
_ACTION = struct.Struct("<fffBB")
_SAFE_MODES = (None, "value", "hold", "off")


@dataclass(frozen=True)
class Channel:
    """One named number that a policy reads."""

    name: str
    unit: str = ""

    def __post_init__(self) -> None:
        for text in (self.name, self.unit):
            if not isinstance(text, str) or not text.isprintable() or len(text.encode()) > MAX_TEXT_BYTES:
                raise InputError(f"A channel's name or unit must be printable text of up to 63 bytes, not {text!r}.")


@dataclass(frozen=True)
class ActionChannel(Channel):
    """One motor or other output of a policy. Numbers are kept as float32."""

    low: float = -1.0
    high: float = 1.0
    discrete: bool = False  # if set, it takes the whole numbers from `low` to `high`
    safe: float | Literal["hold", "off"] | None = None  # what the motor gets while the robot is not armed
    rest: float | None = None  # a position servo's rest pose. None for any other motor
    reading: str | None = None  # the observation that says where a servo's joint is. None: NAME.pos; "": there is none
    gear: float = 1.0  # a servo's action for each unit of that reading

    def __post_init__(self) -> None:
        super().__post_init__()
        about = f"Action '{self.name}' has the bounds [{self.low:g}, {self.high:g}]"
        if not (abs(self.low) < MAX_MAGNITUDE and abs(self.high) < MAX_MAGNITUDE):
            raise InputError(f"{about}. Give it finite bounds: the actuator's real limits.")
        object.__setattr__(self, "low", float(np.float32(self.low)))
        object.__setattr__(self, "high", float(np.float32(self.high)))
        if self.low >= self.high:
            raise InputError(f"{about}, which leave nothing to choose. Widen them or remove the channel.")
        whole = all(bound.is_integer() and abs(bound) < 2**24 for bound in (self.low, self.high))
        if self.discrete and not (whole and self.outputs <= MAX_CHOICES):
            raise InputError(f"{about}. A discrete action takes up to {MAX_CHOICES} whole numbers; use a float Box.")
        if self.safe not in (None, "hold", "off"):
            if isinstance(self.safe, str) or not self.low <= np.float32(self.safe) <= self.high:
                raise InputError(f"{about}. Its safe action must be within them, 'hold' or 'off', not {self.safe!r}.")
            object.__setattr__(self, "safe", float(np.float32(self.safe)))
        if self.rest is not None:
            if self.discrete:
                raise InputError(f"Action '{self.name}' is discrete, so it cannot have a position servo's rest pose.")
            is_moderate = isinstance(self.rest, numbers.Real) and abs(float(self.rest)) < MAX_MAGNITUDE
            if not (is_moderate and self.low <= np.float32(self.rest) <= self.high):
                raise InputError(f"{about}. Its rest pose must be a number within them, not {self.rest!r}.")
            object.__setattr__(self, "rest", float(np.float32(self.rest)))
        is_gear = isinstance(self.gear, numbers.Real) and 1e-30 < abs(float(self.gear)) < MAX_MAGNITUDE
        if not (is_gear and isinstance(self.reading, str | None)):
            raise InputError(f"Action '{self.name}' needs a name as its reading, and a finite gear other than 0.")
        object.__setattr__(self, "gear", float(np.float32(self.gear)))

    @property
    def outputs(self) -> int:
        """The readout outputs that this channel takes: one, or one for each choice."""
        return int(self.high - self.low) + 1 if self.discrete else 1

    @property
    def neutral(self) -> float:
        """The action of doing nothing: the rest pose, else the safe value, else zero, else the middle."""
        if self.rest is not None:
            return self.rest
        if isinstance(self.safe, float):
            return self.safe
        if self.discrete:
            return min(max(0.0, self.low), self.high)
        return 0.0 if self.low <= 0 <= self.high else (self.low + self.high) / 2

    @property
    def joint_name(self) -> str:
        """Of the reading that would say where a servo's joint is. Empty if there is none."""
        if self.reading is None:
            return self.name.removesuffix(".pos") + ".pos"  # a servo with several inputs has an action NAME.pos
        return self.reading

    @property
    def safe_value(self) -> float:
        """The number that a board is given with its safe mode: a numeric safe action, or else the neutral one."""
        return self.safe if isinstance(self.safe, float) else self.neutral

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        for key, default in (("rest", None), ("reading", None), ("gear", 1.0)):
            if data[key] == default:
                del data[key]  # earlier versions do not know it
        return data


@dataclass(frozen=True)
class Interface:
    """The channels in order, and the control period (0 if the task has none). A layout of None is a flat vector.

    The observations are the sensors, then a channel for each set-point, then with `base_action_inputs` the action of a
    base controller outside the policy. That action, and the front end that makes features of the sensors, are the
    policy's own affair: a robot or a task need not have them. A robot has no set-points either.
    """

    observations: tuple[Channel, ...]
    actions: tuple[ActionChannel, ...]
    period_us: int = 0
    observation_layout: Layout | None = field(default=None, repr=False)
    action_layout: Layout | None = field(default=None, repr=False)
    front_end: FrontEnd | None = None
    base_action_inputs: bool = False
    trips: Sequence[TripRule] = ()  # signs of a failed robot, on which a host and a board stop it
    set_points: Sequence[SetPoint] = ()  # kept as a tuple

    def __post_init__(self) -> None:
        for kind, channels, limit, layout in (
            ("observation", self.observations, MAX_OBSERVATIONS, self.observation_layout),
            ("action", self.actions, MAX_ACTIONS, self.action_layout),
        ):
            if not 1 <= len(channels) <= limit:
                raise InputError(f"A policy takes 1 to {limit} {kind} channels, not {len(channels)}.")
            if layout is not None and layout.size != len(channels):
                raise InputError(f"The {kind} space has {layout.size} values, but {len(channels)} channels are named.")
        if not 0 <= self.period_us < 2**32:
            raise InputError(f"The control period must be from 0 to 4294 s, not {self.period_us / 1e6:g} s.")
        if self.base_action_inputs and len(self.observations) <= len(self.actions):
            raise InputError("The observation channels must be the readings, and then one for each base action.")
        if self.front_end is not None:
            self._check_front_end(self.front_end)
        self._check_trips()
        object.__setattr__(self, "trips", tuple(self.trips))
        self._check_set_points()
        object.__setattr__(self, "set_points", tuple(self.set_points))

    def _check_set_points(self) -> None:
        set_points = self.set_points
        require_set_points(set_points)
        if not set_points:
            return
        if len(set_points) > MAX_SET_POINTS:
            raise InputError(f"A policy takes up to {MAX_SET_POINTS} set-points, not {len(set_points)}.")
        if self.set_point_columns.start < 1:
            raise InputError("The observation channels must be at least one sensor, and then one for each set-point.")
        if self.feature_count > MAX_OBSERVATIONS:
            raise InputError(f"A policy reads up to {MAX_OBSERVATIONS} features and set-points. Shorten the history.")
        features = list(self.front_end.features) if self.front_end else []
        features += [trip.feature for trip in self.trips if isinstance(trip, OutOfRange)]
        sensed = {name for feature in features for name in readings_of(feature)}
        sensed |= {trip.channel for trip in self.trips}
        for set_point, channel in zip(set_points, self.observations[self.set_point_columns], strict=True):
            if channel != Channel(set_point.name, set_point.unit):
                raise InputError(
                    f"The observation must end with the set-points, in their order and units, but has "
                    f"{_signature(channel)} in the place of '{set_point.name}'."
                )
            if self.names[0].count(set_point.name) > 1:
                raise InputError(f"The set-point '{set_point.name}' has the name of another channel. Rename it.")
            if set_point.name in sensed:
                raise InputError(
                    f"'{set_point.name}' is a set-point, which reaches the policy by itself. "
                    "Leave it out of the front end and the trips."
                )
            if set_point.rate is not None and not self.period_us:
                raise InputError(f"{set_point!r} needs a control period, and there is none. Give the environment a dt.")

    def _check_front_end(self, front_end: FrontEnd) -> None:
        if not isinstance(front_end, FrontEnd):
            raise InputError(f"A front end must be a FrontEnd([...]), not {front_end!r}.")
        front_end.locate(*self.names)
        for feature in front_end.features:
            if feature.needs_period and not self.period_us:
                raise InputError(f"{feature!r} needs a control period, and there is none. Give the environment a dt.")
        discrete = {action.name for action in self.actions if action.discrete}
        for target in front_end.targets:
            if target.channel in discrete or self.base_action_inputs:
                raise InputError(f"'{target.channel}' cannot move in steps: it is discrete, or another controller's.")

    def _check_trips(self) -> None:
        trips = self.trips
        if not isinstance(trips, tuple | list) or not all(isinstance(trip, Stuck | OutOfRange) for trip in trips):
            raise InputError(f"Trips must be a list of Stuck(...) and OutOfRange(...), not {trips!r}.")
        if len(trips) > MAX_TRIPS:
            raise InputError(f"A policy takes up to {MAX_TRIPS} trips, not {len(trips)}.")
        for trip in trips:
            observations, actions = self.names
            if isinstance(trip, Stuck):
                index_of_channel(trip.channel, observations, "observation", trip)
                index_of_channel(trip.motor, actions, "action", trip)
            else:
                locate_feature(trip.feature, observations, actions)
            if not self.period_us and (isinstance(trip, Stuck) or trip.feature.needs_period):
                raise InputError(f"{trip!r} needs a control period, and there is none. Give the environment a dt.")

    @property
    def set_point_columns(self) -> slice:
        """Where the set-points are in a flat observation."""
        end = len(self.observations) - (len(self.actions) if self.base_action_inputs else 0)
        return slice(end - len(self.set_points), end)

    @property
    def sensors(self) -> tuple[Channel, ...]:
        """The observation channels that a robot measures: those before the set-points and a base's action."""
        return self.observations[: self.set_point_columns.start]

    @cached_property
    def _set_point_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return set_point_bounds(self.set_points)

    def clipped_set_points(self, observations: np.ndarray) -> np.ndarray:
        """The set-points of a flat float32 observation, or of rows of them, as the policy takes them."""
        values = observations[..., self.set_point_columns]
        low, high = self._set_point_bounds
        return np.where(values < low, low, np.where(values > high, high, values))

    def join_set_points(self, sensed: np.ndarray | None, observations: np.ndarray) -> np.ndarray:
        """An actor's inputs, from the front end's features (None if there is none) and the observations behind them."""
        if sensed is None:
            if not self.set_points and not self.base_action_inputs:
                return observations
            sensed = observations[..., : len(self.sensors)]
        return np.concatenate([sensed, self.clipped_set_points(observations)], -1) if self.set_points else sensed

    def with_set_points(self, set_points: Sequence[SetPoint]) -> Self:
        """This interface with other set-points behind its sensors, or with none, as a robot has it."""
        require_set_points(set_points)
        if tuple(set_points) == self.set_points:
            return self
        added = tuple(Channel(set_point.name, set_point.unit) for set_point in set_points)
        observations = self.sensors + added + self.observations[self.set_point_columns.stop :]
        return replace(self, observations=observations, observation_layout=None, set_points=set_points)

    @property
    def position_channels(self) -> list[int | None]:
        """For each position servo, the index of a reading that is its place in its own unit. None for any other."""
        return [
            self.joint_reading(action) if action.rest is not None and action.gear == 1 else None
            for action in self.actions
        ]

    def joint_reading(self, action: ActionChannel) -> int | None:
        """For a motor that is a position servo, the index of the reading which, times its gear, is its place."""
        units = (action.unit,) if action.unit else ("", "rad", "m")  # a model's controls have no unit of their own
        name = action.joint_name
        for index, channel in enumerate(self.sensors):
            if name and channel.name == name and channel.unit in units:
                return index
        return None

    @property
    def names(self) -> tuple[list[str], list[str]]:
        """Of the observation channels, and of the action channels."""
        return [channel.name for channel in self.observations], [channel.name for channel in self.actions]

    def require_distinct_names(self) -> None:
        """Refuses an empty or a repeated name. It is for a new task: stored files that have such names still open."""
        for kind, names in zip(("observation", "action"), self.names, strict=True):
            first_with: dict[str, int] = {}
            for index, name in enumerate(names):
                if not name.strip():
                    raise InputError(f"The {kind} channel {index} has an empty name. Give each channel its own name.")
                if name in first_with:
                    raise InputError(
                        f"The {kind} channels {first_with[name]} and {index} are both named '{name}'. "
                        "Give each channel its own name."
                    )
                first_with[name] = index

    @property
    def feature_count(self) -> int:
        """The number of inputs that an actor reads: the front end's features or the sensors, then the set-points."""
        return (self.front_end.size if self.front_end else len(self.sensors)) + len(self.set_points)

    @property
    def feature_names(self) -> list[str]:
        """A name for each input of an actor. Those of a front end differ from each other and from every channel's."""
        names = self.front_end.names(taken=self.names[0]) if self.front_end else [each.name for each in self.sensors]
        return names + [set_point.name for set_point in self.set_points]

    def with_base_action_inputs(self) -> Self:
        """The interface of a residual whose base is outside the policy file. Its observation is a flat vector."""
        if self.base_action_inputs:
            return self
        added = tuple(Channel(f"base.{action.name}", action.unit) for action in self.actions)
        observations = self.observations + added
        # The base gives whole targets, so there are no steps.
        unstepped = self.with_action_steps({})
        return replace(unstepped, observations=observations, observation_layout=None, base_action_inputs=True)

    def with_action_steps(self, steps: Mapping[str, float]) -> Self:
        """Makes the output for each named servo a step of at most that size from its last target, and no other's.

        The last targets become features. If there was no front end, the sensors go through one as they are.
        """
        if not steps and not (self.front_end and self.front_end.targets):
            return self
        targets = {}
        for name, step in steps.items():
            index = index_of_channel(name, self.names[1], "action", "action_step")
            position = self.position_channels[index]
            targets[name] = Target(name, step, start=None if position is None else self.sensors[position].name)
        front_end = self.front_end or FrontEnd([Reading(sensor.name) for sensor in self.sensors])
        features = [
            targets.pop(feature.channel, LastAction(feature.channel)) if isinstance(feature, LastAction) else feature
            for feature in front_end.features
        ]
        return replace(self, front_end=FrontEnd([*features, *targets.values()], front_end.history))

    @property
    def hz(self) -> float:
        return 1e6 / self.period_us if self.period_us else 0.0

    @cached_property
    def _reading(self) -> Layout:
        return self.observation_layout or ArrayLayout((len(self.observations),))

    def flatten(self, observation: Any) -> np.ndarray:
        """The observation as a fresh float32 vector. Refuses one that is malformed or not finite."""
        flat = np.empty(len(self.observations), np.float32)
        self.write_observation(observation, flat)
        self.check_finite(flat)
        return flat

    def write_observation(self, observation: Any, out: np.ndarray) -> None:
        try:
            with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and is refused as such
                self._reading.write(observation, out)
        except ValueError as error:
            raise InputError(f"The observation does not fit the interface. {error}") from None

    def check_finite(self, observations: np.ndarray) -> None:
        finite = np.isfinite(observations)
        if not finite.all():
            where = tuple(np.argwhere(~finite)[0])
            name = self.observations[where[-1]].name
            raise NotFiniteError(
                f"Observation '{name}' is {observations[where]}, which is not finite. Check its source."
            )

    def build_action(self, flat: np.ndarray) -> Any:
        """A flat action in the form that the environment takes."""
        return self.action_layout.build(flat) if self.action_layout else flat.astype(np.float32)

    def flatten_action(self, action: Any) -> np.ndarray:
        flat = np.empty(len(self.actions), np.float32)
        (self.action_layout or ArrayLayout(flat.shape)).write(action, flat)
        return flat

    def checked_action(self, flat: Any) -> np.ndarray:
        """A flat action as a fresh float32 vector. Refuses one that is malformed or not finite."""
        with np.errstate(over="ignore"):
            action = np.array(flat, np.float32).reshape(-1)
        if len(action) != len(self.actions):
            raise InputError(f"Expected an action of {len(self.actions)} numbers, got {len(action)}.")
        if not np.isfinite(action).all():
            raise NotFiniteError(f"The action {action.tolist()} is not finite. Check its source.")
        return action

    def differences(self, other: "Interface") -> list[str]:
        """How `other` departs from this in channel order, names, units, bounds or period. Empty if they match."""
        found = []
        for kind, ours, theirs in (
            ("observation", self.observations, other.observations),
            ("action", self.actions, other.actions),
        ):
            if len(ours) != len(theirs):
                found.append(f"{kind} channels: expected {len(ours)}, found {len(theirs)}")
                continue
            for index, (expected, actual) in enumerate(
                zip(map(_signature, ours), map(_signature, theirs), strict=True)
            ):
                if expected != actual:
                    found.append(f"{kind} {index}: expected {expected}, found {actual}")
        steered, other_steered = ([each.name for each in side.set_points] for side in (self, other))
        if steered != other_steered:
            found.append(f"set-points: expected {steered or 'none'}, found {other_steered or 'none'}")
        if self.period_us != other.period_us:
            found.append(f"control period: expected {self.period_us} µs, found {other.period_us} µs")
        return found

    def require_match(self, other: "Interface", other_name: str) -> None:
        if found := self.differences(other):
            more = f"; and {len(found) - 4} more" if len(found) > 4 else ""
            raise InputError(
                f"{other_name} does not match the policy's interface: {'; '.join(found[:4])}{more}.\n"
                "Use the task that the policy was trained on, or train one for this."
            )

    def to_bytes(self) -> bytes:
        """The IFCE section of a policy file. It holds only the period and the channels, less the set-points."""
        observations = self.with_set_points(()).observations
        records = b""
        for action in self.actions:
            value, mode = (action.safe, "value") if isinstance(action.safe, float) else (0.0, action.safe)
            records += _ACTION.pack(action.low, action.high, value, _SAFE_MODES.index(mode), action.discrete)
        texts = "".join(f"{channel.name}\0{channel.unit}\0" for channel in observations + self.actions)
        return _HEADER.pack(len(observations), len(self.actions), self.period_us) + records + texts.encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            observation_count, action_count, period_us = _HEADER.unpack_from(data)
            texts_at = _HEADER.size + action_count * _ACTION.size
            records = list(_ACTION.iter_unpack(data[_HEADER.size : texts_at]))
            *texts, rest = data[texts_at:].decode().split("\0")
        except (struct.error, UnicodeDecodeError):
            raise InputError("its interface is malformed") from None
        if rest or len(texts) != 2 * (observation_count + action_count):
            raise InputError("its interface does not name each channel once")
        labels = list(zip(texts[::2], texts[1::2], strict=True))
        actions = []
        for (name, unit), (low, high, value, mode, discrete) in zip(labels[observation_count:], records, strict=True):
            if mode >= len(_SAFE_MODES) or discrete > 1 or not np.isfinite(value):
                raise InputError(f"its action '{name}' is malformed")
            safe = _SAFE_MODES[mode]
            actions.append(ActionChannel(name, unit, low, high, bool(discrete), value if safe == "value" else safe))
        return cls(tuple(Channel(*label) for label in labels[:observation_count]), tuple(actions), period_us)

    def layouts_to_json(self) -> dict[str, Any]:
        layouts = {"observation_layout": self.observation_layout, "action_layout": self.action_layout}
        return {key: layout.to_json() for key, layout in layouts.items() if layout}

    @staticmethod
    def layouts_from_json(data: dict[str, Any]) -> dict[str, Any]:
        return {key: layout_from_json(data[key]) for key in ("observation_layout", "action_layout") if key in data}

    def to_json(self) -> dict[str, Any]:
        data = {
            "observations": [asdict(channel) for channel in self.observations],
            "actions": [channel.to_json() for channel in self.actions],
            "period_us": self.period_us,
            **self.layouts_to_json(),
        }
        if self.front_end:
            data["front_end"] = self.front_end.to_json()
        if self.base_action_inputs:
            data["base_action_inputs"] = True
        if self.trips:
            data["trips"] = [trip_to_json(trip) for trip in self.trips]
        if self.set_points:
            data["set_points"] = [set_point.to_json() for set_point in self.set_points]
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            tuple(Channel(**channel) for channel in data["observations"]),
            tuple(ActionChannel(**channel) for channel in data["actions"]),
            data["period_us"],
            **cls.layouts_from_json(data),
            front_end=FrontEnd.from_json(data["front_end"]) if data.get("front_end") else None,
            base_action_inputs=data.get("base_action_inputs") is True,
            trips=[trip_from_json(trip) for trip in data.get("trips", ())],
            set_points=[SetPoint.from_json(set_point) for set_point in data.get("set_points", ())],
        )


def _signature(channel: Channel) -> str:
    text = repr(channel.name) + (f" [{channel.unit}]" if channel.unit else "")
    if isinstance(channel, ActionChannel):
        low = np.float32(channel.low + 0)  # + 0 makes -0.0 equal 0.0
        high = np.float32(channel.high + 0)
        text += f" from {low!s} to {high!s}" + (" in steps of 1" if channel.discrete else "")
    return text

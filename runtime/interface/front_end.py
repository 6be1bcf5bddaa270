"""The front end: which features a policy makes of its raw readings. docs/front-end.md is the guide."""

import math
import numbers
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import InputError, suggest

MAX_FEATURES = 4096
MAX_HISTORY = 64
MAX_ELAPSED = 65535  # periods between two samples. A longer gap counts as this
LARGEST = 2.0**40  # of a reading, a setting or a feature, so that no product of them overflows float32
SHORTEST_TURN = 2.0**-20

_HEADER = struct.Struct("<HH")
FEATURE_RECORD = struct.Struct("<4H3f")  # kind, three channels, three settings
NO_CHANNEL = 0xFFFF


def checked_elapsed(elapsed: Any) -> int:
    """The periods since the last sample, as the kernel takes them."""
    if not (isinstance(elapsed, numbers.Real) and 1 <= float(elapsed) < math.inf and elapsed % 1 == 0):
        raise InputError(f"elapsed is the whole number of periods since the last sample, at least 1, not {elapsed!r}.")
    return int(min(float(elapsed), MAX_ELAPSED))


def shortest_float32(value: Any) -> float:
    """The shortest decimal of a number's float32, which equals what a policy file gives back."""
    return float(str(np.float32(value)))


def index_of_channel(name: str, names: Sequence[str], kind: str, user: object) -> int:
    """Where `name` is among the observation or action channels. `user` is what needs it."""
    if name not in names:
        raise InputError(f"{user!r} needs an {kind} channel '{name}'. {suggest(name, names)}")
    if names.count(name) > 1:
        raise InputError(f"{user!r} needs '{name}', but several {kind} channels have that name.")
    return names.index(name)


class _Feature:
    """What the kinds of feature share."""

    width: ClassVar[int] = 1  # its values in a frame
    memory: ClassVar[int] = 0  # the numbers that it keeps between steps
    records: ClassVar[int] = 1  # that it takes in a policy file
    needs_period: ClassVar[bool] = False
    settings: ClassVar[tuple[str, ...]] = ()  # its numeric fields, in the order of the file
    suffixes: ClassVar[tuple[str, ...]] = ()  # what follows its channel's name in the names of its values

    def __post_init__(self) -> None:
        for channel in self.channels:
            self._require(isinstance(channel, str), "a channel is given by its name")
        for name in self.settings:
            value = getattr(self, name)
            is_valid = isinstance(value, numbers.Real) and abs(float(value)) <= LARGEST
            self._require(is_valid, f"{name} must be a finite number within ±2^40")
            object.__setattr__(self, name, shortest_float32(value))
        self._require(0 <= getattr(self, "smoothing", 0) < 1, "smoothing must be at least 0 and below 1")

    @property
    def channels(self) -> tuple[str, ...]:
        return (vars(self)["channel"],)

    @property
    def names(self) -> list[str]:
        """Of its values in a frame."""
        return [f"{self.channels[0]}.{suffix}" for suffix in self.suffixes]

    def _keep_as_tuple(self, name: str, count: int, rule: str) -> None:
        value = getattr(self, name)
        self._require(isinstance(value, tuple | list) and len(value) == count, rule)
        object.__setattr__(self, name, tuple(value))

    def _require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise InputError(f"In {self!r}, {rule}.")


@dataclass(frozen=True)
class Reading(_Feature):
    """(reading - offset) × scale. A negative scale flips the sign."""

    channel: str
    offset: float = 0.0
    scale: float = 1.0

    settings = ("offset", "scale")
    suffixes = ("scaled",)


@dataclass(frozen=True)
class Angle(_Feature):
    """Two features: the sine and the cosine of an angle or an encoder count that has `per_turn` units in a turn."""

    channel: str
    per_turn: float = 2 * math.pi
    offset: float = 0.0
    sign: float = 1

    width = 2
    settings = ("per_turn", "offset", "sign")
    suffixes = ("sin", "cos")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(
            float(np.float32(self.per_turn)) >= SHORTEST_TURN, "per_turn must be at least 2^-20; to reverse, use sign"
        )
        self._require(abs(self.sign) == 1, "sign must be 1 or -1")


@dataclass(frozen=True)
class Velocity(_Feature):
    """scale × the change in a second, and 0 on an episode's first step.

    If the reading wraps at the count `wrap`, a change takes the shortest way round. `smoothing` is the share of the
    old value that each step keeps.
    """

    channel: str
    scale: float = 1.0
    wrap: float = 0.0
    smoothing: float = 0.0

    memory = 2
    needs_period = True
    settings = ("scale", "wrap", "smoothing")
    suffixes = ("velocity",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(
            self.wrap == 0 or float(np.float32(self.wrap)) >= SHORTEST_TURN, "wrap must be 0 or at least 2^-20"
        )


@dataclass(frozen=True)
class Tilt(_Feature):
    """An angle from -π to π: the integral of gyro × scale (rad/s), drawn toward atan2 of the two `accel` channels.

    `smoothing` is the gyro's share in each step.
    """

    gyro: str
    accel: tuple[str, str]
    scale: float = 1.0
    smoothing: float = 0.98

    memory = 1
    needs_period = True
    settings = ("scale", "smoothing")

    def __post_init__(self) -> None:
        self._keep_as_tuple("accel", 2, "accel must name two channels")
        super().__post_init__()

    @property
    def channels(self) -> tuple[str, ...]:
        return (self.gyro, *self.accel)

    @property
    def names(self) -> list[str]:
        return ["tilt"]


@dataclass(frozen=True)
class Gravity(_Feature):
    """Three features: the unit vector that points down, in the frame of a gyro and an accelerometer.

    Both name their channels x, y and z, which are right-handed. gyro × scale is in rad/s. The accelerometer may have
    any unit, and reads +z when it lies level and still. `smoothing` is the gyro's share in each step.
    """

    gyro: tuple[str, str, str]
    accel: tuple[str, str, str]
    scale: float = 1.0
    smoothing: float = 0.98

    width = 3
    memory = 3
    records = 2
    needs_period = True
    settings = ("scale", "smoothing")

    def __post_init__(self) -> None:
        self._keep_as_tuple("gyro", 3, "gyro must name three channels: x, y and z")
        self._keep_as_tuple("accel", 3, "accel must name three channels: x, y and z")
        super().__post_init__()

    @property
    def channels(self) -> tuple[str, ...]:
        return (*self.gyro, *self.accel)

    @property
    def names(self) -> list[str]:
        return ["gravity.x", "gravity.y", "gravity.z"]


@dataclass(frozen=True)
class Clock(_Feature):
    """Two features: the sine and the cosine of a phase that starts at 0 and makes `hz` turns a second."""

    hz: float

    width = 2
    memory = 1
    needs_period = True
    settings = ("hz",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(float(np.float32(self.hz)) >= SHORTEST_TURN, "hz must be at least 2^-20")

    @property
    def channels(self) -> tuple[str, ...]:
        return ()

    @property
    def names(self) -> list[str]:
        return ["clock.sin", "clock.cos"]


@dataclass(frozen=True)
class LastAction(_Feature):
    """The action of the step before, from -1 (low) to 1 (high). An episode starts with the neutral action."""

    channel: str

    memory = 1
    suffixes = ("last",)


@dataclass(frozen=True)
class Target(LastAction):
    """A last action from which the policy's output is a step. `Interface.with_action_steps` declares it."""

    step: float  # the largest, in the action's own units
    start: str | None = None  # the reading that says where an episode's first step is from. None is the neutral action

    settings = ("step",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(float(np.float32(self.step)) >= SHORTEST_TURN, "step must be at least 2^-20")


Feature = Reading | Angle | Velocity | Tilt | LastAction | Gravity | Clock | Target
KINDS = (Reading, Angle, Velocity, Tilt, LastAction, Gravity, Clock, Target)  # its index is a kind's number in a file


def readings_of(feature: Feature) -> tuple[str, ...]:
    """The observation channels that it reads."""
    if isinstance(feature, Target) and feature.start is not None:
        return (feature.start,)
    return () if isinstance(feature, LastAction) else feature.channels


def locate_feature(feature: Feature, observations: Sequence[str], actions: Sequence[str]) -> list[int]:
    """The indices of the feature's channels among these names: its action if it has one, and then its readings."""
    readings = [index_of_channel(name, observations, "observation", feature) for name in readings_of(feature)]
    if isinstance(feature, LastAction):
        return [index_of_channel(feature.channel, actions, "action", feature), *readings]
    return readings


def feature_to_record(feature: Feature, observations: Sequence[str], actions: Sequence[str]) -> bytes:
    channels = locate_feature(feature, observations, actions)
    if isinstance(feature, Target) and feature.start is None:
        channels.append(NO_CHANNEL)
    channels += [0] * (3 - len(channels))
    settings = [getattr(feature, name) for name in feature.settings]
    settings += [0.0] * (3 - len(settings))
    number = KINDS.index(type(feature))
    record = FEATURE_RECORD.pack(number, *channels[:3], *settings)
    if isinstance(feature, Gravity):
        record += FEATURE_RECORD.pack(number, *channels[3:], 0, 0, 0)
    return record


def feature_from_record(record: bytes, observations: Sequence[str], actions: Sequence[str]) -> Feature:
    """The feature at the start of `record`, which may go on."""
    number, first, second, third, *settings = FEATURE_RECORD.unpack_from(record)
    if number >= len(KINDS):
        raise InputError("it has a kind of feature that this version does not know. Upgrade hdedge")
    kind: Any = KINDS[number]
    names = list(actions if issubclass(kind, LastAction) else observations)
    named_settings = dict(zip(kind.settings, settings, strict=False))
    try:
        if kind is Tilt:
            return Tilt(gyro=names[first], accel=(names[second], names[third]), **named_settings)
        if kind is Gravity:
            next_number, *accel = FEATURE_RECORD.unpack_from(record.ljust(2 * FEATURE_RECORD.size), FEATURE_RECORD.size)
            if next_number != number:
                raise InputError("its front end is malformed")
            x, y, z = (names[index] for index in accel[:3])
            return Gravity(gyro=(names[first], names[second], names[third]), accel=(x, y, z), **named_settings)
        if kind is Clock:
            return Clock(**named_settings)
        if kind is Target:
            start = None if second == NO_CHANNEL else observations[int(second)]
            return Target(names[first], start=start, **named_settings)
        return kind(channel=names[first], **named_settings)
    except IndexError:
        raise InputError("a feature reads a channel that does not exist") from None


def feature_to_json(feature: Feature) -> dict[str, Any]:
    fields = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(feature).items()}
    return {"kind": type(feature).__name__, **fields}


def feature_from_json(data: dict[str, Any]) -> Any:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in KINDS}
    try:
        fields = dict(data)
        return kinds[fields.pop("kind")](**fields)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError("The description of a feature is malformed, or from a newer hdedge.") from None


@dataclass(frozen=True)
class FrontEnd:
    """The features of one step make a frame. A policy reads the last `history` frames, the newest first."""

    features: Sequence[Feature]
    history: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.features, Sequence) or not all(type(each) in KINDS for each in self.features):
            kinds = ", ".join(kind.__name__ for kind in KINDS if kind is not Target)
            raise InputError(f"A front end takes a list of features ({kinds}), not {self.features!r}.")
        object.__setattr__(self, "features", tuple(self.features))
        if not isinstance(self.history, numbers.Integral) or not 1 <= self.history <= MAX_HISTORY:
            raise InputError(f"A front end's history is a whole number from 1 to {MAX_HISTORY}, not {self.history!r}.")
        object.__setattr__(self, "history", int(self.history))
        if not 1 <= self.size <= MAX_FEATURES:
            raise InputError(f"A front end makes 1 to {MAX_FEATURES} features with its history, not {self.size}.")
        if len({target.channel for target in self.targets}) < len(self.targets):
            raise InputError("A front end has two step sizes for one action. Keep one.")

    @property
    def targets(self) -> list[Target]:
        """Those of the actions that are steps."""
        return [feature for feature in self.features if isinstance(feature, Target)]

    @property
    def size(self) -> int:
        return self.history * sum(feature.width for feature in self.features)

    @property
    def state_size(self) -> int:
        """The frames, a flag that the episode has started, and each feature's memory."""
        return self.size + 1 + sum(feature.memory for feature in self.features)

    @property
    def has_state(self) -> bool:
        """Whether the features depend on earlier steps."""
        return self.history > 1 or any(feature.memory for feature in self.features)

    def names(self, taken: Sequence[str]) -> list[str]:
        """Of the features. A name that is taken gets `.2`, `.3` and so on, and an older frame's ends like `[-1]`."""
        used = set(taken)
        frame = []
        for wanted in (name for feature in self.features for name in feature.names):
            name = wanted
            count = 1
            while name in used:
                count += 1
                name = f"{wanted}.{count}"
            used.add(name)
            frame.append(name)
        return frame + [f"{name}[-{age}]" for age in range(1, self.history) for name in frame]

    def locate(self, observations: Sequence[str], actions: Sequence[str]) -> list[list[int]]:
        """The indices of each feature's channels among these names."""
        return [locate_feature(feature, observations, actions) for feature in self.features]

    def to_bytes(self, observations: Sequence[str], actions: Sequence[str]) -> bytes:
        """The FRNT section of a policy file."""
        records = [feature_to_record(feature, observations, actions) for feature in self.features]
        return _HEADER.pack(sum(feature.records for feature in self.features), self.history) + b"".join(records)

    @classmethod
    def from_bytes(cls, data: bytes, observations: Sequence[str], actions: Sequence[str]) -> Self:
        count, history = _HEADER.unpack_from(data.ljust(_HEADER.size))
        size = FEATURE_RECORD.size
        if len(data) != _HEADER.size + count * size:
            raise InputError("its front end is malformed")
        features = []
        at = _HEADER.size
        while at < len(data):
            features.append(feature_from_record(data[at : at + 2 * size], observations, actions))
            at += features[-1].records * size
        return cls(features, history)

    def to_json(self) -> dict[str, Any]:
        return {"features": [feature_to_json(feature) for feature in self.features], "history": self.history}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        try:
            return cls([feature_from_json(feature) for feature in data["features"]], data["history"])
        except (KeyError, TypeError):
            raise InputError("The description of the front end is malformed, or from a newer hdedge.") from None

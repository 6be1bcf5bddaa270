"""The front end's arithmetic, bit for bit as kernel/hde_front_end.c has it.

It is written for any values with float32 operators, so the same lines run on NumPy scalars, on a column of
values for many copies, and build the ONNX graph.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .channels import ActionChannel, Interface
from .front_end import LARGEST, MAX_ELAPSED, Angle, Clock, Feature, Gravity, LastAction, Reading, Target, Tilt, Velocity

_ZERO, _QUARTER, _HALF, _ONE, _TWO = np.array([0, 0.25, 0.5, 1, 2], np.float32)
_LARGEST, _SMALLEST, _PI = np.array([LARGEST, 1 / LARGEST, math.pi], np.float32)
# Odd polynomials, from the ninth power down: sin(2πt) for |t| up to 1/4, and atan(t) for t from 0 to 1.
_SINE = np.array([39.536706, -76.549782, 81.601004, -41.341655, 6.2831852], np.float32)
_ARCTANGENT = np.array([0.0208351, -0.085133, 0.180141, -0.3302995, 0.999866], np.float32)
# The line that is a first guess at 1/√s for s from 1 to 3, and the constant of Newton's step toward it.
_GUESS_AT_ZERO, _GUESS_SLOPE, _THREE_HALVES = np.array([1.14, 0.2, 1.5], np.float32)


def _cross(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [first[a] * second[b] - first[b] * second[a] for a, b in ((1, 2), (2, 0), (0, 1))]


def _squared_length(vector: Sequence[Any]) -> Any:
    x, y, z = vector
    return x * x + y * y + z * z


def _odd_polynomial(coefficients: np.ndarray, value: Any) -> Any:
    square = value * value
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = square * total + coefficient
    return total * value


class _Placed(NamedTuple):
    """A feature, with what it reads and where it keeps its memory."""

    feature: Feature
    channels: list[int]
    settings: list[np.float32]
    memory_at: int


class FrontEndArithmetic:
    """One step of a front end, on NumPy scalars. Override the first four methods for other values.

    A state is a list of values: the frames, whether the episode has started, then each feature's memory.
    `elapsed` is the periods since the last sample, as a float32 value. None is one period, and spares the work.
    """

    def __init__(self, interface: Interface) -> None:
        assert interface.front_end
        self._interface = interface
        self.front_end = interface.front_end
        self._actions = interface.actions
        self._steps_per_second = np.float32(1e6) / np.float32(interface.period_us or 1)
        self._placed: list[_Placed] = []
        memory_at = self.front_end.size + 1
        for feature, channels in zip(self.front_end.features, self.front_end.locate(*interface.names), strict=True):
            settings = [np.float32(getattr(feature, name)) for name in feature.settings]
            self._placed.append(_Placed(feature, channels, settings, memory_at))
            memory_at += feature.memory
        self._targets = [placed for placed in self._placed if isinstance(placed.feature, Target)]
        self._frame_features = [feature for feature in self.front_end.features for _ in range(feature.width)]

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        return chosen if condition else otherwise

    def remainder(self, value: Any, modulus: np.float32) -> Any:
        return np.float32(math.fmod(value, modulus))

    def take(self, state: Sequence[Any], index: Any) -> Any:
        """The value of the state at an index that was computed, and so is a float."""
        return state[int(index)]

    def power(self, base: np.float32, exponent: Any) -> Any:
        """By squaring, for a whole exponent up to MAX_ELAPSED."""
        result = _ONE
        for _ in range(MAX_ELAPSED.bit_length()):
            lowest_bit = self.remainder(exponent, _TWO)
            result = self.where(lowest_bit > _ZERO, result * base, result)
            exponent = (exponent - lowest_bit) * _HALF
            base = base * base
        return result

    def _within(self, value: Any, low: np.float32, high: np.float32) -> Any:
        return self.where(value < low, low, self.where(value > high, high, value))

    def _limited(self, value: Any) -> Any:
        return self._within(value, -_LARGEST, _LARGEST)

    def _wrapped(self, value: Any, turn: np.float32) -> Any:
        rest = self.remainder(value, turn)
        half = turn * _HALF
        return self.where(rest > half, rest - turn, self.where(rest < -half, rest + turn, rest))

    def _sine_and_cosine(self, turns: Any) -> list[Any]:
        folded = self.where(turns > _QUARTER, _HALF - turns, self.where(turns < -_QUARTER, -_HALF - turns, turns))
        return [_odd_polynomial(_SINE, folded), _odd_polynomial(_SINE, _QUARTER - abs(turns))]

    def _arctangent(self, rise: Any, run: Any) -> Any:
        is_steep = abs(rise) > abs(run)
        smaller = self.where(is_steep, abs(run), abs(rise))
        larger = self.where(is_steep, abs(rise), abs(run))
        angle = _odd_polynomial(_ARCTANGENT, smaller / self._within(larger, _SMALLEST, _LARGEST))
        angle = self.where(is_steep, _PI * _HALF - angle, angle)
        angle = self.where(run < _ZERO, _PI - angle, angle)
        return self.where(rise < _ZERO, -angle, angle)

    def _unit(self, action: Any, channel: ActionChannel) -> Any:
        low = np.float32(channel.low)
        high = np.float32(channel.high)
        return (self._within(action, low, high) - low) / (high - low) * _TWO - _ONE

    def _rate(self, elapsed: Any) -> Any:
        return self._steps_per_second if elapsed is None else self._steps_per_second / elapsed

    def _share_kept(self, smoothing: np.float32, elapsed: Any) -> Any:
        """What is left of an old value after `elapsed` periods that each keep the share `smoothing`."""
        if elapsed is None or not smoothing:
            return smoothing
        return self.power(smoothing, elapsed)

    def _velocity(self, settings: list[np.float32], change: Any, before: Any, elapsed: Any) -> Any:
        scale, wrap, smoothing = settings
        rate = self._rate(elapsed)
        if wrap:
            change = self._wrapped(change, wrap)
        if wrap and scale and elapsed is not None:
            # A gap can hide whole turns. Add those that bring the change nearest to what the last speed predicts.
            with np.errstate(over="ignore"):
                shortfall = self._limited(self._limited(before / scale) / rate) - change
            change = self.where(elapsed > _ONE, change + (shortfall - self._wrapped(shortfall, wrap)), change)
        raw = self._limited(change * scale * rate)
        return raw + (before - raw) * self._share_kept(smoothing, elapsed)

    def _tilt(self, settings: list[np.float32], gyro: Any, measured: Any, before: Any, elapsed: Any) -> Any:
        scale, smoothing = settings
        lead = self._wrapped(before + gyro * scale / self._rate(elapsed) - measured, _PI * _TWO)
        return self._wrapped(measured + lead * self._share_kept(smoothing, elapsed), _PI * _TWO)

    def _pull(self, settings: list[np.float32], gyro: Any, measured: Any, before: Any, elapsed: Any) -> list[Any]:
        """Gravity in the accelerometer's unit: the last estimate, turned against the body and drawn toward `measured`.

        Neither is made a unit vector first. So shocks cancel out, and a sample in free fall has no weight.
        """
        scale, smoothing = settings
        twice_the_rate = self._rate(elapsed) * _TWO
        half_turn = [self._limited(speed * scale / twice_the_rate) for speed in gyro]
        across = _cross(before, half_turn)  # Cayley's form of a rotation, which keeps the length and needs no sine
        inward = _cross(across, half_turn)
        gain = _TWO / (_ONE + _squared_length(half_turn))
        turned = [self._limited(before[axis] + (across[axis] + inward[axis]) * gain) for axis in range(3)]
        kept = self._share_kept(smoothing, elapsed)
        return [measured[axis] + (turned[axis] - measured[axis]) * kept for axis in range(3)]

    def _direction(self, vector: Sequence[Any]) -> list[Any]:
        """The unit vector. For a vector of next to no length, that of a level body."""
        largest = abs(vector[0])
        for value in vector[1:]:
            largest = self.where(abs(value) > largest, abs(value), largest)
        is_lost = largest < _SMALLEST
        divisor = self.where(is_lost, _ONE, largest)
        scaled = [
            self.where(is_lost, level, value / divisor)
            for value, level in zip(vector, (_ZERO, _ZERO, -_ONE), strict=True)
        ]
        square = _squared_length(scaled)
        inverse = _GUESS_AT_ZERO - square * _GUESS_SLOPE
        for _ in range(3):
            inverse = inverse * (_THREE_HALVES - square * _HALF * inverse * inverse)
        return [value * inverse for value in scaled]

    def _in_gap(self, feature: Feature, now: Any, before: Any, back: Any) -> Any:
        """A value at the share `back` of the way from this sample to the last. An action was held in between."""
        if isinstance(feature, LastAction):
            return now
        if isinstance(feature, Tilt):
            return self._wrapped(now + self._wrapped(before - now, _PI * _TWO) * back, _PI * _TWO)
        return now + (before - now) * back

    def _older_frames(self, state: Sequence[Any], frame: list[Any], elapsed: Any) -> list[Any]:
        """The frames behind the new one, which stay one period apart."""
        width = len(frame)
        if elapsed is None:
            return list(state[: self.front_end.size - width])
        older = []
        for age in np.arange(1, self.front_end.history, dtype=np.float32):
            is_in_gap = elapsed > age
            back = age / elapsed
            start = self.where(is_in_gap, _ZERO, (age - elapsed) * np.float32(width))
            for at, feature in enumerate(self._frame_features):
                stored = self.take(state, start + np.float32(at))
                older.append(self.where(is_in_gap, self._in_gap(feature, frame[at], stored, back), stored))
        return older

    def observe(self, state: Sequence[Any], observation: Sequence[Any], elapsed: Any = None) -> list[Any]:
        """The next state. The features are at its start."""
        size = self.front_end.size
        started = state[size] > _ZERO
        frame = []
        memory = []
        for feature, channels, settings, at in self._placed:
            if isinstance(feature, LastAction):
                channel = self._actions[channels[0]]
                first = observation[channels[1]] if len(channels) > 1 else np.float32(channel.neutral)
                action = self.where(started, state[at], first)
                memory.append(action)
                frame.append(self._unit(action, channel))
                continue
            if isinstance(feature, Clock):
                phase = self._wrapped(state[at] + settings[0] / self._rate(elapsed), _ONE)
                memory.append(self.where(started, phase, _ZERO))
                frame += self._sine_and_cosine(memory[-1])
                continue
            readings = [self._limited(observation[index]) for index in channels]
            reading = readings[0]
            if isinstance(feature, Reading):
                offset, scale = settings
                frame.append(self._limited((reading - offset) * scale))
            elif isinstance(feature, Angle):
                per_turn, offset, sign = settings
                angle = self._wrapped(self._wrapped(reading, per_turn) - offset, per_turn)
                frame += self._sine_and_cosine(angle / per_turn * sign)
            elif isinstance(feature, Velocity):
                velocity = self._velocity(settings, reading - state[at], state[at + 1], elapsed)
                frame.append(self.where(started, velocity, _ZERO))
                memory += [reading, frame[-1]]
            elif isinstance(feature, Tilt):
                measured = self._arctangent(*readings[1:])
                frame.append(self.where(started, self._tilt(settings, reading, measured, state[at], elapsed), measured))
                memory.append(frame[-1])
            elif isinstance(feature, Gravity):
                measured = [-value for value in readings[3:]]
                pull = self._pull(settings, readings[:3], measured, state[at : at + 3], elapsed)
                memory += [self.where(started, pull[axis], measured[axis]) for axis in range(3)]
                frame += self._direction(memory[-3:])
        older = self._older_frames(state, frame, elapsed)
        older = [self.where(started, value, frame[at % len(frame)]) for at, value in enumerate(older)]
        return [*frame, *older, _ONE, *memory]

    def take_steps(self, state: Sequence[Any], action: Sequence[Any]) -> list[Any]:
        """The action to send. For a `Target`, the given action's place within its bounds is that of a step."""
        action = list(action)
        for _, (index, *_), settings, at in self._targets:
            channel = self._actions[index]
            low = np.float32(channel.low)
            high = np.float32(channel.high)
            step = self._unit(action[index], channel) * settings[0]
            action[index] = self._within(self._within(state[at], low, high) + step, low, high)
        return action

    def remember(self, state: Sequence[Any], action: Sequence[Any]) -> list[Any]:
        """The state once `action` has been sent."""
        state = list(state)
        for feature, channels, _, at in self._placed:
            if isinstance(feature, LastAction):
                state[at] = action[channels[0]]
        return state


class FrontEndTwin:
    """The front end through an episode. It takes finite float32 vectors."""

    def __init__(self, interface: Interface) -> None:
        self._arithmetic = FrontEndArithmetic(interface)
        self.reset()

    def reset(self) -> None:
        self.state = np.zeros(self._arithmetic.front_end.state_size, np.float32)

    def features(self, observation: np.ndarray, elapsed: int = 1) -> np.ndarray:
        periods = None if elapsed == 1 else np.float32(elapsed)
        self.state = np.array(self._arithmetic.observe(list(self.state), list(observation), periods), np.float32)
        return self.state[: self._arithmetic.front_end.size].copy()

    def take_steps(self, action: np.ndarray) -> np.ndarray:
        return np.array(self._arithmetic.take_steps(list(self.state), list(action)), np.float32)

    def acted(self, action: np.ndarray) -> None:
        self.state = np.array(self._arithmetic.remember(list(self.state), list(action)), np.float32)


class FrontEndBatchTwin(FrontEndArithmetic):
    """The front end for many copies, with a row of `states` for each. It takes finite float32 rows."""

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        return np.where(condition, chosen, otherwise)

    def remainder(self, value: Any, modulus: np.float32) -> Any:
        return np.fmod(value, modulus)

    def take(self, state: Any, index: Any) -> Any:
        return state[index.astype(np.intp), np.arange(len(index))]

    def observe_copies(
        self, states: np.ndarray, copies: np.ndarray, rows: np.ndarray, elapsed: np.ndarray | None
    ) -> np.ndarray:
        periods = None if elapsed is None else elapsed.astype(np.float32)
        columns: Any = states[copies].T
        after = np.stack(np.broadcast_arrays(*self.observe(columns, list(rows.T), periods)), axis=1)
        states[copies] = after
        return self._interface.join_set_points(after[:, : self.front_end.size].copy(), rows)

    def copies_acted(self, states: np.ndarray, copies: np.ndarray, rows: np.ndarray) -> None:
        states[copies] = np.stack(self.remember(list(states[copies].T), list(rows.T)), axis=1)

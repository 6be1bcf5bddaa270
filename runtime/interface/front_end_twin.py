"""The front end's arithmetic, bit for bit as kernel/hde_front_end.c has it.

It is written for any values with float32 operators, so the same lines run on NumPy scalars and build the ONNX graph.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .channels import ActionChannel, Interface
from .front_end import LARGEST, Angle, LastAction, Reading, Tilt, Velocity

_ZERO, _QUARTER, _HALF, _ONE, _TWO = np.array([0, 0.25, 0.5, 1, 2], np.float32)
_LARGEST, _SMALLEST, _PI = np.array([LARGEST, 1 / LARGEST, math.pi], np.float32)
# Odd polynomials, from the ninth power down: sin(2πt) for |t| up to 1/4, and atan(t) for t from 0 to 1.
_SINE = np.array([39.536706, -76.549782, 81.601004, -41.341655, 6.2831852], np.float32)
_ARCTANGENT = np.array([0.0208351, -0.085133, 0.180141, -0.3302995, 0.999866], np.float32)


def _odd_polynomial(coefficients: np.ndarray, value: Any) -> Any:
    square, total = value * value, coefficients[0]
    for coefficient in coefficients[1:]:
        total = square * total + coefficient
    return total * value


class FrontEndArithmetic:
    """A state is a list of values: the frames, whether the episode has started, then each feature's memory."""

    def __init__(self, interface: Interface) -> None:
        assert interface.front_end
        self.front_end, self._actions = interface.front_end, interface.actions
        self._rate = np.float32(1e6) / np.float32(interface.period_us or 1)
        self._steps, memory_at = [], self.front_end.size + 1
        for feature, indices in zip(self.front_end.features, self.front_end.locate(*interface.names), strict=True):
            settings = [np.float32(getattr(feature, name)) for name in feature.settings]
            self._steps.append((feature, indices, settings, memory_at))
            memory_at += feature.memory

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> Any:
        return chosen if condition else otherwise

    def remainder(self, value: Any, modulus: np.float32) -> Any:
        return np.float32(math.fmod(value, modulus))

    def _within(self, value: Any, low: np.float32, high: np.float32) -> Any:
        return self.where(value < low, low, self.where(value > high, high, value))

    def _limited(self, value: Any) -> Any:
        return self._within(value, -_LARGEST, _LARGEST)

    def _wrapped(self, value: Any, turn: np.float32) -> Any:
        rest, half = self.remainder(value, turn), turn * _HALF
        return self.where(rest > half, rest - turn, self.where(rest < -half, rest + turn, rest))

    def _sine_and_cosine(self, turns: Any) -> list[Any]:
        folded = self.where(turns > _QUARTER, _HALF - turns, self.where(turns < -_QUARTER, -_HALF - turns, turns))
        return [_odd_polynomial(_SINE, folded), _odd_polynomial(_SINE, _QUARTER - abs(turns))]

    def _arctangent(self, rise: Any, run: Any) -> Any:
        is_steep = abs(rise) > abs(run)
        smaller, larger = self.where(is_steep, abs(run), abs(rise)), self.where(is_steep, abs(rise), abs(run))
        angle = _odd_polynomial(_ARCTANGENT, smaller / self._within(larger, _SMALLEST, _LARGEST))
        angle = self.where(is_steep, _PI * _HALF - angle, angle)
        angle = self.where(run < _ZERO, _PI - angle, angle)
        return self.where(rise < _ZERO, -angle, angle)

    def _unit(self, action: Any, channel: ActionChannel) -> Any:
        low, high = np.float32(channel.low), np.float32(channel.high)
        return (self._within(action, low, high) - low) / (high - low) * _TWO - _ONE

    def observe(self, state: Sequence[Any], observation: Sequence[Any]) -> list[Any]:
        """The next state. The features are at its start."""
        size, state, frame = self.front_end.size, list(state), []
        started = state[size] > _ZERO
        for feature, indices, settings, at in self._steps:
            if isinstance(feature, LastAction):
                channel = self._actions[indices[0]]
                state[at] = self.where(started, state[at], np.float32(channel.neutral))
                frame.append(self._unit(state[at], channel))
                continue
            reading, *accel = (self._limited(observation[index]) for index in indices)
            if isinstance(feature, Reading):
                offset, scale = settings
                frame.append(self._limited((reading - offset) * scale))
            elif isinstance(feature, Angle):
                per_turn, offset, sign = settings
                angle = self._wrapped(self._wrapped(reading, per_turn) - offset, per_turn)
                frame += self._sine_and_cosine(angle / per_turn * sign)
            elif isinstance(feature, Velocity):
                scale, wrap, smoothing = settings
                change = self._wrapped(reading - state[at], wrap) if wrap else reading - state[at]
                raw = self._limited(change * scale * self._rate)
                state[at : at + 2] = reading, self.where(started, raw + (state[at + 1] - raw) * smoothing, _ZERO)
                frame.append(state[at + 1])
            elif isinstance(feature, Tilt):
                (scale, smoothing), measured = settings, self._arctangent(*accel)
                lead = self._wrapped(state[at] + reading * scale / self._rate - measured, _PI * _TWO)
                state[at] = self.where(started, self._wrapped(measured + lead * smoothing, _PI * _TWO), measured)
                frame.append(state[at])
        older = [self.where(started, state[at], frame[at % len(frame)]) for at in range(size - len(frame))]
        return [*frame, *older, _ONE, *state[size + 1 :]]

    def remember(self, state: Sequence[Any], action: Sequence[Any]) -> list[Any]:
        """The state once `action` has been sent."""
        state = list(state)
        for feature, indices, _, at in self._steps:
            if isinstance(feature, LastAction):
                state[at] = action[indices[0]]
        return state


class FrontEndTwin:
    """The front end through an episode. It takes finite float32 vectors."""

    def __init__(self, interface: Interface) -> None:
        self._arithmetic = FrontEndArithmetic(interface)
        self.reset()

    def reset(self) -> None:
        self.state = np.zeros(self._arithmetic.front_end.state_size, np.float32)

    def features(self, observation: np.ndarray) -> np.ndarray:
        self.state = np.array(self._arithmetic.observe(list(self.state), list(observation)), np.float32)
        return self.state[: self._arithmetic.front_end.size].copy()

    def acted(self, action: np.ndarray) -> None:
        self.state = np.array(self._arithmetic.remember(list(self.state), list(action)), np.float32)

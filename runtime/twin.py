"""The C kernel's arithmetic in NumPy, bit for bit. Integers are int64 throughout, also on 32-bit machines."""

import zlib

import numpy as np

from .heads import Heads
from .model import FULL_SCALE, MULTIPLIER_BITS, WAVE_ONE, IntegerBlock, PolicyModel

SINE = np.rint(WAVE_ONE * np.sin(2 * np.pi * np.arange(256) / 256)).astype(np.int64)
COSINE = np.roll(SINE, -64)
TANH = np.rint(FULL_SCALE * np.tanh(np.arange(97) / 16)).astype(np.int64)
KNOWN_ANSWER_STEPS = 16


def _clamp(values: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    return np.minimum(np.maximum(values, -limit), limit)


def _truncate(values: np.ndarray) -> np.ndarray:
    return _clamp(values, 2**30).astype(np.int64)


def _between(low: np.ndarray, high: np.ndarray, fraction_of_32768: np.ndarray) -> np.ndarray:
    return low + (high - low) * (fraction_of_32768.astype(np.float32) / np.float32(32768))


def waves(phases: np.ndarray) -> np.ndarray:
    """Cosine and sine of 16-bit phases, along a new last axis."""
    rounded = phases + 128
    index, offset = (rounded >> 8) & 255, ((rounded & 255) - 128) * 25
    sine, cosine = SINE[index], COSINE[index]
    return np.stack([cosine - ((sine * offset + 2**17) >> 18), sine + ((cosine * offset + 2**17) >> 18)], -1)


def squash(values: np.ndarray) -> np.ndarray:
    magnitude = np.minimum(np.abs(values), 96 * 256 - 1)
    below, above = TANH[magnitude >> 8], TANH[(magnitude >> 8) + 1]
    return np.sign(values) * (below + (((above - below) * (magnitude & 255) + 128) >> 8))


class BlockTwin:
    def __init__(self, block: IntegerBlock) -> None:
        self._block = block
        # Float64 holds every integer sum here exactly, and multiplies far faster than int64.
        wide = np.float32 if block.bits == 32 else np.float64
        self._phi = block.phi.T.astype(wide)
        self._readout = block.readout.reshape(block.outputs, -1).T.astype(wide)

    def _multiply(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self._block.bits != 32:
            return (rows.astype(np.float64) @ weights).astype(np.int64)
        total = np.zeros((len(rows), weights.shape[1]), np.float32)
        for column, weight_row in zip(rows.T.astype(np.float32), weights, strict=True):  # in the kernel's order
            total += column[:, None] * weight_row
        return _truncate(total)

    def scale(self, features: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = (features - self._block.center) * self._block.inv_scale
        return _clamp(_truncate(scaled), self._block.limit)

    def sums(self, inputs: np.ndarray) -> np.ndarray:
        phases = self._multiply(inputs, self._phi) >> self._block.phase_shift
        return self._multiply(waves(phases).reshape(len(inputs), len(self._readout)), self._readout) + self._block.bias

    def continuous_levels(self, sums: np.ndarray) -> np.ndarray:
        values = (_clamp(sums >> self._block.shift, 32767) * self._block.multiplier) >> MULTIPLIER_BITS
        return squash(values) if self._block.squash else _clamp(values, FULL_SCALE)


class Twin:
    def __init__(self, model: PolicyModel) -> None:
        self._model = model
        self._heads = Heads(model.interface.actions)
        self.base = BlockTwin(model.base)

    def levels(self, inputs: np.ndarray) -> np.ndarray:
        """The integer entry point."""
        sums = self.base.sums(_clamp(inputs.astype(np.int64), self._model.base.limit))
        levels = np.empty((len(inputs), self._heads.channels), np.int64)
        levels[:, self._heads.continuous] = self.base.continuous_levels(sums)[:, self._heads.continuous_outputs]
        for channel, logits in self._heads.discrete:
            levels[:, channel] = sums[:, logits].argmax(1)
        return levels

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        low, high = self._heads.low, self._heads.high
        levels = self.levels(self.base.scale(observations))
        actions = _between(low, high, levels + FULL_SCALE)
        actions = np.where((levels == FULL_SCALE) | (actions > high), high, actions)
        for channel, _ in self._heads.discrete:
            actions[:, channel] = int(low[channel]) + levels[:, channel]
        return actions

    def reset(self) -> None:
        """A policy without a front end has no state."""


def known_answer_observations(model: PolicyModel, seed: int) -> np.ndarray:
    fractions = np.empty((KNOWN_ANSWER_STEPS, len(model.ranges)), np.int64)
    for index in range(fractions.size):
        seed = (seed * 1664525 + 1013904223) % 2**32
        fractions.flat[index] = seed >> 17
    return _between(model.ranges[:, 0], model.ranges[:, 1], fractions)


def checksum_of_actions(actions: np.ndarray) -> int:
    return zlib.crc32(actions.astype("<f4").tobytes())

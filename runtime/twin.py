"""The C kernel's arithmetic in NumPy, bit for bit. Integers are int64 throughout, also on 32-bit machines."""

import zlib
from typing import NamedTuple

import numpy as np

from .format.mlp import MAX_ACTIVATION, MLPBlock
from .format.model import FULL_SCALE, MULTIPLIER_BITS, WAVE_ONE, Block, IntegerBlock, PolicyModel
from .interface.contract import Contract
from .interface.front_end import LastAction
from .interface.front_end_twin import FrontEndTwin
from .interface.heads import Heads

SINE = np.rint(WAVE_ONE * np.sin(2 * np.pi * np.arange(256) / 256)).astype(np.int64)
COSINE = np.roll(SINE, -64)
TANH = np.rint(FULL_SCALE * np.tanh(np.arange(97) / 16)).astype(np.int64)
KNOWN_ANSWER_STEPS = 16


def _clamp(values: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    return np.minimum(np.maximum(values, -limit), limit)


def _within(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Unlike a minimum or a maximum, this is sure of the sign of a zero."""
    return np.where(values < low, low, np.where(values > high, high, values))


def _truncate(values: np.ndarray) -> np.ndarray:
    return _clamp(values, 2**30).astype(np.int64)


def _between(low: np.ndarray, high: np.ndarray, fraction_of_32768: np.ndarray) -> np.ndarray:
    return low + (high - low) * (fraction_of_32768.astype(np.float32) / np.float32(32768))


def waves(phases: np.ndarray) -> np.ndarray:
    """Cosine and sine of 16-bit phases, along a new last axis."""
    rounded = phases + 128
    index = (rounded >> 8) & 255
    offset = ((rounded & 255) - 128) * 25
    sine = SINE[index]
    cosine = COSINE[index]
    return np.stack([cosine - ((sine * offset + 2**17) >> 18), sine + ((cosine * offset + 2**17) >> 18)], -1)


def squash(values: np.ndarray) -> np.ndarray:
    magnitude = np.minimum(np.abs(values), 96 * 256 - 1)
    below = TANH[magnitude >> 8]
    above = TANH[(magnitude >> 8) + 1]
    return np.sign(values) * (below + (((above - below) * (magnitude & 255) + 128) >> 8))


class BlockTwin:
    """One block, on rows of inputs."""

    def __init__(self, block: Block) -> None:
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

    def scale(self, values: np.ndarray, first: int = 0) -> np.ndarray:
        """The inputs from `first` on, before their limits."""
        columns = slice(first, first + values.shape[1])
        with np.errstate(over="ignore"):
            return _truncate((values - self._block.center[columns]) * self._block.inv_scale[columns])

    def _activations(self, inputs: np.ndarray) -> np.ndarray:
        """What the readout reads: an encoder's waves, or an MLP's last layer."""
        block = self._block
        if isinstance(block, IntegerBlock):
            phases = self._multiply(inputs, self._phi) >> block.phase_shift
            return waves(phases).reshape(len(inputs), len(self._readout))
        assert isinstance(block, MLPBlock)
        for weights, offset, shift in zip(block.layer_weights, block.offset, block.layer_shift, strict=True):
            inputs = ((self._multiply(inputs, weights.T) >> shift) + offset).clip(0, MAX_ACTIVATION)
        return inputs

    def sums(self, inputs: np.ndarray) -> np.ndarray:
        return self._multiply(self._activations(_clamp(inputs, self._block.limit)), self._readout) + self._block.bias

    def continuous_levels(self, sums: np.ndarray) -> np.ndarray:
        values = (_clamp(sums >> self._block.shift, 32767) * self._block.multiplier) >> MULTIPLIER_BITS
        return squash(values) if self._block.squash else _clamp(values, FULL_SCALE)


def actions_from_levels(heads: Heads, levels: np.ndarray) -> np.ndarray:
    actions = _between(heads.low, heads.high, levels + FULL_SCALE)
    actions = np.where((levels == FULL_SCALE) | (actions > heads.high), heads.high, actions)
    for channel, _ in heads.discrete:
        actions[:, channel] = int(heads.low[channel]) + levels[:, channel]
    return actions


class _ResidualTwin(NamedTuple):
    """A residual's block, and the contract that bounds it."""

    block: BlockTwin
    contract: Contract


class Twin:
    """A whole policy, with the state of its front end."""

    def __init__(self, model: PolicyModel) -> None:
        interface = model.interface
        self.heads = Heads(interface.actions)
        self._interface = interface
        self._features = interface.feature_count
        self.base = model.base and BlockTwin(model.base)
        self._residual = model.residual and _ResidualTwin(BlockTwin(model.residual.block), model.residual.contract)
        self.front_end = interface.front_end and FrontEndTwin(interface)
        features = interface.front_end.features if interface.front_end else ()
        self._reads_own_actions = any(isinstance(feature, LastAction) for feature in features)
        self._is_discrete = np.array([channel.discrete for channel in interface.actions])

    def _base_levels(self, base: BlockTwin, inputs: np.ndarray) -> np.ndarray:
        sums = base.sums(inputs)
        levels = np.empty((len(inputs), self.heads.channels), np.int64)
        levels[:, self.heads.continuous] = base.continuous_levels(sums)[:, self.heads.continuous_outputs]
        for channel, logits in self.heads.discrete:
            levels[:, channel] = sums[:, logits].argmax(1)
        return levels

    def _corrections(self, inputs: np.ndarray, base_levels: np.ndarray) -> np.ndarray:
        """In levels, for the corrected channels."""
        assert self._residual
        block, contract = self._residual
        units = np.where(self._is_discrete, base_levels, base_levels / FULL_SCALE).astype(np.float32)
        residuals = block.continuous_levels(block.sums(np.hstack([inputs, block.scale(units, self._features)])))
        return (residuals * contract.levels[0, contract.channels] + FULL_SCALE // 2) >> 14

    def levels(self, inputs: np.ndarray) -> np.ndarray:
        """The integer entry point."""
        first, rest = np.hsplit(inputs.astype(np.int64), [self._features])
        if self.base:
            levels = self._base_levels(self.base, first)
        else:
            highest = np.where(self._is_discrete, self.heads.high - self.heads.low, FULL_SCALE).astype(np.int64)
            levels = rest.clip(np.where(self._is_discrete, 0, -FULL_SCALE), highest)
        if self._residual:
            at = self._residual.contract.channels
            _, low, high = self._residual.contract.levels
            corrections = self._corrections(rest if self.base else first, levels)
            levels[:, at] = (levels[:, at] + corrections).clip(low[at], high[at])
        return levels

    def _correct_outside_base(self, features: np.ndarray, base_actions: np.ndarray) -> np.ndarray:
        """The correction is added to the base's own float, so a correction of zero leaves it as it is."""
        assert self._residual
        block, contract = self._residual
        heads = self.heads
        discrete = self._is_discrete
        actions = _within(base_actions, heads.low, heads.high)
        span = heads.high - heads.low
        at = contract.channels
        steps = np.where(discrete, actions - heads.low, (actions - heads.low) / span * np.float32(2 * FULL_SCALE))
        levels = _truncate(steps + np.float32(0.5)) - np.where(discrete, 0, FULL_SCALE)
        fractions = self._corrections(block.scale(features), levels).astype(np.float32) / np.float32(2 * FULL_SCALE)
        low, high = actions_from_levels(heads, contract.levels[1:])
        actions[:, at] = _within(actions[:, at] + span[at] * fractions, low[at], high[at])
        return np.where(discrete, actions_from_levels(heads, levels), actions)

    def _act(self, observations: np.ndarray, elapsed: int) -> np.ndarray:
        sensed = None
        if self.front_end:
            rows = [self.front_end.features(observation, elapsed) for observation in observations]
            sensed = np.array(rows, np.float32).reshape(-1, self._features - len(self._interface.set_points))
        features = self._interface.join_set_points(sensed, observations)
        if not self.base:
            return self._correct_outside_base(features, observations[:, -self.heads.channels :])
        inputs = self.base.scale(features)
        if self._residual:
            inputs = np.hstack([inputs, self._residual.block.scale(features)])
        return actions_from_levels(self.heads, self.levels(inputs))

    def act_batch(self, observations: np.ndarray, elapsed: int = 1) -> np.ndarray:
        """The actions for consecutive steps, each `elapsed` periods after the last."""
        if not (self.front_end and self._reads_own_actions):
            return self._act(observations, elapsed)
        actions = np.empty((len(observations), self.heads.channels), np.float32)
        for observation, action in zip(observations, actions, strict=True):
            action[:] = self._act(observation[None], elapsed)[0]
            action[:] = self.front_end.take_steps(action)
            self.acted(action)
        return actions

    def acted(self, action: np.ndarray) -> None:
        if self.front_end:
            self.front_end.acted(action)

    def reset(self) -> None:
        if self.front_end:
            self.front_end.reset()


def known_answer_observations(model: PolicyModel, seed: int) -> np.ndarray:
    fractions = np.empty((KNOWN_ANSWER_STEPS, len(model.ranges)), np.int64)
    for index in range(fractions.size):
        seed = (seed * 1664525 + 1013904223) % 2**32
        fractions.flat[index] = seed >> 17
    return _between(model.ranges[:, 0], model.ranges[:, 1], fractions)


def checksum_of_actions(actions: np.ndarray) -> int:
    return zlib.crc32(actions.astype("<f4").tobytes())

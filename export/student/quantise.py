"""From a float block to the kernel's integers."""

import math
from typing import NamedTuple

import numpy as np

from ...common.float_block import FloatBlock
from ...runtime.errors import CheckError
from ...runtime.format.model import (
    FULL_SCALE,
    MAX_PHASE_SHIFT,
    MULTIPLIER_BITS,
    SQUASH_ONE,
    TURN,
    WAVE_ONE,
    WAVE_PEAK,
    WEIGHT_TYPES,
    IntegerBlock,
)
from ...runtime.interface.heads import Heads
from .regression import Covariances

_INT16_MAX = 32767
WEIGHT_PEAK = {8: 127, 16: _INT16_MAX, 32: 127}  # float32 weights take the scale of 8 bits, and are not rounded
SUM_BUDGET = 0.8 * 2**31  # the rest is left for what rounding adds
_MAX_FIT_ROWS = 40_000


def without_still_inputs(phi: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A channel that never moved has weights that never learned, and must not steer when it does move."""
    has_moved = np.abs(x).max(0) > 0
    return np.where(has_moved[:, None], phi, 0)


def phi_units(phi: np.ndarray, bits: int) -> np.ndarray:
    """The worth of one unit of Φ for each input."""
    peaks = np.abs(phi).max(1)
    return np.maximum(peaks, max(peaks.max() / 64, 1e-6)) / WEIGHT_PEAK[bits]


def _quantise_phi(phi: np.ndarray, clip: float, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Returns Φ, the worth of one of its units for each input, each input's gain, and the phase shift.

    Every input's weights fill their whole range, and the input's gain makes up the difference.
    """
    units = phi_units(phi, bits)
    gains = units * TURN / (2 * np.pi)
    phase_shift = int(np.clip(np.floor(np.log2(_INT16_MAX / (clip * gains.max()))), 0, MAX_PHASE_SHIFT))
    scaled = phi / units[:, None]
    return scaled if bits == 32 else np.rint(scaled), units, gains * 2**phase_shift, phase_shift


def _readout_scales(
    weights: np.ndarray, bias: np.ndarray, heads: Heads, bits: int, output_one: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each output's worth of one weight unit, and the multiplier and shift that express it exactly."""
    worst_sums = np.abs(weights).sum(0) * WAVE_PEAK + np.abs(bias) * WAVE_ONE
    units = np.maximum(np.abs(weights).max(0) / WEIGHT_PEAK[bits], np.maximum(worst_sums / SUM_BUDGET, 1e-9))
    for _, logits in heads.discrete:  # argmax compares the raw sums
        units[logits] = units[logits].max()
    exact_multiplier = units / WAVE_ONE * output_one * 2**MULTIPLIER_BITS
    shift = np.maximum(np.ceil(np.log2(2**MULTIPLIER_BITS / exact_multiplier)), 0)
    multiplier = np.ceil(exact_multiplier * 2**shift)
    if multiplier[heads.continuous_outputs].max(initial=0) > _INT16_MAX:
        raise CheckError(f"The policy's weights are too large for {bits} bits. Try --bits 16, or train again.")
    return units * multiplier / (exact_multiplier * 2**shift), np.minimum(multiplier, _INT16_MAX), shift


def round_with_feedback(weights: np.ndarray, gram: np.ndarray, peak: int) -> np.ndarray:
    """Round one activation's weights at a time, and let those still to come make up the error (as in GPTQ)."""
    weights = weights.copy()
    spread = np.linalg.cholesky(np.linalg.inv(gram))
    for row in range(len(weights)):
        rounded = np.rint(weights[row]).clip(-peak, peak)
        weights[row + 1 :] -= np.outer(spread[row + 1 :, row] / spread[row, row], weights[row] - rounded)
        weights[row] = rounded
    return weights


class IntegerReadout(NamedTuple):
    """A block's arrays from its activations on."""

    weights: np.ndarray  # outputs × activations
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray


def quantise_readout(moments: Covariances, prior: np.ndarray, heads: Heads, bits: int, squash: bool) -> IntegerReadout:
    """Fitted afresh to the rounded activations, whose 1 is WAVE_ONE. `prior` is the float student's readout."""
    weights = moments.solve(prior)
    output_one = SQUASH_ONE if squash else FULL_SCALE
    units, multiplier, shift = _readout_scales(weights, moments.bias_for(weights), heads, bits, output_one)
    readout = weights / units if bits == 32 else round_with_feedback(weights / units, moments.gram, WEIGHT_PEAK[bits])
    return IntegerReadout(
        weights=readout.T.astype(WEIGHT_TYPES[bits]),
        bias=np.rint(moments.bias_for(readout * units) / units * WAVE_ONE).astype(np.int32),
        multiplier=multiplier.astype(np.int16),
        shift=shift.astype(np.uint8),
    )


def rows_to_fit(features: np.ndarray) -> np.ndarray:
    return features[:: math.ceil(len(features) / _MAX_FIT_ROWS)]


def quantise(block: FloatBlock, heads: Heads, bits: int, features: np.ndarray) -> IntegerBlock:
    """The integer block that best matches `block` on `features`."""
    features = rows_to_fit(features)
    scaler = block.scaler
    x = block.scaler(features)
    phi = without_still_inputs(block.phi.astype(np.float64), x)
    phi, phi_worth, input_gains, phase_shift = _quantise_phi(phi, scaler.clip, bits)

    moments = Covariances.of_waves(x, phi * phi_worth[:, None], block.outputs(features))
    prior = np.stack([block.w_re, block.w_im], 1).reshape(2 * block.dimensions, -1)
    readout = quantise_readout(moments, prior, heads, bits, block.squash)

    return IntegerBlock(
        phi=phi.T.astype(WEIGHT_TYPES[bits]),
        readout=readout.weights.reshape(heads.outputs, block.dimensions, 2),
        center=scaler.center.astype(np.float32),
        inv_scale=(scaler.inv_scale * input_gains).astype(np.float32),
        limit=np.rint(scaler.clip * input_gains).clip(1, _INT16_MAX).astype(np.int16),
        bias=readout.bias,
        multiplier=readout.multiplier,
        shift=readout.shift,
        phase_shift=phase_shift,
        squash=block.squash,
    )

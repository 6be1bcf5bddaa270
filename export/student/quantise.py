"""From a float block to the kernel's integers."""

import math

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
from .regression import WaveMoments

_INT16_MAX = 32767
WEIGHT_PEAK = {8: 127, 16: _INT16_MAX, 32: 127}  # float32 weights take the scale of 8 bits, and are not rounded
_SUM_BUDGET = 0.8 * 2**31  # the rest is left for what rounding adds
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
    units = np.maximum(np.abs(weights).max(0) / WEIGHT_PEAK[bits], np.maximum(worst_sums / _SUM_BUDGET, 1e-9))
    for _, logits in heads.discrete:  # argmax compares the raw sums
        units[logits] = units[logits].max()
    exact_multiplier = units / WAVE_ONE * output_one * 2**MULTIPLIER_BITS
    shift = np.maximum(np.ceil(np.log2(2**MULTIPLIER_BITS / exact_multiplier)), 0)
    multiplier = np.ceil(exact_multiplier * 2**shift)
    if multiplier[heads.continuous_outputs].max(initial=0) > _INT16_MAX:
        raise CheckError(f"The policy's weights are too large for {bits} bits. Try --bits 16, or train again.")
    return units * multiplier / (exact_multiplier * 2**shift), np.minimum(multiplier, _INT16_MAX), shift


def _round_with_feedback(weights: np.ndarray, gram: np.ndarray, peak: int) -> np.ndarray:
    """Round one wave's weights at a time, and let the waves still to come make up the error (as in GPTQ)."""
    weights = weights.copy()
    spread = np.linalg.cholesky(np.linalg.inv(gram))
    for wave in range(len(weights)):
        rounded = np.rint(weights[wave]).clip(-peak, peak)
        weights[wave + 1 :] -= np.outer(spread[wave + 1 :, wave] / spread[wave, wave], weights[wave] - rounded)
        weights[wave] = rounded
    return weights


def quantise(block: FloatBlock, heads: Heads, bits: int, features: np.ndarray) -> IntegerBlock:
    """The integer block that best matches `block` on `features`."""
    features = features[:: math.ceil(len(features) / _MAX_FIT_ROWS)]
    scaler = block.scaler
    x = block.scaler(features)
    phi = without_still_inputs(block.phi.astype(np.float64), x)
    phi, phi_worth, input_gains, phase_shift = _quantise_phi(phi, scaler.clip, bits)

    moments = WaveMoments.measure(x, phi * phi_worth[:, None], block.outputs(features))
    weights = moments.solve(prior=np.stack([block.w_re, block.w_im], 1).reshape(2 * block.dimensions, -1))
    output_one = SQUASH_ONE if block.squash else FULL_SCALE
    units, multiplier, shift = _readout_scales(weights, moments.bias_for(weights), heads, bits, output_one)
    readout = weights / units if bits == 32 else _round_with_feedback(weights / units, moments.gram, WEIGHT_PEAK[bits])

    return IntegerBlock(
        phi=phi.T.astype(WEIGHT_TYPES[bits]),
        readout=readout.T.reshape(heads.outputs, block.dimensions, 2).astype(WEIGHT_TYPES[bits]),
        center=scaler.center.astype(np.float32),
        inv_scale=(scaler.inv_scale * input_gains).astype(np.float32),
        limit=np.rint(scaler.clip * input_gains).clip(1, _INT16_MAX).astype(np.int16),
        bias=np.rint(moments.bias_for(readout * units) / units * WAVE_ONE).astype(np.int32),
        multiplier=multiplier.astype(np.int16),
        shift=shift.astype(np.uint8),
        phase_shift=phase_shift,
        squash=block.squash,
    )

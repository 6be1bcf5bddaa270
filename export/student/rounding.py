"""What rounding costs a student, and quantisation-aware training to win it back."""

import numpy as np

from ...common.float_block import FloatBlock
from ...runtime.format.model import FULL_SCALE, MULTIPLIER_BITS, SQUASH_ONE, Block
from ...runtime.interface.heads import Heads
from ...runtime.twin import BlockTwin
from .imitate import WaveFit
from .quantise import WEIGHT_PEAK, phi_units, without_still_inputs

_FIXED_SHARES = (0.3, 0.55, 0.75, 0.9, 1.0)  # of Φ's weights, after each turn
_RATE_SCALE = 0.3


def integer_outputs(block: Block, features: np.ndarray) -> np.ndarray:
    """The kernel's sums, in the units of a float block's outputs."""
    twin = BlockTwin(block)
    one = SQUASH_ONE if block.squash else FULL_SCALE
    return twin.sums(twin.scale(features)) * (block.multiplier / 2.0 ** (block.shift + MULTIPLIER_BITS) / one)


def imitate_on_grid(
    student: FloatBlock,
    heads: Heads,
    bits: int,
    features: np.ndarray,
    teacher_outputs: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> FloatBlock:
    """A student whose Φ `quantise` need not move (incremental quantisation, Zhou et al. 2017).

    Its weights are rounded and fixed in turns, the largest first, and the rest and the readout are trained to make up
    for it. The readout needs no such turns, since `quantise` makes up for its rounding exactly as it goes.
    """
    fit = WaveFit(student, heads, features, teacher_outputs)
    peak = WEIGHT_PEAK[bits]
    phi = fit.phi
    phi[:] = without_still_inputs(phi, student.scaler(features))
    units = phi_units(phi, bits)[:, None]
    is_free = np.abs(phi / units) < peak - 0.5  # each input's largest weight sets its grid, and so stays
    for share in _FIXED_SHARES:
        levels = (phi / units).clip(-peak, peak)
        is_free &= np.abs(levels) < np.quantile(np.abs(levels), 1 - share)
        phi[:] = np.where(is_free, levels, np.rint(levels)) * units
        fit.optimise(steps // len(_FIXED_SHARES), rng, rate_scale=_RATE_SCALE, trainable=is_free)
    return fit.student()

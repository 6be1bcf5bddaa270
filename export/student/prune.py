"""Choosing which dimensions of an encoder to keep."""

from dataclasses import replace

import numpy as np

from ...common.float_block import FloatBlock, InputScaler
from .regression import Covariances

_CHOOSING_ROWS = 8000  # enough to rank dimensions; the refit takes every row

CANDIDATE_DIMENSIONS = 256


def random_block(scaler: InputScaler, outputs: int, squash: bool, wanted: int, rng: np.random.Generator) -> FloatBlock:
    """Dimensions to choose `wanted` from, for a teacher that has no Φ."""
    inputs = len(scaler.center)
    dimensions = max(CANDIDATE_DIMENSIONS, wanted)
    bandwidths = rng.uniform(0.3, 1.5, dimensions) / np.sqrt(inputs)
    phi = (rng.standard_normal((inputs, dimensions)) * bandwidths).astype(np.float32)
    readout = np.zeros((dimensions, outputs), np.float32)
    return FloatBlock(scaler=scaler, phi=phi, w_re=readout, w_im=readout, bias=readout[0], squash=squash)


def prune_by_norm(block: FloatBlock, dimensions: int) -> FloatBlock:
    """Keep the dimensions with the largest weights, and leave those weights as they are."""
    norms = np.square(block.w_re).sum(1) + np.square(block.w_im).sum(1)
    kept = np.sort(np.argsort(-norms, kind="stable")[:dimensions])
    return replace(block, phi=block.phi[:, kept], w_re=block.w_re[kept], w_im=block.w_im[kept])


def _select_greedily(moments: Covariances, count: int) -> list[int]:
    """Add, one at a time, the dimension that explains most of what the chosen ones leave unexplained."""
    gram = moments.gram.copy()
    cross = moments.cross.copy()
    chosen = []
    left = np.ones(len(gram) // 2, bool)
    for _ in range(count):
        candidates = np.flatnonzero(left)
        pairs = 2 * candidates[:, None] + np.arange(2)
        weights = np.linalg.solve(gram[pairs[:, :, None], pairs[:, None, :]], cross[pairs])
        best = int((weights * cross[pairs]).sum((1, 2)).argmax())
        pair = pairs[best]
        projection = gram[:, pair] @ np.linalg.inv(gram[np.ix_(pair, pair)])
        cross -= projection @ cross[pair]
        gram -= projection @ gram[pair]
        chosen.append(int(candidates[best]))
        left[chosen[-1]] = False
    return sorted(chosen)


def prune_greedily(block: FloatBlock, dimensions: int, features: np.ndarray, targets: np.ndarray) -> FloatBlock:
    """Choose among the block's dimensions, and fit a new readout to `targets` by least squares."""
    x = block.scaler(features)
    phi = block.phi
    if dimensions < block.dimensions:
        rows = slice(None, None, max(len(x) // _CHOOSING_ROWS, 1))
        phi = phi[:, _select_greedily(Covariances.of_waves(x[rows], phi, targets[rows]), dimensions)]
    moments = Covariances.of_waves(x, phi, targets)
    weights = moments.solve().astype(np.float32)
    bias = moments.bias_for(weights).astype(np.float32)
    return replace(block, phi=phi, w_re=weights[0::2], w_im=weights[1::2], bias=bias)

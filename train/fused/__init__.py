"""Hand-written gradients in C, on contiguous float32 arrays. Where the extension is not built, callers use torch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

try:
    from . import _fused
except ImportError:
    _fused = None

MAX_LANES = 16  # the widest vectors to use, where the processor has them
_CACHE_LINE = 64
_NOTHING = np.empty(0, np.float32)

VALUE_LIMIT = 5.0  # a categorical critic's bins lie evenly from minus this to this, as in _fused.c
TARGET_SPREAD = 0.75  # of the bell that a target is spread over them as, in bins


class CriticShape(NamedTuple):
    widths: tuple[int, ...]  # of the inputs and the hidden layers, and last a categorical critic's bins
    uses_tanh: bool
    is_categorical: bool


def is_built() -> bool:
    return _fused is not None


def fits_critic(hidden: Sequence[int]) -> bool:
    return _fused is not None and not any(width % _fused.WIDTH_STEP for width in hidden)


def _aligned_floats(*shape: int) -> np.ndarray:
    size = math.prod(shape)
    floats = np.empty(size + _CACHE_LINE // 4, np.float32)
    start = -floats.ctypes.data % _CACHE_LINE // 4
    return floats[start : start + size].reshape(shape)


def _block_sizes(phi: np.ndarray, w_re: np.ndarray) -> tuple[int, int, int]:
    return phi.shape[0], phi.shape[1], w_re.shape[1]


class CriticPass:
    """The values of each row of `weights` as a critic. With `saves` it can then go backward."""

    def __init__(self, shape: CriticShape, weights: np.ndarray, inputs: np.ndarray, saves: bool) -> None:
        assert _fused
        self._shape, self._weights, self._inputs = shape, weights, inputs
        self.values = np.empty((len(weights), len(inputs)), np.float32)
        self._saved = _aligned_floats(len(weights), _fused.saved_size(shape, len(inputs)) * saves)
        for own_weights, saved, values in zip(weights, self._saved, self.values, strict=True):
            _fused.forward(shape, MAX_LANES, own_weights, inputs, saved, values)

    def backward(self, by_values: np.ndarray, to_weights: bool, to_inputs: bool) -> tuple[Any, Any]:
        """The gradients of the weights and of the inputs; None for one that is not asked for."""
        assert _fused
        (count, size), (rows, width) = self._weights.shape, self._inputs.shape
        by_weights = np.empty((count, size * to_weights), np.float32)
        by_inputs = np.empty((count, rows * to_inputs, width), np.float32)
        for weights, *arrays in zip(self._weights, self._saved, by_values, by_weights, by_inputs, strict=True):
            _fused.backward(self._shape, MAX_LANES, weights, self._inputs, *arrays)
        return by_weights if to_weights else None, by_inputs.sum(0) if to_inputs else None


def regress(shape: CriticShape, weights: np.ndarray, gradient: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """`columns` are the inputs, targets and shares. Fills each critic's gradient, and returns the errors."""
    assert _fused
    errors = np.empty((len(weights), len(columns[0])), np.float32)
    for own_weights, own_gradient, own_errors in zip(weights, gradient, errors, strict=True):
        _fused.regress(shape, MAX_LANES, own_weights, *columns, own_gradient, own_errors)
    return errors


class WavePass:
    """`outputs` is cos(x · phi) · w_re + sin(x · phi) · w_im. With `saves` it can then go backward."""

    def __init__(self, x: np.ndarray, phi: np.ndarray, w_re: np.ndarray, w_im: np.ndarray, saves: bool = True) -> None:
        assert _fused
        self._sizes, self._weights, self._x = _block_sizes(phi, w_re), (phi, w_re, w_im), x
        self._saved = _aligned_floats(_fused.waves_size(self._sizes, len(x))) if saves else _NOTHING
        self.outputs = np.empty((len(x), w_re.shape[1]), np.float32)
        _fused.waves_forward(self._sizes, MAX_LANES, phi, w_re, w_im, x, self._saved, self.outputs)

    def backward(self, by_outputs: np.ndarray) -> Sequence[np.ndarray]:
        """The gradients of phi, w_re and w_im."""
        assert _fused
        gradients = [np.empty_like(weights) for weights in self._weights]
        _fused.waves_backward(self._sizes, MAX_LANES, *self._weights, self._x, self._saved, by_outputs, *gradients)
        return gradients


def surrogate(
    factors: Sequence[float], weights: Sequence[np.ndarray], gradients: Sequence[np.ndarray], *columns: np.ndarray
) -> np.ndarray:
    """Fills the gradients of PPO's policy loss for an HD actor with Gaussian heads. Returns the probability ratios.

    `factors` are the readout's gain, the clip, and the weights of the bound penalty and of the entropy. `weights` are
    phi, w_re, w_im, bias and log_std. `columns` are the inputs, actions, old log-probabilities and advantages.
    """
    assert _fused
    ratios = np.empty(len(columns[0]), np.float32)
    _fused.surrogate(_block_sizes(*weights[:2]), MAX_LANES, *factors, *weights, *gradients, *columns, ratios)
    return ratios


def squared_norm(vector: np.ndarray) -> float:
    assert _fused
    return _fused.squared_norm(MAX_LANES, vector)


def adam(
    vectors: Sequence[np.ndarray], count: float, rate: float, decay: float, eps: float, gradient_scale: float
) -> None:
    """Step number `count` of AdamW. `vectors` are the weights, their gradient, and its two moments."""
    assert _fused
    _fused.adam(MAX_LANES, *vectors, count, rate, decay, eps, gradient_scale)

"""An MLP student: its first weights, and its way to the kernel's integers."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...common.float_block import InputScaler
from ...common.perceptron import Perceptron
from ...runtime.format.mlp import MAX_ACTIVATION, MLPBlock
from ...runtime.format.model import WAVE_PEAK, WEIGHT_TYPES
from ...runtime.interface.heads import Heads
from .quantise import SUM_BUDGET, WEIGHT_PEAK, quantise_readout, round_with_feedback, rows_to_fit, without_still_inputs
from .regression import Covariances

_HEADROOM = 1.5  # a unit saturates at this many times the most that it was seen to give
_LARGEST_OFFSET = 24_000  # of an int16, with room for what rounding adds
_LEAST_INPUT_SHARE = 0.25  # of the integers' range, for an input whose weights are small


def random_mlp(
    scaler: InputScaler, outputs: int, squash: bool, width: int, layers: int, rng: np.random.Generator
) -> Perceptron:
    """Its outputs start at zero."""
    sizes = [len(scaler.center)] + [width] * layers
    weights = [rng.standard_normal((rows, columns)) / np.sqrt(rows) for rows, columns in pairwise(sizes)]
    weights.append(np.zeros((width, outputs)))
    parts = [{"weight": each.astype(np.float32), "bias": np.zeros(each.shape[1], np.float32)} for each in weights]
    return Perceptron(scaler=scaler, layers=parts, squash=squash, rectifies=True)


class _Activations(NamedTuple):
    """What one layer hands to the next, on the rows that are fitted."""

    exact: np.ndarray  # in the float student
    integers: np.ndarray  # in the kernel
    gains: np.ndarray  # the integer that stands for an exact 1, in each column

    def covariances(self, targets: np.ndarray) -> Covariances:
        return Covariances.measure(self.integers, targets, lambda rows: rows / MAX_ACTIVATION)

    def rescaled(self, weights: np.ndarray) -> np.ndarray:
        """The float student's weights, for integers whose 1 is MAX_ACTIVATION. What never moved has none."""
        return without_still_inputs(weights, self.integers) * (MAX_ACTIVATION / self.gains)[:, None]


class _IntegerLayer(NamedTuple):
    weights: np.ndarray  # units × inputs
    offset: np.ndarray
    shift: int


def _input_signal(x: np.ndarray, weights: np.ndarray, clip: float) -> _Activations:
    """An input with large weights gets a large gain, so that they do not crowd out the others'."""
    peaks = np.abs(weights).max(1)
    gains = MAX_ACTIVATION / clip * np.maximum(peaks / max(peaks.max(), 1e-9), _LEAST_INPUT_SHARE)
    return _Activations(exact=x, integers=np.trunc(x * gains), gains=gains)


def _unit_gains(weights: np.ndarray, bias: np.ndarray, exact: np.ndarray, bits: int) -> tuple[np.ndarray, int]:
    """Each unit's gain, and the layer's shift. ReLU keeps a scale, so the next layer can undo any gain."""
    peaks = exact.max(0)
    counted = peaks > 0 if peaks.any() else slice(None)  # a unit that was never on has no say
    peaks = np.maximum(peaks, max(0.1 * peaks.mean(), 1e-6))
    by_range = np.minimum(MAX_ACTIVATION / (_HEADROOM * peaks), _LARGEST_OFFSET / np.maximum(np.abs(bias), 1e-9))
    magnitudes = np.abs(weights) / MAX_ACTIVATION + 1e-15
    by_weights = np.minimum(WEIGHT_PEAK[bits] / magnitudes.max(0), SUM_BUDGET / WAVE_PEAK / magnitudes.sum(0))
    shift = int(np.clip(np.ceil(np.log2(np.quantile((by_weights / by_range)[counted], 0.75))), 0, 30))
    return np.minimum(by_range, by_weights / 2**shift), shift


def _quantise_layer(
    signal: _Activations, weights: np.ndarray, bias: np.ndarray, bits: int
) -> tuple[_IntegerLayer, _Activations]:
    """It is fitted afresh to the integers that reach it, and so makes up for the earlier layers' rounding."""
    wanted = signal.exact @ weights + bias
    exact = np.maximum(wanted, 0)
    moments = signal.covariances(wanted)
    weights = moments.solve(prior=signal.rescaled(weights))
    gains, shift = _unit_gains(weights, moments.bias_for(weights), exact, bits)
    worth = MAX_ACTIVATION / (gains * 2**shift)  # of an integer weight of 1
    rounded = round_with_feedback(weights / worth, moments.gram, WEIGHT_PEAK[bits])
    offset = np.rint(moments.bias_for(rounded * worth) * gains + 0.5).clip(-32768, 32767)  # the shift rounds down
    integers = (np.floor(signal.integers @ rounded / 2**shift) + offset).clip(0, MAX_ACTIVATION)
    layer = _IntegerLayer(weights=rounded.T.astype(WEIGHT_TYPES[bits]), offset=offset.astype(np.int16), shift=shift)
    return layer, _Activations(exact=exact, integers=integers, gains=gains)


def quantise_mlp(student: Perceptron, heads: Heads, bits: int, features: np.ndarray) -> MLPBlock:
    """The integer block that best matches `student` on `features`."""
    scaler = student.scaler
    x = scaler(rows_to_fit(features)).astype(np.float64)
    *hidden, head = student.layers
    inputs = _input_signal(x, without_still_inputs(hidden[0]["weight"], x), scaler.clip)
    signal = inputs
    layers = []
    for each in hidden:
        layer, signal = _quantise_layer(signal, each["weight"], each["bias"], bits)
        layers.append(layer)
    moments = signal.covariances(signal.exact @ head["weight"] + head["bias"])
    readout = quantise_readout(moments, signal.rescaled(head["weight"]), heads, bits, student.squash)
    width = student.dimensions
    return MLPBlock(
        phi=layers[0].weights,
        hidden=np.array([layer.weights for layer in layers[1:]], WEIGHT_TYPES[bits]).reshape(-1, width, width),
        offset=np.array([layer.offset for layer in layers]),
        layer_shift=np.array([layer.shift for layer in layers], np.uint8),
        readout=readout.weights,
        center=scaler.center.astype(np.float32),
        inv_scale=(scaler.inv_scale * inputs.gains).astype(np.float32),
        limit=np.rint(scaler.clip * inputs.gains).clip(1, MAX_ACTIVATION).astype(np.int16),
        bias=readout.bias,
        multiplier=readout.multiplier,
        shift=readout.shift,
        squash=student.squash,
    )

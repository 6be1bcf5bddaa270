"""Calls every function of the extension at awkward sizes, with nothing but NumPy loaded."""

import itertools

import _fused
import numpy as np

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32) / 4


for lanes, rows in itertools.product((4, 8, 16), (1, 17, 65)):
    for shape in itertools.product(((1, 32), (33, 64, 32)), (False, True), (False, True)):
        widths, _, is_categorical = shape
        size = sum((a + 1) * b for a, b in itertools.pairwise(widths if is_categorical else (*widths, 1)))
        weights, x, saved = floats(size), floats(rows, widths[0]), floats(_fused.saved_size(shape, rows))
        _fused.forward(shape, lanes, weights, x, saved, floats(rows))
        _fused.backward(shape, lanes, weights, x, saved, floats(rows), floats(size), floats(*x.shape))
        _fused.regress(shape, lanes, weights, x, floats(rows), floats(rows), floats(size), floats(rows))
    for sizes in ((1, 1, 1), (7, 33, 9)):
        inputs, dimensions, outputs = sizes
        shapes = ((inputs, dimensions), (dimensions, outputs), (dimensions, outputs), (outputs,), (outputs,))
        weights, gradients = ([floats(*shape) for shape in shapes] for _ in range(2))
        x, saved = 1e30 ** RNG.random((rows, inputs), np.float32), floats(_fused.waves_size(sizes, rows))
        _fused.waves_forward(sizes, lanes, *weights[:3], x, saved, floats(rows, outputs))
        _fused.waves_backward(sizes, lanes, *weights[:3], x, saved, floats(rows, outputs), *gradients[:3])
        columns = (x, floats(rows, outputs), floats(rows), floats(rows), floats(rows))
        _fused.surrogate(sizes, lanes, 1, 0.2, 0.1, 0.1, *weights, *gradients, *columns)
    _fused.adam(lanes, floats(rows), floats(rows), floats(rows), np.abs(floats(rows)), 1, 0.1, 0.1, 1e-8, 1)
    _fused.squared_norm(lanes, floats(rows))
print("clean")

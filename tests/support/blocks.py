"""Float blocks with random weights, and rows of inputs for them."""

import numpy as np

from hdedge.common.float_block import FloatBlock, InputScaler


def float_block(inputs, dimensions, outputs, squash=False):
    rng = np.random.default_rng(0)
    shapes = {(inputs, dimensions): 0.7 * inputs**-0.5, (2, dimensions, outputs): 0.5 * dimensions**-0.5, outputs: 0.1}
    phi, readout, bias = (rng.normal(0, scale, shape).astype("f") for shape, scale in shapes.items())
    scaler = InputScaler(np.zeros(inputs, "f"), np.ones(inputs, "f"), 8.0)
    return FloatBlock(scaler, phi, *readout, bias, squash), rng.normal(size=(4000, inputs)).astype("f")

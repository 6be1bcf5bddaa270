"""Fits an integer block to a float residual, on the recorded episodes."""

from collections.abc import Callable, Iterable

import numpy as np

from ...common.float_block import FloatBlock
from ...common.perceptron import Perceptron
from ...export.options import Options
from ...export.student.imitate import imitate, regression_targets
from ...export.student.prune import prune_greedily, random_block
from ...export.student.quantise import quantise
from ...runtime.format.model import FULL_SCALE, IntegerBlock
from ...runtime.interface.channels import ActionChannel
from ...runtime.interface.contract import Contract
from ...runtime.interface.heads import Heads
from ...runtime.twin import BlockTwin

CLOSE_ENOUGH = 0.05  # the root mean square error in r at which `auto` stops
_ROUNDING_ALLOWANCE = 0.005  # what 8 bits may add to that error
_FIT_STEPS = {FloatBlock: 3000, Perceptron: 8000}


def _error(r: np.ndarray, outputs: np.ndarray) -> float:
    return float(np.sqrt(np.square(r - np.tanh(outputs)).mean()))


def _integer_r(block: IntegerBlock, inputs: np.ndarray) -> np.ndarray:
    twin = BlockTwin(block)
    return twin.continuous_levels(twin.sums(twin.scale(inputs))) / FULL_SCALE


def shrink_residual(
    teacher: FloatBlock | Perceptron | None,
    contract: Contract,
    inputs: np.ndarray,
    sizes: Iterable[int],
    options: Options,
    say: Callable[[str], None],
) -> tuple[IntegerBlock, float]:
    """The first of `sizes` that is close enough, or else the last, and its error on rows that it was not fitted on."""
    heads, rng = Heads([ActionChannel(str(at)) for at in contract.channels]), np.random.default_rng(options.seed)
    block, error = IntegerBlock.blank(inputs.shape[1], heads.outputs, squash=True), 0.0
    if teacher is None:
        return block, error
    held_out, fitted = np.split(rng.permutation(inputs), [max(len(inputs) // 10, 1)])
    wanted, outputs = teacher.outputs(held_out), teacher.outputs(fitted)
    for size in sizes:
        is_hd = isinstance(teacher, FloatBlock)
        start = teacher if is_hd else random_block(teacher.scaler, heads.outputs, True, size, rng)
        student = start
        if not is_hd or size < start.dimensions:
            student = prune_greedily(start, size, fitted, regression_targets(outputs, heads, True))
            student = imitate(student, heads, fitted, outputs, _FIT_STEPS[type(teacher)], rng)
        float_error = _error(np.tanh(student.outputs(held_out)), wanted)
        for bits in [options.bits] if options.bits else [8, 16]:
            block = quantise(student, heads, bits, fitted)
            error = _error(_integer_r(block, held_out), wanted)
            say(f"Residual at D={block.dimensions}, {bits} bits: off by {error:.1%} of its scale on recorded steps")
            if error <= float_error + _ROUNDING_ALLOWANCE:
                break
        if error <= CLOSE_ENOUGH:
            break
    return block, error

"""Fits an integer block to a float residual, on the recorded episodes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...common.float_block import FloatBlock
from ...common.perceptron import Perceptron
from ...runtime.format.model import FULL_SCALE, IntegerBlock
from ...runtime.interface.channels import ActionChannel
from ...runtime.interface.contract import Contract
from ...runtime.interface.heads import Heads
from ...runtime.twin import BlockTwin
from ..student.imitate import imitate, regression_targets
from ..student.prune import prune_greedily, random_block
from ..student.quantise import quantise

CLOSE_ENOUGH = 0.05  # the root mean square error in r at which `auto` stops
_ROUNDING_ALLOWANCE = 0.005  # what 8 bits may add to that error
_HELD_OUT_SHARE = 0.1  # of the rows: once to choose the size, and once more to measure it
_FIT_STEPS = {FloatBlock: 3000, Perceptron: 8000}


def _error(r: np.ndarray, teacher_outputs: np.ndarray) -> float:
    return float(np.sqrt(np.square(r - np.tanh(teacher_outputs)).mean()))


def _integer_r(block: IntegerBlock, inputs: np.ndarray) -> np.ndarray:
    twin = BlockTwin(block)
    return twin.continuous_levels(twin.sums(twin.scale(inputs))) / FULL_SCALE


def _float_student(
    teacher: FloatBlock | Perceptron, heads: Heads, dimensions: int, inputs: np.ndarray, rng: np.random.Generator
) -> FloatBlock:
    if isinstance(teacher, FloatBlock):
        if dimensions >= teacher.dimensions:
            return teacher
        start = teacher
    else:
        start = random_block(teacher.scaler, heads.outputs, squash=True, wanted=dimensions, rng=rng)
    outputs = teacher.outputs(inputs)
    student = prune_greedily(start, dimensions, inputs, regression_targets(outputs, heads, squash=True))
    return imitate(student, heads, inputs, outputs, _FIT_STEPS[type(teacher)], rng)


def shrink_residual(
    teacher: FloatBlock | Perceptron | None,
    contract: Contract,
    inputs: np.ndarray,
    sizes: Mapping[int, Sequence[int]],
    seed: int,
    say: Callable[[str], None],
) -> tuple[IntegerBlock, float]:
    """The first of `sizes` that is close enough, or else the last. `sizes` gives each D's bit widths.

    Returns it with its error on rows that neither fitted nor chose it. With no teacher, the residual is zero.
    """
    heads = Heads([ActionChannel(str(index)) for index in contract.channels])
    block = IntegerBlock.blank(inputs.shape[1], heads.outputs, squash=True)
    if teacher is None:
        return block, 0.0
    rng = np.random.default_rng(seed)
    held_out = max(int(_HELD_OUT_SHARE * len(inputs)), 1)
    choosing, measuring, fitting = np.split(rng.permutation(inputs), [held_out, 2 * held_out])
    wanted = teacher.outputs(choosing)
    for dimensions, widths in sizes.items():
        student = _float_student(teacher, heads, dimensions, fitting, rng)
        float_error = _error(np.tanh(student.outputs(choosing)), wanted)
        error = float_error
        for bits in widths:
            say(f"Trying a residual of D={student.dimensions}, {bits} bits")
            block = quantise(student, heads, bits, fitting)
            error = _error(_integer_r(block, choosing), wanted)
            if error <= float_error + _ROUNDING_ALLOWANCE:
                break
        if error <= CLOSE_ENOUGH:
            break
    error = _error(_integer_r(block, measuring), teacher.outputs(measuring))
    say(f"The residual is off by {error:.1%} of its scale, on recorded steps that did not choose it")
    return block, error

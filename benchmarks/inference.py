"""`policy.act` beside onnxruntime on the leanest float graph of the same policy.

python benchmarks/inference.py BUNDLE...
"""

import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
from common import print_table

from hdedge.export.onnx_writer import Graph
from hdedge.runtime import Policy, load_policy
from hdedge.runtime.heads import Heads
from hdedge.runtime.model import FULL_SCALE, MULTIPLIER_BITS, TURN, WAVE_ONE
from hdedge.runtime.onnx_backend import open_session
from hdedge.runtime.timing import sample_observations

ROUNDS = 31


def lean_graph(policy: Policy) -> bytes:
    """Gemm, Sin, Gemm, Clip. Scales are folded into the weights, and a cosine is a shifted sine."""
    block, heads, graph = policy.model.base, Heads(policy.interface.actions), Graph()
    if block.squash or heads.discrete or np.ptp(heads.low) or np.ptp(heads.high):
        sys.exit("The lean graph is for continuous, clipped actions with common bounds.")
    phi = np.repeat(block.phi.T, 2, 1) * block.inv_scale[:, None] * (2 * np.pi / TURN / 2**block.phase_shift)
    phase_bias = np.tile([np.pi / 2, 0], block.dimensions) - block.center @ phi
    gain = block.multiplier * heads.step / FULL_SCALE / 2.0 ** (block.shift + MULTIPLIER_BITS)
    readout = block.readout.reshape(block.outputs, -1).T * gain * WAVE_ONE
    sums = graph("Gemm", graph("Sin", graph("Gemm", "obs", phi, phase_bias)), readout, block.bias * gain + heads.origin)
    graph("Clip", sums, heads.low[0], heads.high[0], output="actions")
    return graph.serialise(block.inputs, block.outputs, {})


def microseconds(call: Callable[..., Any], arguments: list[tuple]) -> float:
    began = time.perf_counter()
    for each in arguments:
        call(*each)
    return (time.perf_counter() - began) / len(arguments) * 1e6


def compare(path: str) -> list[Any]:
    policy = load_policy(path, "c")
    session, observations = open_session(lean_graph(policy)), sample_observations(policy, 2000)
    ours = [(observation,) for observation in observations]
    theirs = [(["actions"], {"obs": observation[None]}) for observation in observations]  # built outside the timing
    assert np.median([np.abs(policy.act(*a) - session.run(*b)[0]) for a, b in zip(ours, theirs, strict=True)]) < 0.01

    times = [(microseconds(policy.act, ours), microseconds(session.run, theirs)) for _ in range(ROUNDS)]
    low, middle, high = np.percentile([onnx / kernel for kernel, onnx in times], [10, 50, 90])
    block = policy.model.base
    size = f"{block.inputs} → {block.dimensions} → {block.outputs}, {block.bits} bits"
    return [
        size,
        *(f"{median(side):.2f}" for side in zip(*times, strict=True)),
        f"{middle:.1f}× ({low:.1f} to {high:.1f})",
    ]


if __name__ == "__main__":
    print_table(
        ["policy", "act µs", "onnxruntime µs", "ratio (10th to 90th percentile)"], list(map(compare, sys.argv[1:]))
    )

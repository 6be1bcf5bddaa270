"""`policy.act` and `policy.act_batch` beside onnxruntime on the leanest float graph of the same policy.

python benchmarks/inference.py [BUNDLE...]

Without a bundle it takes random weights of HalfCheetah's, Hopper's and InvertedPendulum's sizes.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from common import print_table
from hdedge.export.publish.onnx_writer import Graph
from hdedge.runtime import Policy, load_policy
from hdedge.runtime.backends.onnx_engine import open_session
from hdedge.runtime.backends.timing import sample_observations
from hdedge.runtime.format.model import FULL_SCALE, MULTIPLIER_BITS, TURN, WAVE_ONE
from hdedge.runtime.interface.heads import Heads

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.models import plain_interface, random_policy

ROUNDS = 31
SINGLE_CALLS = 2000
BATCH_ROWS = 1024
BATCH_CALLS = 20


def lean_graph(policy: Policy) -> bytes:
    """Gemm, Sin, Gemm, Clip. Scales are folded into the weights, and a cosine is a shifted sine."""
    block = policy.model.base
    heads = Heads(policy.interface.actions)
    graph = Graph()
    if not block or policy.model.residual or policy.interface.front_end:
        sys.exit("The lean graph is for a base alone, with no front end.")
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


def race(ours: Callable[..., Any], session: Any, inputs: list[np.ndarray]) -> list[str]:
    """The two take turns. Both get their arguments ready made."""
    our_calls = [(each,) for each in inputs]
    their_calls = [(["actions"], {"obs": np.atleast_2d(each)}) for each in inputs]
    pairs = zip(our_calls, their_calls, strict=True)
    assert np.median([np.abs(ours(*a) - session.run(*b)[0]) for a, b in pairs]) < 0.01
    times = [(microseconds(ours, our_calls), microseconds(session.run, their_calls)) for _ in range(ROUNDS)]
    low, middle, high = np.percentile([onnx / kernel for kernel, onnx in times], [10, 50, 90])
    return [*(f"{median(side):.2f}" for side in zip(*times, strict=True)), f"{middle:.1f}× ({low:.1f} to {high:.1f})"]


def main(paths: list[str]) -> None:
    sizes = ((17, 6, 64), (11, 3, 64), (4, 1, 64), (17, 6, 16))
    policies = [load_policy(path, "c") for path in paths]
    policies = policies or [random_policy(plain_interface(n, m), D, backend="c") for n, m, D in sizes]
    singles = []
    batches = []
    for policy in policies:
        session = open_session(lean_graph(policy))
        (block,) = policy.model.blocks
        rows = [policy.interface.flatten(each) for each in sample_observations(policy, SINGLE_CALLS)]
        size = f"{block.inputs} → {block.dimensions} → {block.outputs}, {block.bits} bits"
        singles.append([size, *race(policy.act, session, rows)])
        batches.append([size, *race(policy.act_batch, session, [np.array(rows[:BATCH_ROWS])] * BATCH_CALLS)])
    rest = ["onnxruntime µs", "ratio (10th to 90th percentile)"]
    print_table(["one action", "act µs", *rest], singles)
    print_table([f"{BATCH_ROWS:,} rows", "act_batch µs", *rest], batches)


if __name__ == "__main__":
    main(sys.argv[1:])

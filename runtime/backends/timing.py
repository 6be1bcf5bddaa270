"""How long one action takes on each backend, on this machine."""

import math
import time
from itertools import cycle, islice
from typing import Any

import numpy as np

from ..control.latency import Latency, LatencyHistogram
from ..files import StrPath
from ..policy import ONNX_FILE, Policy, installed_backends, load_policy, policy_path

TIMED_CALLS = 20_000
_WARM_UP_CALLS = 200


def sample_observations(policy: Policy, count: int) -> list[Any]:
    """Seeded observations within the policy's training range, in the form that its environment gives."""
    low, high = policy.model.ranges.T
    rows = np.random.default_rng(0).uniform(low, np.maximum(low, high), (count, len(low))).astype(np.float32)
    layout = policy.interface.observation_layout
    return [layout.build(row) if layout else row for row in rows]


def time_actions(policy: Policy, calls: int = TIMED_CALLS, max_seconds: float = math.inf) -> LatencyHistogram:
    """Each time includes one reading of the clock."""
    observations = sample_observations(policy, 256)
    act = policy.act
    now = time.perf_counter_ns
    for observation in observations[:_WARM_UP_CALLS]:
        act(observation)
    histogram = LatencyHistogram()
    deadline = now() + 1e9 * max_seconds
    for observation in islice(cycle(observations), calls):
        began = now()
        act(observation)
        histogram.add(now() - began)
        if began > deadline:
            break
    return histogram


def time_backends(path: StrPath, calls: int = TIMED_CALLS) -> dict[str, Latency]:
    """The latency of `policy.act` on each backend that can run here. Each time includes one reading of the clock."""
    results = {}
    for backend in installed_backends():
        if backend == "onnx" and not policy_path(path).with_name(ONNX_FILE).exists():
            continue
        results[backend] = time_actions(load_policy(path, backend), calls).summary()
    return results

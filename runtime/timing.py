"""How long one action takes on each backend, on this machine."""

import time
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import numpy as np

from .files import StrPath
from .latency import Latency, LatencyHistogram
from .policy import ONNX_FILE, Policy, installed_backends, load_policy, policy_path

_WARM_UP_CALLS = 200


def sample_observations(policy: Policy, count: int) -> list[Any]:
    """Seeded observations within the policy's training range, in the form that its environment gives."""
    low, high = policy.model.ranges.T
    rows = np.random.default_rng(0).uniform(low, np.maximum(low, high), (count, len(low))).astype(np.float32)
    layout = policy.interface.observation_layout
    return [layout.build(row) if layout else row for row in rows]


def _time_calls(act: Callable[[Any], Any], observations: list[Any], calls: int) -> Latency:
    histogram, now = LatencyHistogram(), time.perf_counter_ns
    for observation in islice(cycle(observations), calls):
        began = now()
        act(observation)
        histogram.add(now() - began)
    return histogram.summary()


def time_backends(path: StrPath, calls: int = 20_000) -> dict[str, Latency]:
    """The latency of `policy.act` on each backend that can run here. Each time includes one reading of the clock."""
    results = {}
    for backend in installed_backends():
        if backend == "onnx" and not policy_path(path).with_name(ONNX_FILE).exists():
            continue
        policy = load_policy(path, backend)
        observations = sample_observations(policy, 256)
        _time_calls(policy.act, observations, _WARM_UP_CALLS)
        results[backend] = _time_calls(policy.act, observations, calls)
    return results

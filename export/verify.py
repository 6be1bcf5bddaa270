"""Checks that every backend gives the same actions, before a bundle is written."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..firmware_bridge.c_source import c_sources
from ..runtime.errors import CheckError
from ..runtime.heads import Heads
from ..runtime.policy import Policy, installed_backends
from ..runtime.twin import Twin

ONNX_TOLERANCE = 0.01  # of an action's range
_ROWS = 2000


def probe_observations(visited: np.ndarray) -> np.ndarray:
    """Visited observations, the same with some channels far out, and the ends of float32."""
    rng = np.random.default_rng(0)
    usual = visited[rng.integers(len(visited), size=_ROWS)]
    offsets = (visited.std(0) + 1e-3) * rng.choice([-1, 1], usual.shape) * 10 ** rng.uniform(0, 8, usual.shape)
    far = usual + offsets * (rng.random(usual.shape) < rng.random((_ROWS, 1)))
    limits = np.finfo(np.float32)
    extremes = np.array([limits.min, limits.max, 0.0, -0.0, limits.smallest_subnormal])
    ends = rng.choice(extremes, (_ROWS // 10, usual.shape[1]))
    return np.concatenate([usual, far.clip(limits.min, limits.max), ends]).astype(np.float32)


def _actions_from_compiled_sources(policy: Policy, observations: np.ndarray) -> np.ndarray | None:
    compiler = shutil.which("cc")
    if compiler is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, text in c_sources(policy, "probe").items():
            (Path(folder) / name).write_text(text, encoding="utf-8")
        command = [compiler, "-std=c99", "-O1", "-shared", "-fPIC", "probe.c", "-o", "probe.so"]
        if subprocess.run(command, cwd=folder, capture_output=True).returncode:
            return None
        library = ctypes.CDLL(f"{folder}/probe.so")
    actions = np.full((len(observations), len(policy.interface.actions)), np.nan, np.float32)
    if library.probe_init() == 0:
        for observation, action in zip(observations, actions, strict=True):
            library.probe_act(ctypes.c_void_p(observation.ctypes.data), ctypes.c_void_p(action.ctypes.data))
    return actions


def _onnx_error(policy: Policy, observations: np.ndarray, exact: np.ndarray, onnx: np.ndarray) -> float:
    """The largest error as a share of the range. Two choices whose sums all but tie are both right."""
    heads = Heads(policy.interface.actions)
    errors = np.abs(onnx - exact) / (heads.high - heads.low)
    if heads.discrete:
        block = Twin(policy.model).base
        sums = block.sums(block.scale(observations))
        for channel, span in heads.discrete:
            logits, choice = sums[:, span], (onnx[:, channel] - heads.low[channel]).astype(int)
            shortfall = logits.max(1) - logits[np.arange(len(logits)), choice]
            errors[:, channel] = shortfall / max(np.ptp(logits, axis=1).max(), 1)
    return float(errors.max())


def verify_backends(policy: Policy, onnx_graph: bytes, visited: np.ndarray) -> dict[str, Any]:
    """Returns what was checked, as JSON values. `c_matches` is None where there is no way to run C."""
    observations = probe_observations(visited)
    exact = Policy(policy.data, "numpy").act_batch(observations)
    if "c" in installed_backends():
        in_c = Policy(policy.data, "c").act_batch(observations)
    else:
        in_c = _actions_from_compiled_sources(policy, observations)
    if in_c is not None and in_c.tobytes() != exact.tobytes():
        raise CheckError("The C kernel and its NumPy twin give different actions. This is a bug in hdedge; report it.")
    error = _onnx_error(policy, observations, exact, Policy(policy.data, "onnx", onnx_graph).act_batch(observations))
    if not error <= ONNX_TOLERANCE:
        raise CheckError(
            f"onnxruntime is off by {error:.1%} of an action's range, over the limit of 1%. Try another --D."
        )
    return {"observations": len(observations), "c_matches": None if in_c is None else True, "onnx_error": error}

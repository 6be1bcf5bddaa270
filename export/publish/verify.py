"""Checks that every backend gives the same actions, before a bundle is written."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...firmware_bridge.codegen.c_source import c_sources
from ...runtime.backends.onnx_engine import open_session
from ...runtime.errors import CheckError
from ...runtime.interface.front_end_twin import FrontEndArithmetic, FrontEndTwin
from ...runtime.interface.heads import Heads
from ...runtime.policy import Policy, installed_backends
from ...runtime.twin import Twin

ONNX_TOLERANCE = 0.01  # of an action's range
_ROWS = 2000
_EPISODE_STEPS = 100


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


def _episodes(policy: Policy, visited: np.ndarray) -> list[np.ndarray]:
    """The probes, cut where the policy is reset. One with a state also gets visited rows in their own order."""
    front_end, probes = policy.interface.front_end, probe_observations(visited)
    if not (front_end and front_end.has_state):
        return [probes]
    rows = np.concatenate([visited[:_ROWS].astype(np.float32), probes])
    return np.split(rows, range(_EPISODE_STEPS, len(rows), _EPISODE_STEPS))


def _play(policy: Policy, episodes: list[np.ndarray]) -> np.ndarray:
    actions = []
    for episode in episodes:
        policy.reset()
        actions.append(policy.act_batch(episode))
    return np.concatenate(actions)


def _actions_from_compiled_sources(policy: Policy, episodes: list[np.ndarray]) -> np.ndarray | None:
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
    actions = [np.full((len(episode), len(policy.interface.actions)), np.nan, np.float32) for episode in episodes]
    if library.probe_init() == 0:
        for episode, its_actions in zip(episodes, actions, strict=True):
            library.probe_reset()
            for observation, action in zip(episode, its_actions, strict=True):
                library.probe_act(ctypes.c_void_p(observation.ctypes.data), ctypes.c_void_p(action.ctypes.data))
    return np.concatenate(actions)


def _run_onnx(
    policy: Policy, graph: bytes, episodes: list[np.ndarray], exact: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the exact features, and the graph's actions. Each step starts from the exact state.

    In a free run, `LastAction` would feed small errors back, and both could be right and yet drift apart.
    """
    interface, observations = policy.interface, np.concatenate(episodes)
    engine = Policy(policy.data, "onnx", graph)
    if not interface.front_end:
        return observations[:, : interface.feature_count], engine.act_batch(observations)
    front_end, before, after, exact_actions = FrontEndTwin(interface), [], [], iter(exact)
    for episode in episodes:
        front_end.reset()
        for observation in episode:
            before.append(front_end.state)
            front_end.features(observation)
            after.append(front_end.state)
            front_end.acted(next(exact_actions))
    features = np.array(after)[:, : interface.feature_count]
    if not interface.front_end.has_state:
        return features, engine.act_batch(observations)
    actions, states = open_session(graph).run(
        ["actions", "next_state"], {"obs": observations, "state": np.array(before)}
    )
    expected = FrontEndArithmetic(interface).remember(list(np.transpose(after)), list(actions.T))
    if not np.allclose(states.T, expected, rtol=1e-5, atol=1e-5):
        raise CheckError("onnxruntime and the kernel keep different states. This is a bug in hdedge; report it.")
    return features, actions


def _onnx_error(policy: Policy, features: np.ndarray, exact: np.ndarray, onnx: np.ndarray) -> float:
    """The largest error as a share of the range. Two choices whose sums all but tie are both right."""
    heads, block = Heads(policy.interface.actions), Twin(policy.model).base
    errors = np.abs(onnx - exact) / (heads.high - heads.low)
    if heads.discrete and block:
        if policy.model.residual:  # it reads the choice, so after the other one it gives another correction
            other_choice = errors[:, [channel for channel, _ in heads.discrete]].any(1)
            errors[np.ix_(other_choice, policy.model.residual.contract.channels)] = 0
        sums = block.sums(block.scale(features))
        for channel, span in heads.discrete:
            logits, choice = sums[:, span], (onnx[:, channel] - heads.low[channel]).astype(int)
            shortfall = logits.max(1) - logits[np.arange(len(logits)), choice]
            errors[:, channel] = shortfall / max(np.ptp(logits, axis=1).max(), 1)
    return float(errors.max())


def verify_backends(
    policy: Policy, onnx_graph: bytes, visited: np.ndarray, say: Callable[[str], None] | None = None
) -> dict[str, Any]:
    """`visited` are raw observations. Returns what was checked, as JSON values.

    `c_matches` is None where there is no way to run C.
    """
    episodes = _episodes(policy, visited)
    exact = _play(Policy(policy.data, "numpy"), episodes)
    if "c" in installed_backends():
        in_c = _play(Policy(policy.data, "c"), episodes)
    else:
        in_c = _actions_from_compiled_sources(policy, episodes)
    if in_c is None and say:
        say("There is no C extension and no C compiler here, so C was not compared. Run the self-test on the target.")
    if in_c is not None and in_c.tobytes() != exact.tobytes():
        raise CheckError("The C kernel and its NumPy twin give different actions. This is a bug in hdedge; report it.")
    features, onnx = _run_onnx(policy, onnx_graph, episodes, exact)
    error = _onnx_error(policy, features, exact, onnx)
    if not error <= ONNX_TOLERANCE:
        raise CheckError(
            f"onnxruntime is off by {error:.1%} of an action's range, over the limit of 1%. Try another --D."
        )
    return {"observations": len(exact), "c_matches": None if in_c is None else True, "onnx_error": error}

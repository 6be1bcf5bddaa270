"""Checks that every backend gives the same actions, before a bundle is written."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...firmware_bridge.codegen.c_source import c_sources
from ...runtime.backends.onnx_engine import open_session
from ...runtime.errors import CheckError
from ...runtime.interface.channels import Channel, Interface
from ...runtime.interface.front_end_twin import FrontEndArithmetic, FrontEndBatchTwin
from ...runtime.interface.heads import Heads
from ...runtime.policy import Policy, installed_backends
from ...runtime.twin import Twin

ONNX_TOLERANCE = 0.01  # of an action's range
_FINEST_STEP = 0.001  # of an action's range. Against finer steps, the rounding of a target would look like an error
_ROWS = 2000
_EPISODE_STEPS = 100


class _Steps(NamedTuple):
    """What the NumPy twin computed, with a row for each step."""

    features: np.ndarray
    actions: np.ndarray
    before: np.ndarray  # the front end's state before the step
    after: np.ndarray  # and after the observation, before the action is remembered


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


def _episodes(policy: Policy, visited: np.ndarray) -> np.ndarray:
    """The probes as episodes × steps × channels. A policy with a state also gets visited rows in their own order."""
    front_end = policy.interface.front_end
    probes = probe_observations(visited)
    if not (front_end and front_end.has_state):
        return probes[:, None] if front_end else probes[None]
    rows = np.concatenate([visited[:_ROWS].astype(np.float32), probes])
    whole_episodes = rows[len(rows) % _EPISODE_STEPS :]
    return whole_episodes.reshape(-1, _EPISODE_STEPS, rows.shape[1])


def _on_features(policy: Policy) -> Twin:
    """The policy's NumPy twin without its front end. It reads the features, and then any base action."""
    interface = policy.interface
    channels = tuple(Channel(f"feature{index}") for index in range(interface.feature_count))
    bare = Interface(channels, interface.actions)
    if interface.base_action_inputs:
        bare = bare.with_base_action_inputs()
    return Twin(replace(policy.model, interface=bare, ranges=np.zeros((len(bare.observations), 2), np.float32)))


def _play_twin(policy: Policy, episodes: np.ndarray) -> _Steps:
    """All episodes side by side, since a step of the twin costs nearly the same for one row as for many."""
    interface = policy.interface
    if not interface.front_end:
        rows = np.concatenate(episodes)
        no_states = np.empty((len(rows), 0), np.float32)
        actions = Policy(policy.data, "numpy").act_batch(rows)
        features = interface.join_set_points(None, rows)
        return _Steps(features=features, actions=actions, before=no_states, after=no_states)
    front_end = FrontEndBatchTwin(interface)
    blocks = _on_features(policy)
    copies = np.arange(len(episodes))
    states = np.zeros((len(episodes), interface.front_end.state_size), np.float32)
    steps = []
    for rows in episodes.swapaxes(0, 1):
        before = states.copy()
        features = front_end.observe_copies(states, copies, rows, None)
        inputs = np.hstack([features, rows[:, -len(interface.actions) :]]) if interface.base_action_inputs else features
        actions = np.stack(front_end.take_steps(list(states.T), list(blocks.act_batch(inputs).T)), axis=1)
        steps.append(_Steps(features=features, actions=actions, before=before, after=states.copy()))
        front_end.copies_acted(states, copies, actions)
    return _Steps._make(np.concatenate(np.stack(field, axis=1)) for field in zip(*steps, strict=True))


def _play(policy: Policy, episodes: np.ndarray) -> np.ndarray:
    actions = []
    for episode in episodes:
        policy.reset()
        actions.append(policy.act_batch(episode))
    return np.concatenate(actions)


def _actions_from_compiled_sources(policy: Policy, episodes: np.ndarray) -> np.ndarray | None:
    compiler = shutil.which("cc")
    if compiler is None:
        return None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows cannot delete a loaded library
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


def _run_onnx(policy: Policy, graph: bytes, observations: np.ndarray, exact: _Steps) -> np.ndarray:
    """The graph's actions. Each step starts from the exact state.

    In a free run, `LastAction` would feed small errors back, and both could be right and yet drift apart.
    """
    interface = policy.interface
    engine = Policy(policy.data, "onnx", graph)
    if not (interface.front_end and interface.front_end.has_state):
        return engine.act_batch(observations)
    actions, states = open_session(graph).run(["actions", "next_state"], {"obs": observations, "state": exact.before})
    expected = FrontEndArithmetic(interface).remember(list(exact.after.T), list(actions.T))
    if not np.allclose(states.T, expected, rtol=1e-5, atol=1e-5):
        raise CheckError("onnxruntime and the kernel keep different states. This is a bug in hdedge; report it.")
    return actions


def _onnx_error(policy: Policy, features: np.ndarray, exact: np.ndarray, onnx: np.ndarray) -> float:
    """The largest error as a share of the action's or step's range. Two choices that all but tie are both right."""
    heads = Heads(policy.interface.actions)
    block = Twin(policy.model).base
    spans = heads.high - heads.low
    for target in policy.interface.front_end.targets if policy.interface.front_end else ():
        channel = policy.interface.names[1].index(target.channel)
        spans[channel] = np.clip(2 * target.step, spans[channel] * _FINEST_STEP, spans[channel])
    errors = np.abs(onnx - exact) / spans
    if heads.discrete and block:
        if policy.model.residual:  # it reads the choice, so after the other one it gives another correction
            other_choice = errors[:, [channel for channel, _ in heads.discrete]].any(1)
            errors[np.ix_(other_choice, policy.model.residual.contract.channels)] = 0
        sums = block.sums(block.scale(features))
        for channel, span in heads.discrete:
            logits = sums[:, span]
            choice = (onnx[:, channel] - heads.low[channel]).astype(int)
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
    exact = _play_twin(policy, episodes)
    if "c" in installed_backends():
        in_c = _play(Policy(policy.data, "c"), episodes)
    else:
        in_c = _actions_from_compiled_sources(policy, episodes)
    if in_c is None and say:
        say("There is no C extension and no C compiler here, so C was not compared. Run the self-test on the target.")
    if in_c is not None and in_c.tobytes() != exact.actions.tobytes():
        raise CheckError("The C kernel and its NumPy twin give different actions. This is a bug in hdedge; report it.")
    onnx = _run_onnx(policy, onnx_graph, np.concatenate(episodes), exact)
    error = _onnx_error(policy, exact.features, exact.actions, onnx)
    if not error <= ONNX_TOLERANCE:
        raise CheckError(
            f"onnxruntime is off by {error:.1%} of an action's range, over the limit of 1%. Try another --D."
        )
    return {"observations": len(exact.actions), "c_matches": None if in_c is None else True, "onnx_error": error}

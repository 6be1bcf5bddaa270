"""Front ends and residuals in the ONNX graph and in the bundle's C sources."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.export.publish import verify
from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.runtime import Angle, CheckError, FrontEnd, Policy, Velocity
from hdedge.runtime.backends.onnx_engine import open_session
from hdedge.runtime.format.policy_file import encode
from support.commands import hdedge
from support.models import FORMS, furuta_interface, mixed_interface, plain_interface, random_policy


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    monkeypatch.setattr(verify, "_ROWS", 150)


def visited(policy):
    return np.random.default_rng(0).normal(size=(50, len(policy.interface.observations))).astype(np.float32)


@pytest.mark.parametrize("form", list(FORMS)[1:])
def test_the_graph_and_the_c_sources_agree_with_the_twin(form, monkeypatch):
    monkeypatch.setattr(verify, "installed_backends", lambda: ["numpy"])  # so that it compiles the sources
    interface = mixed_interface()
    policy = Policy(encode(FORMS[form](replace(interface, actions=interface.actions[:2]), 8)))
    report = verify.verify_backends(policy, to_onnx(policy), visited(policy))
    assert report["c_matches"] and 0 < report["onnx_error"] < 0.002


def test_the_onnx_backend_takes_rows_as_steps():
    policy = random_policy(furuta_interface(), 16, residual=8)
    onnx, rows = Policy(policy.data, "onnx", to_onnx(policy)), visited(policy)[:6] * 5
    for each in (policy, onnx):
        each.act(rows[5])
        each.acted([3.0])
    np.testing.assert_allclose(onnx.act_batch(rows), policy.act_batch(rows), atol=0.1)
    for each in (policy, onnx):
        each.reset()
    np.testing.assert_allclose(onnx.act(rows[0]), policy.act(rows[0]), atol=0.02)


def test_a_reading_that_is_not_finite_gives_nan_and_keeps_the_state():
    policy = random_policy(furuta_interface(), 4)
    session, zeros = open_session(to_onnx(policy)), np.zeros((1, policy.interface.front_end.state_size), np.float32)
    _, state = session.run(["actions", "next_state"], {"obs": np.float32([[5, 9]]), "state": zeros})
    action, kept = session.run(["actions", "next_state"], {"obs": np.float32([[np.inf, 9]]), "state": state})
    assert state.any() and np.isnan(action).all() and (kept == state).all()


def test_a_front_end_without_a_state_adds_no_input():
    policy = random_policy(replace(plain_interface(), front_end=FrontEnd([Angle("obs1")])), 4)
    assert [each.name for each in open_session(to_onnx(policy)).get_inputs()] == ["obs"]
    assert verify.verify_backends(policy, to_onnx(policy), visited(policy))["onnx_error"] < 0.002


def test_a_graph_with_another_front_end_fails_the_check():
    policy, other = (
        random_policy(replace(plain_interface(), front_end=FrontEnd([Velocity("obs0", smoothing=share)])), 4)
        for share in (0.5, 0.51)
    )
    graph = to_onnx(other).replace(f"{other.checksum:08x}".encode(), f"{policy.checksum:08x}".encode())
    with pytest.raises(CheckError, match="different states"):
        verify.verify_backends(policy, graph, visited(policy))


def test_inspect_shows_the_front_end_and_the_residual(tmp_path):
    (tmp_path / "policy.hde").write_bytes(random_policy(furuta_interface(), 4, residual=3).data)
    shown = hdedge("inspect", tmp_path / "policy.hde").stdout
    assert all(text in shown for text in ("history 2", "channel pendulum, per_turn 2400", "residual (D=3, 8 bits)"))

"""Pruning, quantisation and the ONNX graph, on blocks with known answers."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.export.publish import verify
from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.export.student.prune import prune_by_norm, prune_greedily
from hdedge.export.student.quantise import quantise
from hdedge.runtime import CheckError, Policy
from hdedge.runtime.backends.onnx_engine import open_session
from hdedge.runtime.format.model import PolicyModel
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.heads import Heads
from hdedge.train.models.snapshots import Greedy
from support.blocks import float_block
from support.models import mixed_interface, plain_interface, random_policy


def integer_policy(block, interface, bits, rows):
    ranges = np.stack([rows.min(0), rows.max(0)], 1)
    return Policy(encode(PolicyModel(interface, quantise(block, Heads(interface.actions), bits, rows), ranges)))


def test_both_prunings_find_the_dimensions_that_matter():
    block, rows = float_block(30, 40, 2)
    kept = np.isin(np.arange(40), [3, 17, 29])[:, None]
    block = replace(block, w_re=block.w_re * kept, w_im=block.w_im * kept)
    for student in (prune_by_norm(block, 3), prune_greedily(block, 3, rows, block.outputs(rows))):
        np.testing.assert_array_equal(student.phi, block.phi[:, kept[:, 0]])
        np.testing.assert_allclose(student.outputs(rows), block.outputs(rows), atol=1e-3)


def test_a_refit_beats_pruning_by_norm():
    block, rows = float_block(4, 256, 2)
    students = prune_greedily(block, 32, rows, block.outputs(rows)), prune_by_norm(block, 32)
    greedy, by_norm = (np.std(student.outputs(rows) - block.outputs(rows)) for student in students)
    assert greedy < by_norm / 10


@pytest.mark.parametrize(("bits", "tolerance"), [(8, 4e-3), (16, 5e-4), (32, 5e-4)])
@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("dimensions", [4, 64, 512])
def test_the_integer_policy_follows_the_float_one(bits, tolerance, squash, dimensions):
    (block, rows), interface = float_block(11, dimensions, 3, squash), plain_interface(11, 3)
    errors = integer_policy(block, interface, bits, rows).act_batch(rows) - Greedy(block, interface).act_on_features(
        rows
    )
    assert np.sqrt(np.mean(errors**2)) < tolerance


@pytest.mark.parametrize("bits", [8, 16, 32])
@pytest.mark.parametrize("squash", [False, True])
def test_mixed_heads_agree_on_every_backend(bits, squash):
    block, rows = float_block(19, 48, 15, squash)
    interface = replace(
        mixed_interface(), actions=tuple(replace(a, low=min(a.low, 0)) for a in mixed_interface().actions)
    )
    policy = integer_policy(block, interface, bits, rows)
    assert (policy.act_batch(rows) == Greedy(block, interface).act_on_features(rows))[:, [1, 3]].mean() > 0.98
    assert verify.verify_backends(policy, to_onnx(policy), rows)["onnx_error"] < 2e-3


def test_a_channel_that_never_moved_does_not_steer():
    block, rows = float_block(4, 16, 2)
    rows[:, 2] = 0
    policy = integer_policy(block, plain_interface(), 8, rows)
    np.testing.assert_array_equal(policy.act([1, 1, 0, 1]), policy.act([1, 1, 500, 1]))


def test_huge_weights_never_give_a_readout_that_wraps():
    block, rows = float_block(4, 512, 2)
    block = replace(block, w_re=block.w_re * 0 + 30, bias=block.bias - 9000)
    expected = Greedy(block, plain_interface()).act_on_features(rows)
    assert (integer_policy(block, plain_interface(), 16, rows).act_batch(rows) * expected > 0).mean() > 0.99


def test_the_onnx_graph_passes_nan_on_instead_of_clamping_it():
    rows = np.array([[0, 0, 0, 0], [0, np.inf, 0, 0], [np.nan, 0, 0, 0]], "f")
    actions = open_session(to_onnx(random_policy())).run(["actions"], {"obs": rows})[0]
    assert np.isnan(actions).tolist() == [[False, False], [True, True], [True, True]]


def test_a_wrong_graph_is_caught():
    policy, rows = random_policy(), float_block(4, 1, 1)[1]
    bent = Policy(policy.data)
    bent.model.base.readout[0, :8] = 0
    with pytest.raises(CheckError, match="onnxruntime is off"):
        verify.verify_backends(policy, to_onnx(bent), rows)


def test_without_the_extension_the_c_sources_are_compiled_and_compared(monkeypatch):
    monkeypatch.setattr(verify, "installed_backends", lambda: ["numpy"])
    policy = random_policy()
    assert verify.verify_backends(policy, to_onnx(policy), float_block(4, 1, 1)[1])["c_matches"] is True

"""Fitting a student, in floats and on the integers' grid."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hdedge.export.student.imitate import WaveFit, imitate
from hdedge.export.student.quantise import quantise
from hdedge.export.student.rounding import imitate_on_grid, integer_outputs
from hdedge.runtime.interface.heads import Heads
from support.blocks import float_block
from support.models import mixed_interface, plain_interface


@pytest.mark.parametrize("squash", [False, True])
def test_the_gradients_are_autograds(squash):
    (block, rows), heads = float_block(19, 8, 15, squash), Heads(mixed_interface().actions)
    block = replace(block, w_re=3 * block.w_re)
    targets = np.random.default_rng(1).normal(size=(len(rows), 15)).astype("f")
    fit = WaveFit(block, heads, rows, targets)
    phi, readout = (torch.tensor(weights, requires_grad=True) for weights in (fit.phi, fit.readout))
    phases, wanted = torch.tensor(rows) @ phi, torch.tensor(targets)
    outputs = torch.cat([phases.cos(), phases.sin()], 1) @ readout[:-1] + readout[-1]
    ours, theirs = outputs[:, heads.continuous_outputs], wanted[:, heads.continuous_outputs]
    past_the_same_bound = (ours * theirs.sign() > 1) & (theirs.abs() > 1)
    errors = ours.tanh() - theirs.tanh() if squash else (ours - theirs.clamp(-1, 1)) * ~past_the_same_bound
    loss = errors.square().sum()
    for _, span in heads.discrete:
        logs = [(3 * logits[:, span]).log_softmax(1) for logits in (outputs, wanted)]
        loss = loss + torch.nn.functional.kl_div(*logs, reduction="sum", log_target=True)
    loss.backward()

    mean_loss, gradients = fit.loss_and_gradients(slice(None))
    assert mean_loss == pytest.approx(loss.item() / len(rows), rel=1e-4)
    for gradient, weights in zip(gradients, (phi, readout), strict=True):
        np.testing.assert_allclose(gradient, weights.grad, atol=1e-4 * weights.grad.abs().max().item())


def test_a_student_finds_its_teachers_waves():
    (teacher, rows), heads = float_block(6, 3, 2), Heads(plain_interface(6).actions)
    start = float_block(6, 6, 2)[0]
    student = imitate(start, heads, rows, teacher.outputs(rows), 800, np.random.default_rng(0))
    before, after = (
        np.std((each.outputs(rows).clip(-1, 1)) - teacher.outputs(rows).clip(-1, 1)) for each in (start, student)
    )
    assert after < before / 50


def test_training_for_rounding_beats_plain_rounding():
    """One fast wave with no part in the action takes up the range of Φ, and leaves the others few levels."""
    (block, rows), heads = float_block(6, 24, 2), Heads(plain_interface(6).actions)
    block.phi[:, 0], block.w_re[0], block.w_im[0] = 20, 0, 0
    targets = block.outputs(rows)
    trained = imitate_on_grid(block, heads, 8, rows, targets, 2500, np.random.default_rng(0))
    plain, aware = (integer_outputs(quantise(each, heads, 8, rows), rows) for each in (block, trained))
    levels = 127 * trained.phi / np.abs(trained.phi).max(1, keepdims=True)
    np.testing.assert_allclose(levels.T, quantise(trained, heads, 8, rows).phi, atol=1e-3)
    plain_error, aware_error = (np.std(outputs.clip(-1, 1) - targets.clip(-1, 1)) for outputs in (plain, aware))
    assert aware_error < 0.7 * plain_error

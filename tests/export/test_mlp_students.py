"""MLP students: their fit, their integers, and the choice between forms."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hdedge.export import export
from hdedge.export.student.imitate import LayerFit, imitate
from hdedge.export.student.mlp import quantise_mlp, random_mlp
from hdedge.export.student.rounding import integer_outputs
from hdedge.runtime import InputError, load_policy
from hdedge.runtime.interface.heads import Heads
from support.blocks import float_block
from support.envs import Reach
from support.models import plain_interface

pytestmark = [pytest.mark.usefixtures("short_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"env": f"{__file__}:Corner", "workers": 1}
HEADS = Heads(plain_interface(9, 3).actions)


def corner(observation):
    return (np.abs(observation) - 0.5).astype("f")


class Corner(Reach):
    def error(self, action):
        return abs(action[0] - corner(self.observe())[0])


def fitted(layers, squash=False, still=None):
    teacher, rows = float_block(9, 8, 3, squash)
    if still is not None:
        rows[:, still] = 0
    rng = np.random.default_rng(0)
    student = random_mlp(teacher.scaler, 3, squash, 12, layers, rng)
    return imitate(student, HEADS, rows, teacher.outputs(rows), 300, rng), rows, teacher.outputs(rows)


def test_the_gradients_are_autograds():
    student, rows, targets = fitted(3, squash=True)
    fit = LayerFit(student, HEADS, rows, targets)
    matrices = [torch.tensor(matrix, requires_grad=True) for matrix in fit.matrices]
    x = torch.tensor(rows)
    for matrix in matrices:
        outputs = x @ matrix[:-1] + matrix[-1]
        x = outputs.relu()
    (outputs.tanh() - torch.tensor(targets).tanh()).square().sum().backward()
    for gradient, matrix in zip(fit.loss_and_gradients(slice(None))[1], matrices, strict=True):
        np.testing.assert_allclose(gradient, matrix.grad, atol=1e-3 * matrix.grad.abs().max().item())


@pytest.mark.parametrize(("bits", "tolerance"), [(8, 0.01), (16, 0.003)])
@pytest.mark.parametrize("layers", [1, 2, 4])
def test_the_integers_follow_the_floats(layers, bits, tolerance):
    student, rows, _ = fitted(layers)
    errors = integer_outputs(quantise_mlp(student, HEADS, bits, rows), rows) - student.outputs(rows)
    assert student.outputs(rows).std() > 0.1 and np.sqrt(np.square(errors).mean()) < tolerance


def test_an_input_that_never_moved_does_not_steer():
    student, rows, _ = fitted(2, still=4)
    assert not quantise_mlp(student, HEADS, 8, rows).phi[:, 4].any()


def test_an_mlp_bundle_runs_alike_on_every_backend(tmp_path):
    result = export(corner, form="mlp", D=8, out=tmp_path, **QUICK)
    assert result.gate.passed and (result.form, result.D) == ("mlp", 8)
    rows = np.linspace(-1, 1, 50, dtype="f")[:, None]
    c, twin, onnx = (load_policy(tmp_path, backend).act_batch(rows) for backend in ("c", "numpy", "onnx"))
    assert c.tobytes() == twin.tobytes()
    np.testing.assert_allclose(onnx, c, atol=0.005)
    np.testing.assert_allclose(c, corner(rows), atol=0.05)


def test_max_bytes_tries_an_mlp_only_if_hd_leaves_something_to_gain(tmp_path):
    def tried(**options):
        result = export(corner, max_bytes=900, out=tmp_path, force=True, **QUICK, **options)
        assert result.bytes <= 900
        return {size["form"] for size in json.loads(Path(tmp_path, "report.json").read_text())["sizes"]}

    assert tried(keep=0.5) == {"hd"}
    assert tried(keep=1.0) == {"hd", "mlp"}
    assert tried(keep=1.0, form="hd") == {"hd"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "linear"}, "form"),
        ({"form": "mlp", "bits": 32}, "--bits 32 is for HD"),
    ],
)
def test_options_of_the_other_form_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export(corner, out=tmp_path, **QUICK, **options)

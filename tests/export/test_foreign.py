"""ONNX actors, reference files and functions as teachers."""

import json

import numpy as np
import pytest

from hdedge.export import GateError, export
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.runtime import InputError, load_policy
from support.commands import hdedge
from support.envs import spec
from support.foreign import write_onnx, write_reference

QUICK = {"D": 4, "workers": 1, "rounds": 0}
ROWS = np.linspace(-0.9, 0.9, 7, dtype="f")[:, None]


def teacher(source, env="Reach"):
    return foreign_teacher(source, spec(env), None, None)


@pytest.mark.parametrize("shape", [("batch", 1), (1, 1), (1,), (None, None)])
def test_an_onnx_actor_with_any_batch_acts_within_the_bounds(tmp_path, shape):
    actor = teacher(write_onnx(tmp_path / "actor.onnx", shape, [[2.0]])).controller
    np.testing.assert_allclose(actor.act_batch(ROWS), (2 * ROWS).clip(-1, 1))


def test_an_onnx_actor_may_give_logits_or_the_choice(tmp_path):
    for arguments in ({"gain": [[-1, 0, 1]]}, {"operator": "Sign"}):
        actor = teacher(write_onnx(tmp_path / "actor.onnx", **arguments), "Sign").controller
        assert actor.act_batch(ROWS[[0, -1]]).tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (8, 1)}, "batch of 1"),
        ({"shape": (1, 2), "gain": [[1], [1]]}, "gives 1 observations"),
        ({"gain": [[1, 1]]}, "gives 2 numbers"),
        ({"gain": [[np.nan]]}, "not finite"),
        ({"operator": "Mine", "domain": "my.ops"}, "operator 'Mine'"),
        ({"operator": "RandomNormalLike"}, "deterministic"),
    ],
)
def test_onnx_refusals(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        teacher(write_onnx(tmp_path / "actor.onnx", **arguments))


@pytest.mark.parametrize("name", ["a.onnx", "a.zip", "a.npz", "a.pt"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 not really"])
def test_other_content_is_bad_input(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError):
        export(tmp_path / name, env=spec("Reach"))


def test_the_command_shows_the_teacher_first_and_leaves_a_bundle_that_eval_finds(tmp_path):
    write_onnx(tmp_path / "actor.onnx", (1, 1))
    assert "--env" in hdedge("export", "actor.onnx", cwd=tmp_path, status=2).stderr
    done = hdedge("export", "actor.onnx", "--env", spec("Reach"), "--D", "auto", "--rounds", "0", cwd=tmp_path)
    assert done.stderr.startswith("Teacher: 0.0 ± 0.0") and "normaliser" in done.stderr
    assert json.loads(hdedge("eval", "--json", cwd=tmp_path).stdout)["return_mean"] > -0.3


def test_a_reference_file_exports(tmp_path):
    function = write_reference(tmp_path / "weights.npz")
    result = export(tmp_path / "weights.npz", env=spec("Reach"), out=tmp_path / "bundle", **QUICK)
    np.testing.assert_allclose(load_policy(result.bundle).act_batch(ROWS), function(ROWS), atol=0.02)


def test_a_function_gets_and_gives_what_the_environment_does(tmp_path):
    def awkward(observation):
        target = 2 * (observation["signal"][0] - 1e5)
        return np.array([0.4 + 0.3 * target, -100 - 200 * target])

    def switches(observation):
        target = observation[0]
        return [5 + (target > 0), round(1.4 * target)], [target > 0.3, target < 0.3], observation

    for function, env in ((awkward, "Awkward"), (switches, "Switches")):
        assert export(function, env=spec(env), out=tmp_path / env, D=8, rounds=1).gate.kept > 0.95
    with pytest.raises(InputError, match="must return an action"):
        export(lambda observation: [0, 0], env=spec("Reach"))


def test_a_teacher_that_plays_badly_gets_a_hint(tmp_path):
    with pytest.raises(GateError, match=r"no better than doing nothing.*normaliser"):
        export(lambda observation: 50 * observation + 30, env=spec("Reach"), out=tmp_path / "bundle", **QUICK)

"""ONNX actors as their exporters save them: with weights beside them, more outputs and more inputs."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

from hdedge.export.teachers import onnx_file
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.runtime import InputError
from support.envs import spec
from support.foreign import write_onnx

ROWS = np.linspace(-0.4, 0.4, 5, dtype="f")[:, None]


def actions(path, output=None, env=None, rows=ROWS):
    return foreign_teacher(path, env or spec("Reach"), None, None, onnx_output=output).controller.act_batch(rows)


def with_side_file(folder, **place):
    """An actor that doubles its observation, with its weights in actor.onnx.data. `place` edits where it looks."""
    folder.mkdir(exist_ok=True)
    path = write_onnx(folder / "actor.onnx", gain=[[2.0]])
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="actor.onnx.data", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(place.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())
    return path


def test_what_torch_exports_by_default_is_read(tmp_path):
    pytest.importorskip("onnxscript")
    actor = torch.nn.Sequential(torch.nn.Linear(1, 400), torch.nn.ELU(), torch.nn.Linear(400, 1)).eval()
    torch.onnx.export(actor, (torch.zeros(1, 1),), tmp_path / "actor.onnx")
    assert (tmp_path / "actor.onnx.data").stat().st_size
    expected = actor(torch.tensor(ROWS)).detach().clip(-1, 1)
    np.testing.assert_allclose(actions(tmp_path / "actor.onnx"), expected, atol=1e-5)


def test_weights_are_read_from_beside_the_model_or_its_link(tmp_path):
    path = with_side_file(tmp_path / "cache")
    for name in ("actor.onnx", "actor.onnx.data"):
        (tmp_path / "view").mkdir(exist_ok=True)
        (tmp_path / "view" / name).symlink_to(path.with_name(name))
    for source in (path, tmp_path / "view/actor.onnx"):
        np.testing.assert_allclose(actions(source), 2 * ROWS)


def test_weights_outside_the_folder_are_not_read(tmp_path):
    other = with_side_file(tmp_path / "other").with_name("actor.onnx.data")
    (tmp_path / "link").mkdir()
    (tmp_path / "link/weights").symlink_to(other)
    for name, location in (("up", "../other/actor.onnx.data"), ("absolute", other), ("link", "weights")):
        with pytest.raises(InputError, match="outside its own folder"):
            actions(with_side_file(tmp_path / name, location=location))


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"location": "renamed.data"}, "'renamed.data'. Copy that file beside it"),
        ({"length": 2**40}, "cut short"),
        ({"length": -1}, "cut short"),
        ({"offset": 2}, "cut short"),
        ({"offset": "x"}, "damaged"),
    ],
)
def test_missing_weights_are_named(tmp_path, place, message):
    with pytest.raises(InputError, match=message):
        actions(with_side_file(tmp_path, **place))


def test_the_weights_count_toward_the_size_limit(tmp_path, monkeypatch):
    path = with_side_file(tmp_path)
    monkeypatch.setattr(onnx_file, "MAX_FOREIGN_BYTES", path.stat().st_size + 3)
    with pytest.raises(InputError, match="too large"):
        actions(path)


def write_graph(path, inputs, **outputs):
    """Each output is an operator and its inputs."""

    def values(names):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", None]) for name in names]

    nodes = [helper.make_node(operator, reads, [name]) for name, (operator, *reads) in outputs.items()]
    graph = helper.make_graph(nodes, "actor", values(inputs), values(outputs))
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def test_only_what_the_chosen_output_needs_counts(tmp_path):
    path = write_graph(
        tmp_path / "actor.onnx",
        ["truth", "obs", "unused"],
        sample=("RandomNormalLike", "obs"),
        value=("Add", "obs", "truth"),
        mean=("Neg", "obs"),
    )
    np.testing.assert_allclose(actions(path, "mean"), -ROWS)
    for output, message in (
        (None, r"random numbers.*--onnx-output"),
        ("value", r"(?s)inputs \['truth', 'obs'\].*recurrent.*--onnx-output"),
        ("maen", "Did you mean 'mean'"),
    ):
        with pytest.raises(InputError, match=message):
            actions(path, output)


def test_the_default_output_is_actions_or_else_the_first(tmp_path):
    named = write_graph(tmp_path / "named.onnx", ["obs"], value=("Abs", "obs"), actions=("Neg", "obs"))
    first = write_graph(tmp_path / "first.onnx", ["obs", "unused"], mean=("Neg", "obs"), value=("Abs", "obs"))
    for path in (named, first):
        np.testing.assert_allclose(actions(path), -ROWS)


def goal_env():
    import gymnasium as gym

    from support.envs import Reach

    env = Reach()
    space = gym.spaces.Dict({"goal": env.observation_space, "place": env.observation_space})
    return gym.wrappers.TransformObservation(env, lambda row: {"goal": row, "place": row}, space)


def test_inputs_may_be_the_entries_of_a_dict(tmp_path):
    path = write_graph(tmp_path / "actor.onnx", ["place", "goal"], actions=("Sub", "goal", "place"))
    assert actions(path, env=f"{__file__}:goal_env", rows=np.float32([[0.75, 0.25]])).tolist() == [[0.5]]

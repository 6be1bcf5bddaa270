"""A sound file of another kind is refused for what it is, with lines that make ONNX of it."""

import pickle
import shutil
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.runtime import InputError
from support.envs import spec
from support.foreign import write_onnx


def network(gain=2.0):
    actor = torch.nn.Linear(1, 1)
    actor.load_state_dict({"weight": torch.tensor([[gain]]), "bias": torch.zeros(1)})
    return actor


def write_zip(*members):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for member in members:
                archive.writestr(member, "{}")

    return write


def write_bytes(content):
    return lambda path: path.write_bytes(content)


def write_saved_model(path):
    path.mkdir()
    (path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x00")


def write_old_torch(path):
    torch.save(network().state_dict(), path, _use_new_zipfile_serialization=False)


FILES = {
    "actor.pt": (lambda path: torch.save(network().state_dict(), path), "state dict"),
    "state.zip": (lambda path: torch.save(network().state_dict(), path), "state dict"),
    "old.pth": (write_old_torch, "state dict"),
    "script.pt": (lambda path: torch.jit.script(network()).save(path), "TorchScript"),
    "actor.safetensors": (lambda path: safetensors.torch.save_file(network().state_dict(), path), "another program"),
    "linear.npz": (lambda path: np.savez(path, np.ones((1, 1))), "npz of other arrays"),
    "linear.npy": (lambda path: np.save(path, np.ones((1, 1))), "NumPy array"),
    "gains.csv": (write_bytes(b"gain,bias\n2,0\n"), "CSV"),
    "gains.txt": (write_bytes(b"2 0\n"), "text file"),
    "actor.pkl": (write_bytes(pickle.dumps([2, 0])), "a pickle"),
    "actor.keras": (write_zip("config.json", "model.weights.h5"), "Keras"),
    "actor.h5": (write_bytes(b"\x89HDF\r\n\x1a\n\0"), "HDF5"),
    "actor.tflite": (write_bytes(b"\x1c\0\0\0TFL3\0"), "TensorFlow Lite"),
    "saved": (write_saved_model, "TensorFlow model"),
    "ppo2.zip": (write_zip("data", "parameters", "parameter_list"), "older Stable-Baselines"),
    "download.zip": (write_zip("README.md", "model.zip"), "archive of other files"),
    "pointer.onnx": (write_bytes(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    "page.zip": (write_bytes(b"\n<!DOCTYPE html>\n"), "web page"),
    "robot.xml": (write_bytes(b"<mujoco/>"), "hdedge new"),
    "engine.plan": (write_bytes(b"\x01\x02\x03\x04"), "does not know"),
}
COMMANDS = [["train", "--init"], ["inspect"], ["export"], ["eval"], ["run"], ["bench"], ["adapt"], ["doctor"]]


def refusal(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 2, result.output
    return result.output


@pytest.mark.parametrize("name", FILES)
def test_every_command_says_what_the_file_is(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write, words = FILES[name]
    write(Path(name))
    for command in COMMANDS:
        said = refusal(*command, name)
        assert words in said and "damaged" not in said, command


@pytest.mark.parametrize("name", ["actor.pt", "old.pth", "script.pt", "actor.safetensors", "gains.csv"])
def test_the_lines_that_it_gives_make_an_actor(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = Path(f"it's {{my}} {name}")
    FILES[name][0](path)
    with pytest.raises(InputError) as error:
        foreign_teacher(path, spec("Reach"), None, None)
    code = textwrap.dedent("\n".join(line for line in str(error.value).splitlines() if line.startswith("    ")))
    blanks = {"OBSERVATIONS": 1, "ACTIONS": 1, "WEIGHTS": [[2.0]], "BIASES": [0.0], "untrained": network(0.0)}
    exec(code.replace("= ...", "= untrained"), blanks)
    teacher = foreign_teacher(Path("actor.onnx"), spec("Reach"), None, None)
    assert teacher.controller.act_batch(np.float32([[0.25]])).tolist() == [[0.5]]


def test_a_file_that_export_reads_is_sent_there_whatever_its_name(tmp_path):
    shutil.move(write_onnx(tmp_path / "actor.onnx"), tmp_path / "actor.hde")
    assert "is an ONNX model. Make a bundle of it: hdedge export" in refusal("inspect", tmp_path / "actor.hde")


@pytest.mark.parametrize("name", ["actor.onnx", "linear.npz"])
def test_a_file_that_is_cut_short_is_still_called_damaged(tmp_path, name):
    path = tmp_path / name
    (write_onnx if name == "actor.onnx" else FILES[name][0])(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        foreign_teacher(path, spec("Reach"), None, None)

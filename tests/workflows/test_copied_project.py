"""A project folder is copied, and the copy's task is edited."""

import os
import shutil
from pathlib import Path

import pytest

from hdedge.export import export
from hdedge.runtime import InputError, load_policy
from hdedge.sim import evaluate
from hdedge.train import train
from support.commands import hdedge

TASK = """
from support.envs import Reach

class Paid(Reach):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + {pay}, *rest

def make(length):
    return Paid(length)
"""
QUICKLY = {"D": 4, "rounds": 1, "workers": 1, "force": True}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "task.py").write_text(TASK.format(pay=0))
    train(f"{folder}/task.py:make", env_args={"length": 4}, steps=512, D=8, workers=1, out=folder / "runs/first")
    export(folder / "runs/first", out=folder / "bundle", **QUICKLY)
    return folder


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "elsewhere/copy")


def test_the_copy_uses_its_own_task_once_it_is_named(project, copy):
    (copy / "task.py").write_text(TASK.format(pay=100) + "open(__file__ + '.ran', 'w').close()\n")
    with pytest.raises(InputError, match=f"--env '{copy}/task.py:make'"):
        evaluate(copy / "bundle", episodes=2)
    assert not (copy / "task.py.ran").exists()

    original = evaluate(project / "bundle", episodes=2).return_mean
    assert evaluate(copy / "bundle", f"{copy}/task.py:make", episodes=2).return_mean == pytest.approx(original + 400)
    assert evaluate(copy / "bundle", episodes=2).return_mean == pytest.approx(original + 400)
    assert train(resume=copy / "runs/first", steps=1024).return_mean > 300
    assert train(config=copy / "runs/first/config.json", out=copy / "runs/second").return_mean > 300


def test_a_policy_holds_no_absolute_path_and_is_the_same_from_a_copy(project, copy):
    export(copy / "runs/first", env=f"{copy}/task.py:make", out=copy / "again", **QUICKLY)
    policy = load_policy(copy / "again")
    assert policy.data == load_policy(project / "bundle").data
    assert policy.model.meta["env"]["name"] == "../task.py:make"
    assert project.name.encode() not in policy.data


def test_a_bundle_that_is_moved_by_itself_finds_its_task_and_names_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    moved = shutil.copytree(project / "bundle", tmp_path / "bundle")
    done = hdedge("eval", moved, "--episodes", "2")
    assert "task.py:make" in done.stdout + done.stderr

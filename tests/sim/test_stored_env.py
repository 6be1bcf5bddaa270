"""A task is found from the file that names it, wherever its project has gone."""

import json
import shutil

import pytest

from hdedge.common.stored_env import absolute_env, moved_env, relative_env
from hdedge.runtime import InputError
from hdedge.sim.envs.spec import EnvSpec, resolve_env


def env_in(project):
    args = {
        "feature_function": f"{project}/lib/features.py:make",
        "xml_file": f"{project}/robot.xml",
        "port": "/dev/null",
        "topic": "/cmd_vel",
        "mass": 2,
    }
    return {"name": f"{project}/task.py:make", "args": args}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    (folder / "lib").mkdir(parents=True)
    (folder / "runs/first").mkdir(parents=True)
    for name in ("task.py", "lib/features.py", "robot.xml"):
        (folder / name).write_text(f"# {tmp_path.name}")
    return folder


def test_a_copy_stores_the_same_and_finds_its_own_task(project, tmp_path):
    stored = relative_env(env_in(project), project / "runs/first")
    copy = shutil.copytree(project, tmp_path / "deeper/copy")
    assert str(tmp_path) not in json.dumps(stored)
    assert relative_env(env_in(copy), copy / "runs/first") == stored
    assert absolute_env(stored, copy / "runs/first") == env_in(copy)
    assert absolute_env(stored, project / "runs/first") == env_in(project)
    assert moved_env(env_in(project), str(project / "runs/first"), copy / "runs/first") == env_in(copy)


def test_a_file_that_is_moved_by_itself_finds_its_task_even_once_that_is_edited(project, tmp_path):
    stored = relative_env(env_in(project), project / "runs/first")
    other = shutil.copytree(project, tmp_path / "other")
    (other / "task.py").write_text("# another robot")
    relative_env(env_in(other), other / "runs/first")
    (project / "task.py").write_text("# edited")
    assert absolute_env(stored, tmp_path) == absolute_env(stored, None) == env_in(project)
    assert moved_env(env_in(project), str(project / "runs/first"), tmp_path) == env_in(project)


def test_a_copys_task_is_not_run_until_the_user_names_it(project, tmp_path):
    spec = EnvSpec.named_by_user(f"{project}/task.py:make", {"mass": 2})
    stored = relative_env(spec.to_json(), project / "runs/first")
    copy = shutil.copytree(project, tmp_path / "copy")
    found = absolute_env(stored, copy / "runs/first")
    with pytest.raises(InputError, match=f"--env '{copy}/task.py:make'"):
        resolve_env(found)
    assert resolve_env(found, found["name"]) == resolve_env(found) == EnvSpec(f"{copy}/task.py:make", {"mass": 2})


def test_a_task_that_is_gone_is_asked_for_and_keeps_its_arguments(project, tmp_path):
    stored = relative_env({"name": f"{project}/task.py:make", "args": {"mass": 2}}, project / "runs/first")
    moved = project.rename(tmp_path / "moved")
    found = absolute_env(stored, tmp_path)
    with pytest.raises(InputError, match="Name it where it is now: --env"):
        resolve_env(found)
    assert resolve_env(found, f"{moved}/task.py:make").args == {"mass": 2}
    assert resolve_env(found, f"{moved}/task.py:other").args == {}


@pytest.mark.parametrize("env", [None, {"name": "Hopper-v5", "args": {"mass": 2}}, {"name": "robots:Arm-v0"}])
def test_what_has_no_path_is_stored_as_it_is(env, tmp_path):
    assert relative_env(env, tmp_path) == absolute_env(env, tmp_path) == env


def test_a_released_files_absolute_paths_stand(project, tmp_path):
    assert absolute_env(env_in(project), tmp_path) == env_in(project)


@pytest.mark.parametrize(
    "stored",
    [
        {"name": 3, "relative": {}},
        {"name": "a\0b.py:make", "relative": {"args": 1, "digest": []}},
        {"name": "task.py:make", "args": [], "relative": {"args": ["a"]}},
        {"name": "task.py:make", "args": {"a": 1}, "relative": {"args": ["a", {}, "b"]}},
    ],
)
def test_a_malformed_record_gets_a_message(stored, tmp_path):
    with pytest.raises(InputError):
        resolve_env(absolute_env(stored, tmp_path))

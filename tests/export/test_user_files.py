"""A new export over, or beside, a bundle that the user has worked in."""

import json
import os
import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.export import export
from hdedge.export.publish.safeguards import dropped_safeguards
from hdedge.runtime import CheckError, Policy, SetPoint, Stuck, load_policy
from hdedge.runtime.format.policy_file import encode
from support.boards import require_board, robot_interface
from support.envs import spec
from support.models import random_model

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("few_states")]
SKETCH = "firmware/uno/HdEdge/examples/PolicyOnBoard/PolicyOnBoard.ino"
ROBOT_FILE = "firmware/uno/HdEdge/src/robot.cpp"


def export_to(out, **more):
    return export(lambda observation: observation, out=out, **{"env": spec("Reach"), "D": 4, "rounds": 0} | more)


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr("hdedge.firmware_bridge.project.missing_compiler", lambda board: "None is wanted here.")


def add_line(path):
    path.write_text(text := path.read_text() + "\n/* mine */\n")
    return text


def edited_files(bundle):
    return sorted(path.relative_to(bundle).as_posix() for path in bundle.rglob("*.edited*"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("repository", [".", "firmware/uno"])
def test_a_git_repository_empty_folders_and_links_stay(repository, tmp_path, no_compiler):
    export_to(tmp_path, board="uno")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / repository, check=True)
    for folder in ("logs/empty", "firmware/uno/lib"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "latest").symlink_to("logs")
    (tmp_path / "dangling").symlink_to("nowhere")
    before = set(tmp_path.rglob("*"))

    for size in (5, 6):
        export_to(tmp_path, D=size)
        assert set(tmp_path.rglob("*")) == before and os.readlink(tmp_path / "latest") == "logs"
    git = subprocess.run(["git", "rev-parse", "--git-dir"], cwd=tmp_path / repository, capture_output=True, text=True)
    assert git.stdout == ".git\n"
    assert not any(".git" in name for name in json.loads((tmp_path / "report.json").read_text())["files"])


def test_an_edited_file_is_kept_beside_the_new_one_each_time(tmp_path, no_compiler):
    export_to(tmp_path, board="uno", name="mine")
    names = ["c/mine.c", SKETCH, "firmware/uno/Makefile"]
    blank_sketch = (tmp_path / SKETCH).read_text()
    texts = [add_line(tmp_path / name) for name in names]
    robot_text = add_line(tmp_path / ROBOT_FILE)

    result = export_to(tmp_path, D=5, name="mine")
    assert edited_files(tmp_path) == [f"{name}.edited" for name in names]
    assert [(tmp_path / f"{name}.edited").read_text() for name in names] == texts
    assert ((tmp_path / SKETCH).read_text(), (tmp_path / ROBOT_FILE).read_text()) == (blank_sketch, robot_text)
    assert all(any(name in warning for warning in result.warnings) for name in names)

    (tmp_path / SKETCH).write_text("again")
    export_to(tmp_path, D=6, name="mine")
    assert [(tmp_path / f"{SKETCH}{end}").read_text() for end in (".edited", ".edited-2")] == [texts[1], "again"]
    assert len(edited_files(tmp_path)) == 4


def test_edits_are_found_in_a_bundle_without_digests(tmp_path, no_compiler):
    export_to(tmp_path, board="uno")
    text = add_line(tmp_path / SKETCH)
    report = json.loads((tmp_path / "report.json").read_text())
    del report["digests"]
    (tmp_path / "report.json").write_text(json.dumps(report))
    export_to(tmp_path, D=5)
    assert edited_files(tmp_path) == [f"{SKETCH}.edited"] and (tmp_path / f"{SKETCH}.edited").read_text() == text


def test_a_policy_does_not_depend_on_where_its_project_lies(tmp_path):
    policies = []
    for project in (tmp_path / "here", tmp_path / "far/away"):
        project.mkdir(parents=True)
        shutil.copy(spec("Reach").rpartition(":")[0], project / "task.py")
        export_to(project / "bundle", env=f"{project}/task.py:Reach")
        policies.append(load_policy(project / "bundle").data)
    assert policies[0] == policies[1] and os.fsencode(tmp_path) not in policies[0]


def test_a_users_file_with_a_name_that_export_now_needs_is_kept(tmp_path):
    export_to(tmp_path, name="old")
    (tmp_path / "c/new.c").write_text("mine")
    export_to(tmp_path, name="new")
    assert (tmp_path / "c/new.c.edited").read_text() == "mine" and not (tmp_path / "c/old.c").exists()


def test_a_robot_file_that_does_not_build_is_kept_and_fails_the_export(tmp_path, monkeypatch):
    require_board("native")
    export_to(tmp_path, board="native")
    (tmp_path / "firmware/native/robot.c").write_text("not C")
    with pytest.raises(CheckError, match="does not build") as caught:
        export_to(tmp_path, D=5)
    assert (tmp_path / "firmware/native/robot.c").read_text() == "not C" and load_policy(tmp_path).model.dimensions == 5

    def fail_so(source, **options):
        raise pickle.loads(pickle.dumps(caught.value))

    monkeypatch.setattr("hdedge.export.export", fail_so)
    done = CliRunner().invoke(main, ["export", "x", "--json"])
    assert done.exit_code == 1 and json.loads(done.stdout)["firmware"]["native"]["built"] is False


def test_a_new_bundle_names_the_robot_file_that_it_lacks(tmp_path, no_compiler):
    def mentions_the_first(name):
        return any(str(tmp_path / "first") in text for text in export_to(tmp_path / name, board="uno").warnings)

    export_to(tmp_path / "first", board="uno")
    assert not mentions_the_first("second")
    add_line(tmp_path / "first" / ROBOT_FILE)
    assert mentions_the_first("third")


def test_what_the_replaced_policy_held_back_is_named(tmp_path):
    interface = robot_interface()
    plain = random_model(interface, dimensions=4)
    trip = Stuck(interface.observations[0].name, interface.actions[0].name)
    adapted = random_model(interface, dimensions=4, residual=4)
    assert np.any(adapted.residual.contract.high < 1)
    gentle = {
        "--limit 0.1": replace(plain, meta={"limit": 0.1}),
        "Stuck": replace(plain, interface=replace(interface, trips=(trip,))),
        f"kept {interface.actions[0].name!r} from": adapted,
    }
    for words, model in gentle.items():
        (tmp_path / "policy.hde").write_bytes(encode(model))
        assert words in dropped_safeguards(Policy(encode(plain)), tmp_path, [])[0]
        assert dropped_safeguards(Policy(encode(model)), tmp_path, []) == []


@pytest.mark.parametrize(
    ("changes", "step", "words"),
    [
        ({"high": 2}, 0.1, "kept the set-point 'speed' from -1 to 1"),
        ({"rate": None}, 0.1, "by at most 3 a second"),
        ({"stale": "hold"}, 0.1, "to rest when it was stale"),
        ({}, 0.2, "in steps of at most 0.1"),
    ],
)
def test_looser_set_points_and_steps_are_named(tmp_path, changes, step, words):
    def policy(set_point, step):
        interface = robot_interface().with_set_points([set_point]).with_action_steps({"action0": step})
        return Policy(encode(random_model(interface, dimensions=4)))

    speed = SetPoint("speed", -1, 1, rate=3)
    gentle = policy(speed, 0.1)
    loose = policy(replace(speed, **changes), step)
    (tmp_path / "policy.hde").write_bytes(gentle.data)
    (warning,) = dropped_safeguards(loose, tmp_path, [])
    (tmp_path / "policy.hde").write_bytes(loose.data)
    assert words in warning and dropped_safeguards(gentle, tmp_path, []) == []

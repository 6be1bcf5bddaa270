"""`identify` and `replay`, on logs whose true values are known, and the whole chain from `record` to `export`."""

import difflib
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest

from hdedge.runtime import InputError
from hdedge.sim import evaluate
from hdedge.workflows import identify, replay
from support import known_arm
from support.boards import simulated_robot
from support.commands import hdedge, hdedge_json

ROOT = Path(__file__).parents[2]
TRUTH = known_arm.GUESS | {
    "lower.mass": 0.45,
    "lower.com.z": -0.14,
    "shoulder.damping": 0.05,
    "elbow.frictionloss": 0.012,
    "action_delay": 0.02,
    "shoulder.pos.offset": 0.04,
    "elbow.pos.offset": 0.0,
}


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    (folder / "arm.xml").write_text(known_arm.mjcf(known_arm.GUESS))
    known_arm.write_log(folder / "log.csv", TRUTH, 10, np.random.default_rng(0))
    return folder


@pytest.fixture(scope="module")
def fit(arm):
    return hdedge_json("identify", "log.csv", "--model", "arm.xml", "--hold", "*.gear", "--out", "fit", cwd=arm)


def test_counts_alone_give_the_true_values_and_the_delay(fit):
    assert fit["error_after"] < 0.03 < 0.2 < fit["error_before"]
    assert fit["action_delay_s"] == pytest.approx(0.02, abs=0.002)
    assert fit["task"] is None and fit["warnings"] == []
    for name in ("shoulder.damping", "elbow.frictionloss"):
        found = fit["parameters"][name]
        assert found["determined"] and found["value"] == pytest.approx(TRUTH[name], rel=0.15), name
    covered = [
        fit["parameters"][name]["low"] <= value <= fit["parameters"][name]["high"] for name, value in TRUTH.items()
    ]
    assert sum(covered) >= len(covered) - 2


def test_what_the_log_cannot_tell_stays_the_users_and_is_reported(fit):
    for name in ("lower.com.y", "elbow.gear"):
        found = fit["parameters"][name]
        assert found["held"] and not found["determined"] and found["value"] == known_arm.GUESS[name]
    assert any("Record a minute" in line for line in fit["advice"])


def test_the_mjcf_differs_only_in_its_values_and_the_users_is_unchanged(fit, arm):
    original = known_arm.mjcf(known_arm.GUESS)
    written = (arm / fit["model"]).read_text()
    assert (arm / "arm.xml").read_text() == original
    changed = [line for line in difflib.ndiff(original.splitlines(), written.splitlines()) if line.startswith("+ ")]
    assert changed and all("<joint" in line or "<inertial" in line or "armature" in line for line in changed)
    assert "A comment of the user's" in written
    model = mujoco.MjModel.from_xml_string(written)  # it refuses an inertia that no body can have
    assert model.dof_damping[0] == fit["parameters"]["shoulder.damping"]["value"]


def test_replay_compares_another_log_without_fitting(fit, arm, tmp_path):
    log = known_arm.write_log(tmp_path / "other.csv", TRUTH, 4, np.random.default_rng(1))
    before = hdedge_json("replay", log, "--model", arm / "arm.xml", "--out", tmp_path / "page.html")
    after = replay(log, model=arm / fit["model"])
    assert after.error < before["error"] / 1.5
    for page in (tmp_path / "page.html", arm / fit["page"]):
        assert "shoulder.pos" in page.read_text() and "http://" not in page.read_text().replace("http://www.w3", "")


def test_a_motor_that_never_moved_is_named_in_what_to_record_next(arm, tmp_path):
    log = known_arm.write_log(tmp_path / "log.csv", TRUTH, 4, np.random.default_rng(0), efforts=(0.4, 0))
    result = identify(log, tmp_path / "fit", model=arm / "arm.xml")
    assert not result.parameters["elbow.gear"].determined
    assert any("drives elbow" in line for line in result.advice)


def test_a_log_that_no_model_explains_gets_a_warning(arm, tmp_path):
    table = np.loadtxt(arm / "log.csv", delimiter=",", skiprows=1)[:400]
    table[:, 3:] = table[::-1, 3:]
    header = (arm / "log.csv").read_text().partition("\n")[0]
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header=header, comments="")
    assert "The fit is poor" in identify(tmp_path / "log.csv", tmp_path / "fit", model=arm / "arm.xml").warnings[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"hold": ["lower.mas"]}, "lower.mass"), ({"hold": ["*"]}, "nothing to fit"), ({"env": "Hopper-v5"}, "either")],
)
def test_mistakes_are_named_and_leave_no_folder(options, words, arm, tmp_path):
    with pytest.raises(InputError, match=words):
        identify(arm / "log.csv", tmp_path / "fit", model=arm / "arm.xml", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_holds_something_is_left_alone(arm):
    with pytest.raises(InputError, match="left alone"):
        identify(arm / "log.csv", arm, model=arm / "arm.xml")


def test_an_imu_on_a_floating_base_finds_a_changed_motor(tmp_path):
    example = shutil.copytree(ROOT / "examples/balancer", tmp_path / "robot")
    model = example / "balancer.xml"
    model.write_text(model.read_text().replace('gainprm="0.4"', 'gainprm="0.55"'))
    env = f"{ROOT}/examples/balancer/task.py:make"
    with simulated_robot(tmp_path / "port", "--env", f"{example}/task.py:make", "--env-arg", "randomised=false"):
        flags = ["--port", tmp_path / "port", "--arm", "--seconds", 5, "--out", tmp_path / "log.csv"]
        hdedge("record", ROOT / "tests/data/boards/balancer.hde", *flags)
    result = identify(tmp_path / "log.csv", tmp_path / "fit", env=env, hold=["*.mass", "*.inertia", "*.com"])
    assert result.error_after < result.error_before / 2
    assert result.parameters["left_motor.gain"].value == pytest.approx(0.55, rel=0.15)


def test_the_whole_chain_from_record_to_export(tmp_path):
    """The robot is the rotary pendulum with a heavier rod and a delay."""
    task = f"{ROOT}/examples/furuta/task.py:make"
    changes = {"randomised": "false", "hanging": "true", "action_delay": 2, "mass_scale": '{"pendulum": 1.8}'}
    with simulated_robot(
        tmp_path / "port", "--env", task, *(f"--env-arg={key}={value}" for key, value in changes.items())
    ):
        hdedge(
            "record",
            "--port",
            "port",
            "--env",
            task,
            "--arm",
            "--seconds",
            12,
            "--out",
            "log.csv",
            cwd=tmp_path,
            input="\n" * 50,
        )
    fit = hdedge_json("identify", "log.csv", "--env", task, "--out", "fit", cwd=tmp_path)
    assert fit["error_after"] < fit["error_before"] / 4
    assert fit["action_delay_s"] == pytest.approx(0.02, abs=0.003)
    assert hdedge_json("replay", "log.csv", "--env", fit["task"], cwd=tmp_path)["error"] < 2 * fit["error_after"]

    hdedge("train", fit["task"], "--steps", "8k", "--workers", 1, "--out", "run", cwd=tmp_path)
    hdedge("export", "run", "--D", 8, "--max-episodes", 4, "--workers", 1, "--force", "--out", "bundle", cwd=tmp_path)
    assert len(evaluate(tmp_path / "bundle", task, episodes=2).returns) == 2  # its interface is still the robot's

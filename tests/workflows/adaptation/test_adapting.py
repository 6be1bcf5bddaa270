"""Whole adaptations, and their exports."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from hdedge.common.adaptation.journal import Journal
from hdedge.firmware_bridge.hil import run_hil
from hdedge.runtime import CheckError, InputError, load_policy
from hdedge.sim import evaluate
from hdedge.train.runs.tree_file import load_tree
from hdedge.workflows import adapt, export_adapted
from support import servo
from support.adapting import CONTROLLER, OFFSET, PLAIN_HDEDGE, QUICK, QUICK_FLAGS, SERVO, servo_robot
from support.boards import interrupt, require_board
from support.commands import hdedge, hdedge_json

DATA = Path(__file__).parents[2] / "data"


def test_a_robot_adapts_over_a_pty_and_its_export_passes_hil_and_eval(servo_bundle, tmp_path):
    require_board("cortex-m0")
    port, run = tmp_path / "robot", tmp_path / "run"
    with servo_robot(port) as robot:
        start = ("adapt", servo_bundle, "--port", port, "--steps", 900, *QUICK_FLAGS)
        assert "not armed" in hdedge(*start, "--out", tmp_path / "unarmed", status=2).stderr
        done = hdedge(*start, "--arm", "--out", run, "--json")
        adapted = json.loads(done.stdout)
        assert all(word in done.stderr for word in ("online", "base", "residual", "backlog", "missed"))
        assert adapted["improved"] and adapted["steps"] == 900

        done = hdedge("export", run, "--D", 8, "--json")
        exported = json.loads(done.stdout)
        assert "gate did not run" in done.stderr and exported["return_mean"] is None
        on_robot = ("--port", port, "--arm", "--episodes", 10)
        base, new = (
            hdedge_json("eval", bundle, *on_robot, command=PLAIN_HDEDGE)
            for bundle in (servo_bundle, exported["bundle"])
        )
        assert new["return_mean"] > 0.6 * base["return_mean"]
        assert interrupt(robot)["trips"] == {}
    hil = hdedge_json("hil", exported["bundle"], "--board", "cortex-m0", "--episodes", 5, "--max-latency-ms", 10_000)
    assert (hil["mismatches"], hil["steps"]) == (0, 50)
    assert (
        load_policy(exported["bundle"]).model.base.phi.tobytes() == load_policy(servo_bundle).model.base.phi.tobytes()
    )


def test_a_run_that_never_tried_a_residual_says_so_and_can_go_on(tmp_path):
    with pytest.warns(UserWarning, match="before any residual was tried.*--steps 160"):
        short = adapt(CONTROLLER, env=SERVO, env_args=OFFSET, steps=80, out=tmp_path / "run", **QUICK)
    assert "online" not in {episode.phase for episode in Journal(short.run)}
    adapt(resume=short.run, steps=160)
    assert {"online", "evaluation"} <= {episode.phase for episode in Journal(short.run)}


@pytest.mark.parametrize("actor", [{}, {"actor": "mlp", "actor_hidden": (32, 32), "mlp_lr": 3e-3}], ids=["hd", "mlp"])
def test_a_controller_improves_within_its_contract(actor, tmp_path):
    contract = {"scale": 0.35, "low": -0.4, "high": {"motor": 0.5}}
    result = adapt(
        CONTROLLER, env=SERVO, env_args=OFFSET, steps=800, out=tmp_path / "run", **QUICK, **contract, **actor
    )
    for episode in Journal(result.run):
        base, sent = episode.inputs[:-1, 1], episode.actions[:, 0]
        assert np.array_equal(base, -0.5 * episode.observations[:-1, 0])
        assert np.abs(sent - base).max() <= 0.3501 and sent.min() >= -0.4 and sent.max() <= 0.5
        assert episode.phase != "baseline" or np.array_equal(sent, base)
        assert episode.residual_size == 0 or episode.phase in ("online", "evaluation")

    exported = export_adapted(result.run, D=8, workers=1)
    policy = load_policy(exported.bundle)
    assert exported.gate.passed and exported.return_mean > 0.5 * exported.base_return
    assert [channel.name for channel in policy.interface.observations] == ["angle", "base.motor"]
    assert evaluate(policy).return_mean > 0.5 * exported.base_return
    assert run_hil(policy, max_latency_ms=10_000).passed
    if not actor:
        smaller = export_adapted(result.run, max_bytes=exported.bytes, force=True, workers=1, max_episodes=2)
        assert smaller.bytes <= exported.bytes and smaller.D > 1


def test_a_resumed_run_ends_as_an_unbroken_one_and_refuses_changes(servo_bundle, tmp_path):
    task = shutil.copy(servo.__file__, tmp_path / "task.py")
    options = {"env": f"{task}:make", "env_args": OFFSET, "steps": 300, **QUICK}
    whole = adapt(servo_bundle, out=tmp_path / "whole", **options)

    def stop_midway(status):
        if status.steps == 150:
            raise KeyboardInterrupt

    assert adapt(servo_bundle, out=tmp_path / "cut", on_status=stop_midway, **options).interrupted
    for change, name in [({"gamma": 0.5}, "gamma"), ({"scale": 0.1}, "contract"), ({"noise": 0.1}, "noise")]:
        with pytest.raises(InputError, match=name):
            adapt(resume=tmp_path / "cut", **change)
    with pytest.raises(InputError, match="the base"):
        adapt(CONTROLLER, resume=tmp_path / "cut")
    task.write_text(task.read_text().replace("-abs(", "-2 * abs("))
    assert "reward definition" in hdedge("adapt", "--resume", tmp_path / "cut", status=2).stderr
    task.write_text(task.read_text().replace("-2 * abs(", "-abs(") + "# a comment changes nothing\n")
    resumed = adapt(resume=tmp_path / "cut")

    assert (resumed.steps, resumed.return_mean) == (whole.steps, whole.return_mean)
    ours, theirs = (load_tree(each.run / "learner/checkpoint.safetensors")["learner"] for each in (resumed, whole))
    assert all(np.array_equal(ours["weights"][name], array) for name, array in theirs["weights"].items())


def test_a_residual_that_does_harm_is_taken_back_and_the_result_says_so(tmp_path):
    """This plant punishes any correction."""
    (tmp_path / "task.py").write_text(
        "import gymnasium as gym\nfrom support.servo import make as servo\n"
        "class Fussy(gym.Wrapper):\n"
        "    def step(self, action):\n"
        "        angle, _, *rest = self.env.step(action)\n"
        "        return angle, float(action[0] == 0), *rest\n"
        "def make(): return Fussy(servo())\n"
    )
    seen = []
    result = adapt(
        lambda observation: [0.0],
        env=f"{tmp_path}/task.py:make",
        steps=300,
        out=tmp_path / "run",
        on_status=seen.append,
        **QUICK,
    )
    back = next(index for index, status in enumerate(seen) if status.went_back)
    assert seen[back].residual_size > 0 == seen[back + 1].residual_size
    assert not result.improved and result.rollbacks >= 1 and result.return_mean == result.base_return == 10

    notes = []
    exported = export_adapted(result.run, progress=notes.append)
    assert "residual of zero" in notes[1] and exported.gate is None
    assert load_policy(exported.bundle).act(np.array([0.2, 0.25], np.float32)) == 0.25


def test_a_diverging_learner_stops_the_run_and_leaves_an_error_file(tmp_path):
    wild = QUICK | {"critic_lr": 1e9, "activation": "tanh", "max_grad_norm": 0, "weight_decay": 1}
    with pytest.raises(CheckError, match=r"(?s)diverged.*--resume"):
        adapt(CONTROLLER, env=SERVO, steps=300, out=tmp_path / "run", **wild)
    assert "NotFiniteError" in (tmp_path / "run/learner/error.txt").read_text()
    assert all(np.isfinite(episode.actions).all() and not episode.broken for episode in Journal(tmp_path / "run"))
    checkpoint = load_tree(tmp_path / "run/learner/checkpoint.safetensors")
    assert all(np.isfinite(array).all() for array in checkpoint["learner"]["weights"].values())


def test_a_live_plant_never_waits_for_a_learner_that_stands_still(tmp_path):
    """The learner is stopped for the first 20 episodes, which wait in the journal."""
    learner, backlogs = [], []

    def watch(status):
        backlogs.append(status.backlog)
        if status.episodes == 1:
            children = [
                int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()
            ]
            learner.extend(
                pid for pid in children if str(tmp_path).encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
            )
        if status.episodes in (1, 20):
            os.kill(learner[0], signal.SIGSTOP if status.episodes == 1 else signal.SIGCONT)

    result = adapt(CONTROLLER, env=SERVO, steps=300, hz=2000, out=tmp_path / "run", on_status=watch, **QUICK)
    assert backlogs[19] >= 19 and result.steps == 300


def test_ctrl_c_disarms_the_robot_and_keeps_the_cut_episode_marked(tmp_path):
    run, port = tmp_path / "run", tmp_path / "robot"
    with servo_robot(port) as robot:
        start = (CONTROLLER, "--env", servo.__file__, "--port", port, "--arm", "--steps", 300, "--out", run)
        faulty = os.environ | {"HDEDGE_TEST_FAULT": f"interrupt:{run}:1"}
        result = hdedge_json("adapt", *start, status=130, env=faulty)
        assert (result["episodes"], result["broken_episodes"], interrupt(robot)["trips"]) == (2, 1, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"warmup_steps": 9}, "Did you mean 'warm_up_steps'"),
        ({"steps": 50}, "none to learn from"),
        ({"noise": "much"}, "noise cannot be"),
        ({"scale": {"moter": 0.1}}, "Did you mean 'motor'"),
        ({"low": -2}, "within each action's bounds"),
        ({"learner": "no-such-program learn"}, "Cannot start the learner"),
        ({"env": "CartPole-v1"}, "all discrete"),
    ],
)
def test_bad_requests_are_refused_before_any_episode(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        adapt(CONTROLLER, **{"env": SERVO, "steps": 300, "out": tmp_path / "run"} | options)
    assert not (tmp_path / "run").exists() or [path.name for path in (tmp_path / "run").iterdir()] == [".lock"]


def test_a_learner_that_prints_a_banner_is_named(tmp_path):
    with pytest.raises(CheckError, match="Welcome"):
        adapt(CONTROLLER, env=SERVO, steps=300, out=tmp_path / "run", learner=["echo", "Welcome to this computer"])


def test_a_stored_version_1_run_goes_on_and_exports(tmp_path):
    run = shutil.copytree(DATA / "adapt-v1", tmp_path / "run")
    before = len(Journal(run))
    result = adapt(resume=run, steps=60)
    assert 50 < result.steps <= 60 and len(Journal(run)) > before
    assert load_policy(export_adapted(run, force=True, workers=1, max_episodes=2).bundle).model.residual

"""Runs: repeatable, saved whole, resumed exactly, and stopped with a cause."""

import csv
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from hdedge.common.folders import locked
from hdedge.runtime import CheckError, InputError
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.workers import Workers
from hdedge.train import train
from hdedge.train.collection.evaluation import evaluate_actor
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.plan import plan_run
from hdedge.train.runs.tree_file import load_tree, save_tree
from support.commands import hdedge, hdedge_json, start_hdedge, wait_for
from support.envs import spec

DATA = Path(__file__).parents[1] / "data"
TINY = {"steps": 1024, "D": 16, "workers": 1, "envs": 2, "rollout_steps": 128, "eval_episodes": 2}


def weights(run):
    return load_tree(run / "last.safetensors")["learner"]["weights"]


def curves(run):
    with open(run / "curves.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def tiny_run(tmp_path_factory):
    return train(spec("Reach"), out=tmp_path_factory.mktemp("tiny"), **TINY).run


def test_the_same_seed_gives_the_same_result(tmp_path):
    runs = [train(out=tmp_path / str(n), seed=seed, **TINY | {"workers": 2}).run for n, seed in enumerate((1, 1, 2))]
    np.testing.assert_equal(weights(runs[0]), weights(runs[1]))
    assert not np.array_equal(weights(runs[0])["actor.w_re"], weights(runs[2])["actor.w_re"])


@pytest.mark.parametrize(("encoder", "moves"), [("learned", True), ("fixed", False), ("adaptive", False)])
def test_each_encoder_learns(tmp_path, encoder, moves):
    result = train(
        spec("Reach"), out=tmp_path, encoder=encoder, checkpoint_every=256, **TINY | {"steps": 4000, "D": 64}
    )
    early = load_tree(tmp_path / "step-000000256.safetensors")["learner"]["weights"]
    assert result.return_mean > -2
    assert np.array_equal(early["actor.phi"], weights(tmp_path)["actor.phi"]) != moves
    assert bool(curves(tmp_path)[-1].get("beta_max")) == (encoder == "adaptive")


def test_workers_have_no_torch_and_may_print(tmp_path):
    assert hdedge_json("train", spec("Noisy"), "--steps", 300, "--out", tmp_path)["steps"] == 300


def test_curves_and_a_reusable_config(tiny_run, tmp_path):
    rows = curves(tiny_run)
    assert [int(row["steps"]) for row in rows] == list(range(128, 1025, 128))
    assert all(rows[-1][name] for name in ("return", "eval_return", "kl", "std", "steps_per_second", "memory_mb"))
    assert b"eval_return" in next((tiny_run / "tensorboard").iterdir()).read_bytes()
    np.testing.assert_equal(weights(train(config=tiny_run / "config.json", out=tmp_path).run), weights(tiny_run))


def test_the_best_checkpoint_keeps_the_statistics_of_its_own_time(tmp_path):
    settings = TINY | {"actor_lr": 3.0, "lr_schedule": "constant", "seed": 1}  # too fast to keep improving
    result, plan = train(spec("Reach"), out=tmp_path, **settings), plan_run(spec("Reach"), **settings)
    best, last = (Checkpoint.load(tmp_path / f"{name}.safetensors") for name in ("best", "last"))
    assert best.steps < last.steps and best.actor.scaler.center != last.actor.scaler.center
    with Workers(EnvSpec(spec("Reach")), 0) as workers:
        assert evaluate_actor(best.actor, plan, workers).return_mean == result.return_mean > result.final_return


def test_ctrl_c_saves_and_resume_ends_as_an_unbroken_run(tmp_path):
    arguments = ["train", "Hopper-v5", "--steps", "6k", "--D", 16, "--workers", 2, "--set", "eval_every=3k"]
    process = start_hdedge(*arguments, "--out", tmp_path / "broken")
    wait_for(lambda: (tmp_path / "broken/curves.csv").exists() and curves(tmp_path / "broken"), process)
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate()[0] and process.returncode == 130
    assert 0 < load_tree(tmp_path / "broken/last.safetensors")["steps"] < 6000

    assert train(resume=tmp_path / "broken").steps == 6000
    whole = train("Hopper-v5", steps=6000, D=16, workers=2, eval_every=3000, out=tmp_path / "whole").run
    np.testing.assert_equal(weights(tmp_path / "broken"), weights(whole))
    assert [row["return"] for row in curves(tmp_path / "broken")] == [row["return"] for row in curves(whole)]


def test_an_environment_that_cannot_be_restored_begins_new_episodes(tmp_path):
    train(spec("Unrepeatable"), out=tmp_path, **TINY)
    with pytest.warns(UserWarning, match="could not be restored"):
        assert train(resume=tmp_path, steps=1500).steps == 1500


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("reward", "reward is nan"), ("observation", "'obs' is nan"), ("raise", "gearbox jammed"), ("die", "SIGKILL")],
)
def test_a_fault_stops_training_with_its_cause_and_the_run_resumes(tmp_path, fault, cause):
    (switch := tmp_path / "switch").touch()
    with pytest.raises(CheckError, match=cause):
        train(spec("Faulty"), env_args={"fault": fault, "switch": str(switch)}, out=tmp_path / "run", **TINY)
    switch.unlink()
    assert train(resume=tmp_path / "run").steps == 1024


def test_a_failed_save_leaves_the_previous_checkpoint(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert (
        "Cannot write" in hdedge("train", "--resume", run, "--steps", 2000, status=1, preexec_fn=fill_the_disk).stderr
    )
    np.testing.assert_equal(weights(run), weights(tiny_run))
    assert not list(run.glob(".*partial*"))


def test_a_damaged_checkpoint_is_refused(tiny_run, tmp_path):
    good = (tiny_run / "last.safetensors").read_bytes()
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    for data in (b"", good[:100], good[:-1], flipped, good.replace(b'\\"steps\\": 1024', b'\\"steps\\": 1025')):
        (tmp_path / "last.safetensors").write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            train(resume=tmp_path)
    save_tree(tmp_path / "last.safetensors", {"other": np.zeros(1)})
    with pytest.raises(InputError, match="not an hdedge checkpoint"):
        train(resume=tmp_path)


def test_a_run_is_never_overwritten_shared_or_changed(tiny_run):
    with pytest.raises(InputError, match="--resume"):
        train(spec("Reach"), out=tiny_run, **TINY)
    with locked(tiny_run), pytest.raises(InputError, match="in use"):
        train(resume=tiny_run)
    with pytest.raises(InputError, match="gamma cannot change"):
        train(resume=tiny_run, gamma=0.5)
    with pytest.raises(InputError, match="does not match"):
        train("Pendulum-v1", resume=tiny_run)


def test_a_run_can_start_from_anothers_weights(tiny_run, tmp_path):
    still = {"actor_lr": 1e-12, "phi_lr": 1e-12, "critic_lr": 1e-12}
    started = train(init=tiny_run, out=tmp_path / "ppo", seed=9, **TINY | still | {"steps": 128})
    best = load_tree(tiny_run / "best.safetensors")["learner"]["weights"]
    assert started.steps == 128
    for name in ("actor.phi", "actor.w_re", "value.weights"):
        np.testing.assert_allclose(weights(started.run)[name], best[name], atol=1e-6)
    with pytest.raises(InputError, match="same actor and D"):
        train(init=tiny_run, out=tmp_path / "other", D=17)


def test_replay_seeds_a_new_run_and_its_absence_brings_no_burst(tmp_path):
    settings = TINY | {"algo": "td3", "steps": 512, "learning_starts": 256, "updates_per_step": 0.25, "minibatch": 16}
    train(spec("Reach"), out=tmp_path / "saved", **settings)
    train(spec("Reach"), out=tmp_path / "seeded", replay_from=str(tmp_path / "saved"), **settings)
    train(spec("Reach"), out=tmp_path / "bare", save_replay=False, **settings)
    train(resume=tmp_path / "bare", steps=1024)
    assert [row["updates"] for row in curves(tmp_path / "seeded")] == ["32", "64", "96", "128"]
    assert [row["updates"] for row in curves(tmp_path / "bare")] == ["", "32", "64", "96", "", "128", "160", "192"]
    with pytest.raises(InputError, match="holds no replay"):
        train(spec("Reach"), replay_from=str(tmp_path / "bare"), **settings)


def test_a_users_function_makes_the_features(tmp_path):
    train(spec("Reach"), env_args={"feature_function": spec("squared")}, out=tmp_path, **TINY)
    assert len(Checkpoint.load(tmp_path / "best.safetensors").interface.observations) == 2


@pytest.mark.parametrize("stored", sorted(DATA.glob("run-v*")), ids=lambda path: path.name)
def test_stored_runs_resume_and_their_configs_open(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    steps = plan_run(config=run / "config.json").config.steps
    assert train(resume=run, steps=steps + 100).steps >= steps + 100

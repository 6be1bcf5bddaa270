"""Training on set-ups that could spoil it unseen: it repeats, converts, or stops with the cause."""

import json
import resource

import numpy as np
import pytest

from hdedge.runtime import CheckError, FrontEnd, InputError, Reading
from hdedge.train import fused, train
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.tree_file import load_tree
from support import mjcf_tasks
from support.commands import hdedge
from support.envs import spec

TINY = {"steps": 512, "D": 16, "workers": 1, "envs": 4, "rollout_steps": 128, "eval_episodes": 1}
OFF_POLICY = {"algo": "td3", "learning_starts": 256, "updates_per_step": 0.1, "minibatch": 16}
SLED = mjcf_tasks.spec("sled")


def weights(run):
    return load_tree(run / "last.safetensors")["learner"]["weights"]


def with_another_front_end():
    return mjcf_tasks.sled(front_end=FrontEnd([Reading("place")], history=6))  # as many features as the sled's own


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_training_stops_when_nearly_every_step_blows_up(tmp_path):
    with pytest.raises(CheckError, match=r"unstable in 1\d\d of 1\d\d episodes.*timestep"):
        train(SLED, env_args={"gear": 1e14}, out=tmp_path, **TINY)


@pytest.mark.parametrize("actor", ["hd", "mlp"])
@pytest.mark.parametrize("unit_actions", [True, False])
def test_weights_act_the_same_in_a_run_with_another_unit_actions(tmp_path, actor, unit_actions):
    settings = TINY | {"actor": actor}
    first = train(spec("Awkward"), out=tmp_path / "first", unit_actions=unit_actions, **settings).run
    still = {"actor_lr": 1e-12, "phi_lr": 1e-12, "mlp_lr": 1e-12, "steps": 128}
    second = train(init=first, out=tmp_path / "second", unit_actions=not unit_actions, **settings | still).run
    before, after = (Checkpoint.load(run / "best.safetensors").actor for run in (first, second))
    observations = np.array([[1e5 + offset, 7.3, 7.3] for offset in (-0.4, 0, 0.4)], np.float32)
    assert np.abs(before.outputs(observations)).max() > 0.02
    assert after.outputs(observations) == pytest.approx(before.outputs(observations), abs=0.01)


def test_a_replay_buffer_or_weights_from_another_front_end_are_refused(tmp_path):
    first = train(SLED, out=tmp_path / "first", **TINY | OFF_POLICY).run
    for earlier in ({"replay_from": str(first)}, {"init": first}):
        with pytest.raises(InputError, match="another front end"):
            train(f"{__file__}:with_another_front_end", out=tmp_path / "second", **TINY | OFF_POLICY | earlier)


def test_a_task_that_draws_from_the_global_streams_trains_to_the_same_bits(tmp_path):
    runs = [train(spec("GlobalDice"), out=tmp_path / name, **TINY).run for name in "ab"]
    np.testing.assert_equal(*map(weights, runs))


def test_copies_that_share_a_simulator_train_as_those_that_do_not(tmp_path):
    with pytest.warns(UserWarning, match="disturb each other"):
        shared = train(spec("SharedWorld"), out=tmp_path / "shared", eval_every=512, **TINY).run
    sound = train(spec("Reach"), out=tmp_path / "sound", eval_every=512, **TINY | {"envs": 1}).run
    np.testing.assert_equal(weights(shared), weights(sound))


def test_a_batched_mjcf_run_resumes_to_the_same_bits(tmp_path):
    ranges = {"mass_scale": "0.5..2", "action_delay": "0..2", "sensor_noise": 0.01, "lost_samples": 0.1}
    settings = TINY | {"env_args": ranges, "lr_schedule": "constant", "eval_every": 256}
    whole = train(SLED, out=tmp_path / "whole", **settings).run
    halves = train(SLED, out=tmp_path / "halves", **settings | {"steps": 256}).run
    train(resume=halves, steps=512)
    np.testing.assert_equal(weights(halves), weights(whole))


@pytest.mark.parametrize(("settings", "in_c"), [({}, True), ({"update": "torch"}, False), ({"actor": "mlp"}, False)])
def test_the_run_records_what_computed_its_loss(tmp_path, settings, in_c):
    train(spec("Reach"), out=tmp_path, **TINY | settings | {"steps": 128})
    recorded = json.loads((tmp_path / "config.json").read_text())["update"]
    assert recorded == ("c" if in_c and fused.is_built() else "torch")


def test_a_task_from_a_file_is_named_and_a_replay_buffer_beyond_memory_is_one_line(tmp_path):
    (tmp_path / "big.toml").write_text('env = "Humanoid-v5"\nalgo = "td3"\nreplay_size = 100_000_000\nworkers = 1')

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**35, 2**35))

    done = hdedge("train", "--config", "big.toml", status=2, cwd=tmp_path, preexec_fn=limit_memory)
    assert "Task: Humanoid-v5" in done.stderr and "replay_size" in done.stderr.splitlines()[-1]
    assert not (tmp_path / "runs").exists()

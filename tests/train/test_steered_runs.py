"""What training does for a steered task: its curriculum, and the curves of its reward's terms."""

import numpy as np
import pytest

from hdedge.sim.workers import Workers
from hdedge.train import train
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.curves import read_curves
from hdedge.train.runs.plan import plan_run
from hdedge.train.trainer import Trainer
from support import mjcf_tasks

TASK = mjcf_tasks.spec("steered_with_curriculum")
SMALL = {"D": 16, "critic_hidden": (32, 32), "workers": 1, "envs": 16, "eval_episodes": 1, "rollout_steps": 256}


def test_the_ranges_widen_and_a_resumed_run_replays_each_episode_with_its_own(tmp_path, monkeypatch):
    plan = plan_run(TASK, steps=6400, **SMALL)
    with Workers(plan.spec, 0) as workers, Workers(plan.spec, 0) as other_workers:
        trainer = Trainer(plan, workers)
        learn, widest = trainer.learner.learn, []

        def note_the_range(rollout, steps):
            widest.append(abs(rollout.observations[:, -2]).max())
            return learn(rollout, steps)

        monkeypatch.setattr(trainer.learner, "learn", note_the_range)
        for iteration in range(25):
            trainer._iterate(tmp_path)
            if iteration == 6:
                assert len(set(trainer.collector.state()[0]["progress_at_start"])) > 1
                trainer.save(tmp_path / "early.safetensors", None)
        resumed = Trainer(plan, other_workers)
        resumed.restore(tmp_path / "early.safetensors")
        while resumed.done.steps < 6400:
            resumed._iterate(tmp_path)
    full = plan.interface.set_points[0].high
    assert widest[0] <= 0.25 * full and max(widest[-5:]) > 0.8 * full
    np.testing.assert_array_equal(resumed.learner.snapshot().phi, trainer.learner.snapshot().phi)


def test_each_term_and_each_tracking_error_has_a_curve(tmp_path):
    run = train(TASK, steps=1024, out=tmp_path, **SMALL).run
    train(resume=run, steps=2048)
    curves = read_curves(run)
    terms = [column for name, column in curves.items() if name.startswith("reward/")]
    assert np.isnan(curves["reward/asked"][0]) and len(terms) > 1
    assert sum(terms)[-4:] == pytest.approx(curves["return"][-4:], rel=1e-3, abs=1e-3)
    tracked = Checkpoint.load(run / "last.safetensors").interface.set_points[0].name
    assert curves[f"tracking_error/{tracked}"][-1] > 0


def test_a_steered_task_has_its_own_defaults_beneath_the_users():
    config = plan_run(mjcf_tasks.spec("steered"), minibatch=256).config
    assert (config.steps, config.gamma, config.minibatch, config.statistics_until) == (2_000_000, 0.97, 256, 0.2)
    assert plan_run(TASK, gamma=0.99).config.gamma == 0.99
    assert plan_run(TASK).config.statistics_until == 0.5  # the ranges widen until then
    for plain in (plan_run("Pendulum-v1"), plan_run(TASK, preset="light")):
        assert (plain.config.steps, plain.config.gamma, plain.config.statistics_until) == (100_000, 0.99, 1)


def test_a_long_gymnasium_run_collects_ahead_where_its_period_is_long():
    quick = plan_run("HalfCheetah-v5", steps=1_000_000, epochs=7).config
    assert (quick.collect_ahead, quick.envs, quick.gamma, quick.epochs) == (True, 32, 0.98, 7)
    for plain in (
        plan_run("Walker2d-v5", steps=1_000_000),
        plan_run("HalfCheetah-v5"),
        plan_run(steps=10**6, actor="mlp"),
    ):
        assert (plain.config.collect_ahead, plain.config.gamma, plain.config.critic_hidden) == (False, 0.99, (128, 128))


def test_a_long_gymnasium_run_with_many_inputs_moves_its_actor_more_slowly():
    few, many = (plan_run(name, steps=1_000_000).config for name in ("Walker2d-v5", "Ant-v5"))
    assert (few.phi_lr, few.actor_lr) == (1e-3, 2e-3)
    assert (many.phi_lr, many.actor_lr) == pytest.approx((3.8e-4, 1.38e-3), rel=0.02)


def test_a_long_run_from_another_s_weights_keeps_the_shape_of_its_critic(tmp_path):
    train("InvertedPendulum-v5", steps=512, workers=1, eval_episodes=1, out=tmp_path)
    config = plan_run(init=tmp_path, steps=1_000_000).config
    assert (config.collect_ahead, config.critic_hidden, config.activation) == (True, (128, 128), "tanh")


def test_a_small_model_trains_for_longer_and_keeps_some_noise():
    sled = mjcf_tasks.spec("sled")
    config = plan_run(sled).config
    assert (config.steps, config.log_std_min, config.eval_episodes) == (2_000_000, -1.8, 48)
    assert plan_run(sled, log_std=-3).config.log_std_min == -3
    assert plan_run(sled, steps=50_000).config.log_std_min == -5


def test_the_statistics_stop_moving_when_asked(tmp_path):
    def scaler(steps, until):
        run = train(TASK, steps=steps, statistics_until=until, out=tmp_path / f"{steps}-{until}", **SMALL).run
        return Checkpoint.load(run / "last.safetensors").actor.scaler.inv_scale.tolist()

    assert scaler(1024, until=0) == scaler(256, until=1) != scaler(1024, until=1)

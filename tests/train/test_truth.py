"""A task's true channels reach the critics, and never the actor."""

import numpy as np
import pytest

from hdedge.runtime import InputError
from hdedge.sim.workers import Workers
from hdedge.train import train
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.train.runs.plan import plan_run
from hdedge.train.trainer import Trainer
from support import mjcf_tasks

SMALL = {"D": 16, "critic_hidden": (32, 32), "workers": 1, "eval_episodes": 1, "gamma": 0.0}
OFF_POLICY = {"learning_starts": 200, "minibatch": 32, "updates_per_step": 1.0, "samples": 2}


def slide_at_random(model, data, rng):
    data.qpos[0] = rng.uniform(-0.2, 0.2)
    data.qvel[0] = rng.uniform(-0.3, 0.3)


def hidden_speed(truth=("x.vel",)):
    """Its reward is a speed that the actor cannot tell from its one reading."""
    return mjcf_tasks.sled(
        lambda observation, action: observation["x.vel"],
        gear=1e-3,
        front_end=None,
        observe=["place"],
        truth=truth,
        start=slide_at_random,
        max_episode_steps=2,
    )


TASK = f"{__file__}:hidden_speed"


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "minibatch": 32},
        {"algo": "ppo", "update": "torch", "minibatch": 32},
        {"algo": "gpro", "actor": "mlp", "group_episodes": 50},
        {"algo": "td3", **{name: value for name, value in OFF_POLICY.items() if name != "samples"}},
        {"algo": "spgr", **OFF_POLICY},
    ],
    ids=lambda settings: "-".join(map(str, list(settings.values())[:2])),
)
def test_the_critics_predict_what_only_the_truth_tells(settings):
    plan = plan_run(TASK, steps=100_000, **SMALL, **settings)
    with Workers(plan.spec, 0) as workers:
        trainer = Trainer(plan, workers)
        learner = trainer.learner
        while trainer.done.steps < (500 if "learning_starts" in settings else 1500):
            trainer.done.add(rollout := learner.collect(trainer.collector, trainer.done.steps))
            learner.learn(rollout, trainer.done.steps)
    learner.finish_learning()
    states = learner.tensor(learner.state_scaler()(rollout.states))
    if "learning_starts" in settings:
        values = learner.critics.first(states, learner.tensor(rollout.actions))
    else:
        values = learner.predict_values(states)
    assert np.corrcoef(values.detach().numpy(), rollout.rewards)[0, 1] > 0.8
    assert learner.snapshot().scaler.center.shape == (1,)


def test_another_truth_is_refused_on_a_resume_and_taken_by_a_new_run(tmp_path):
    script = tmp_path / "task.py"
    source = f"import runpy\ndef make(): return runpy.run_path({__file__!r})['hidden_speed'](%r)\n"
    script.write_text(source % ["x.vel"])
    run = train(f"{script}:make", steps=200, out=tmp_path / "run", **SMALL).run
    edited = tmp_path / "edited.py"
    edited.write_text(source % ["x.vel", "z.vel"])
    with pytest.raises(InputError, match=r"truth is \['x.vel', 'z.vel'\].*--init"):
        train(f"{edited}:make", resume=run, steps=400)
    again = train(f"{edited}:make", init=run, steps=200, out=tmp_path / "again", **SMALL).run
    assert Checkpoint.load(again / "last.safetensors").truth == ("x.vel", "z.vel")

"""Steered tasks from training to the report, and the two examples of them."""

import json
from pathlib import Path

import numpy as np
import pytest

from hdedge.export import export
from hdedge.runtime import InputError, load_policy
from hdedge.sim import evaluate, stress
from hdedge.sim.envs.check import check_task
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.evaluation.stress import sensor_spreads
from hdedge.train import train
from hdedge.train.runs.plan import plan_run
from hdedge.workflows import report
from support import mjcf_tasks
from support.commands import hdedge, hdedge_json

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, **args):
    return Task(EnvSpec(f"{EXAMPLES / name}/task.py:make", args))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A policy that has learned to go as fast as it is told."""
    out = tmp_path_factory.mktemp("steered") / "run"
    run = train(mjcf_tasks.spec("cruising"), steps=30_000, D=32, workers=1, gamma=0.9, out=out).run
    return export(run, D=8, keep=0.8, max_episodes=20, workers=1)


def test_the_gate_and_eval_show_tracking_errors(exported):
    gate = json.loads((exported.bundle / "report.json").read_text())["gate"]
    assert gate["tracking_error"] == exported.gate.tracking_error and "tracking error speed" in str(exported.gate)
    # Standing still has about 0.13.
    assert gate["tracking_error"]["speed"] < 0.09 and gate["teacher_tracking_error"]["speed"] < 0.09

    fixed = hdedge_json("eval", exported.bundle, "--set-point", "speed=-0.2", "--episodes", 3)
    assert fixed["tracking_error"] == evaluate(exported.bundle, set_points={"speed": -0.2}, episodes=3).tracking_error
    assert fixed["tracking_error"]["speed"] < 0.09
    assert "mean tracking error: speed 0.0" in hdedge("eval", exported.bundle, "--episodes", 3).stdout
    assert "Did you mean 'speed'" in hdedge("eval", exported.bundle, "--set-point", "sped=1", status=2).stderr


def test_a_set_point_beyond_its_range_is_not_clipped_in_silence(exported):
    with pytest.warns(UserWarning, match="speed=5 is clipped"):
        evaluate(exported.bundle, set_points={"speed": 5}, episodes=1)


@pytest.mark.filterwarnings("ignore:This was made with the set-point")
def test_a_range_that_was_widened_after_training_needs_a_new_run(exported):
    run = exported.bundle.parent
    wider = mjcf_tasks.spec("cruising_faster")
    with pytest.warns(UserWarning, match=r"'speed' from -0.2 to 0.4, but .* draws it from -0.2 to 0.8"):
        evaluate(exported.bundle, wider, episodes=1)
    with pytest.raises(InputError, match=r"was trained from -0.2 to 0.4\. .* --init"):
        export(run, env=wider)
    with pytest.raises(InputError, match=r"was trained from -0.2 to 0.4\. .* --init"):
        plan_run(wider, resume=run)
    assert plan_run(wider, init=run).interface.set_points[0].high == 0.8


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_narrowed_range_goes_into_the_bundle_and_a_gate_on_fixed_set_points_says_so(exported, tmp_path):
    env_args = {"top_speed": 0.25, "set_points": {"speed": 0.1}}
    options = {"D": 32, "max_episodes": 4, "workers": 1, "force": True, "out": tmp_path / "bundle"}
    result = export(exported.bundle.parent, env_args=env_args, **options)
    assert load_policy(result.bundle).interface.set_points[0].high == 0.25
    assert any("The gate plays only speed=0.1" in warning for warning in result.warnings)
    drawn = evaluate(result.bundle, env_args={"set_points": {}}, episodes=2)
    assert drawn.returns != evaluate(result.bundle, episodes=2).returns


def test_the_stress_test_leaves_set_points_alone(exported):
    result = stress(exported.bundle, set_points={"speed": 0.2}, episodes=1)
    assert result.returns == evaluate(exported.bundle, set_points={"speed": 0.2}, episodes=1).returns
    assert "gyro_bias" not in result.curves


def test_a_wheels_counter_is_stressed_by_its_step_and_not_by_the_way_travelled():
    rolling = (np.arange(5000) * 20 + 32768) % 65536 - 32768
    with example("balancer") as task:
        spreads = sensor_spreads(task.interface, np.tile(rolling[:, None], 10))
    assert spreads == pytest.approx([rolling.std()] * 6 + [20, 20])


def test_the_report_shows_tracking_errors_and_reward_terms(exported):
    page = report(exported.bundle).report.read_text()
    assert "tracking error" in page and f"{exported.gate.tracking_error['speed']:.3g}" in page
    assert "The reward term following against steps" in page and "The reward term effort against steps" in page
    assert load_policy(exported.bundle).interface.set_points[0].tracks in page


@pytest.mark.parametrize("name", ["balancer", "quadruped"])
def test_an_example_is_sound_and_reads_raw_sensors(name):
    with example(name) as task:
        assert [finding for finding in check_task(task, is_new=True) if "A step takes" not in finding] == []
        assert task.interface.trips and all(action.safe for action in task.interface.actions)
        imu = task.reset(0)[:6]
        assert (imu % 1 == 0).all() and imu[5] == pytest.approx(8192, abs=400)


def test_the_balancers_features_follow_the_truth():
    """A plain feedback law on them must balance it and drive it, so their signs and scales are right."""
    with example("balancer", randomised=False, set_points={"speed": 0.3}) as task:
        task.reset(0)
        for _ in range(500):
            tilt, pitch_rate, _, left, right, *_ = task.batched.features[0]
            duty = -5 * tilt + 0.35 * pitch_rate + 0.85 * 0.3 + 1.8 * ((left + right) / 2 - 0.3)
            assert not task.step(np.clip([duty, duty], -1, 1)).ended
        truth = dict(zip(task.env.truth_names, task.batched.truth[0], strict=True))
        assert truth["chassis.vel.x"] == pytest.approx(left, abs=0.04) and left == pytest.approx(0.3, abs=0.1)
        assert tilt == pytest.approx(truth["chassis.up.x"], abs=0.03)


def test_the_quadruped_stands_at_rest_on_servos_of_the_right_speed():
    with example("quadruped", randomised=False, set_points={"forward": 0}) as task:
        task.reset(0)
        rest = np.array([action.rest for action in task.interface.actions])
        outcomes = [task.step(rest) for _ in range(50)]
        assert outcomes[-1].reward == pytest.approx(2.6, abs=0.05)
        task.env.model.opt.gravity[:] = 0
        task.env.data.qpos[2] = 1
        fastest = 0
        for _ in range(12):
            task.env.step(rest + np.eye(12)[2])
            fastest = max(fastest, task.env.data.joint("fl_knee").qvel[0])
        assert fastest == pytest.approx(5.4, abs=0.2)

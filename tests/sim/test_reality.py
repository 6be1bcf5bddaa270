"""Perturbations, and the stress test."""

import json
import shutil

import numpy as np
import pytest

from hdedge.runtime import InputError
from hdedge.sim import stress
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.rollouts.controllers import IdleController
from support import mjcf_tasks
from support.adapting import SERVO
from support.commands import hdedge, hdedge_json
from support.models import random_policy
from support.robots import ARM_POSE, saved, write_arm

ACTIONS = np.array([[0.5], [-0.1], [1.0], [0.0]], np.float32)


def servo_angles(seed=0, **perturbations):
    with Task(EnvSpec(SERVO, perturbations)) as task:
        return np.array([task.reset(seed), *(task.step(action).observation for action in ACTIONS)])[:, 0]


def efforts(**perturbations):
    angles = servo_angles(**perturbations)
    return pytest.approx((2 * angles[1:] - angles[:-1]).tolist(), abs=1e-6)


def test_motors_are_delayed_weakened_offset_and_dead_near_zero():
    assert efforts(action_delay=2) == [0, 0, 0.5, -0.1]
    assert efforts(motor_gain=0.8, motor_offset={"motor": 0.25}) == [0.65, 0.17, 1, 0.25]
    assert efforts(motor_deadband=[0.2]) == [0.5, 0, 1, 0]


def test_sensors_are_delayed_offset_coarse_and_noisy():
    true = servo_angles()
    assert servo_angles(sensor_delay=2).tolist() == true[[0, 0, 0, 1, 2]].tolist()
    assert servo_angles(sensor_offset=0.5) == pytest.approx(true + 0.5)
    assert servo_angles(sensor_resolution=0.25).tolist() == (np.round(true * 4) / 4).tolist()
    errors = [servo_angles(seed, sensor_noise=0.1) - servo_angles(seed) for seed in range(40)]
    assert np.std(errors) == pytest.approx(0.1, rel=0.2)


def test_jerk_costs_reward():
    with Task(EnvSpec(SERVO)) as plain, Task(EnvSpec(SERVO, {"jerk_penalty": 2})) as penalised:
        plain.reset(0), penalised.reset(0)
        costs = [plain.step(action).reward - penalised.step(action).reward for action in ACTIONS]
    assert costs == pytest.approx([0.5, 0.72, 2.42, 2])


def test_ranges_are_drawn_afresh_from_each_episodes_seed():
    ranges = {"mass_scale": {"pole": "0.5..2"}, "friction_scale": "1..3", "action_delay": "0..1"}
    with Task(EnvSpec("InvertedPendulum-v5", ranges)) as task:
        model, drawn = task.env.unwrapped.model, []
        made = np.array([*model.body_mass[1:], model.dof_damping[0]])
        for seed in [*range(20), 0]:
            task.reset(seed)
            task.step(ACTIONS[0])
            drawn.append([*([*model.body_mass[1:], model.dof_damping[0]] / made), task.env.unwrapped.data.ctrl[0]])
    cart, pole, friction, control = np.array(drawn).T
    assert drawn[0] == drawn[-1] and (cart == 1).all() and set(control) == {0, 0.5}
    assert 0.5 <= pole.min() < 0.9 < 1.6 < pole.max() <= 2 and 1 <= friction.min() < friction.max() <= 3


def test_pushes_come_and_go():
    with Task(EnvSpec("HalfCheetah-v5", {"push": 0.5})) as task:
        task.reset(0)
        pushed = [task.step(np.zeros(6, np.float32)) and task.env.unwrapped.data.xfrc_applied.any() for _ in range(800)]
    assert 0.01 < np.mean(pushed) < 0.15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"action_delay": 0.5}, "whole control steps"),
        ({"action_delay": 10**9}, "from 0 to 1000"),
        ({"motor_gain": [0.8, 1.2]}, "LOW..HIGH"),
        ({"motor_gain": "1.2..0.8"}, "lowest first"),
        ({"sensor_noise": {"angel": 1}}, "Did you mean 'angle'"),
        ({"mass_scale": 2}, "needs a MuJoCo"),
    ],
)
def test_bad_perturbations_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Task(EnvSpec(SERVO, arguments))


def test_stress_finds_the_tolerated_delay_and_run_warns_beyond_it(pendulum_bundle, tmp_path):
    bundle = shutil.copytree(pendulum_bundle, tmp_path / "bundle")
    found = hdedge_json("eval", bundle, "--stress", "--episodes", 2, "--env-arg", "max_episode_steps=100")
    tolerated, delays = found["max_delay_steps"], found["curves"]["action_delay"]
    needed = found["idle_return"] + 0.9 * (100 - found["idle_return"])
    assert delays[tolerated]["return_mean"] >= needed > delays[tolerated + 1]["return_mean"]
    assert found["max_delay_ms"] == 40 * tolerated and {"sensor_noise", "mass_scale", "push"} < found["curves"].keys()
    assert json.loads((bundle / "stress.json").read_text()) == found

    (tmp_path / "slow.py").write_text(
        "import time, gymnasium as gym\n"
        "def make():\n"
        "    env = gym.make('InvertedPendulum-v5')\n"
        f"    return gym.wrappers.TransformReward(env, lambda reward: time.sleep({tolerated + 1} / 20) or reward)"
    )
    assert "tolerates a delay" in hdedge("run", bundle, "--env", f"{tmp_path}/slow.py:make", "--steps", 2).stderr
    (bundle / "stress.json").write_text(json.dumps(found | {"max_delay_steps": 30}))
    assert "tolerates" not in hdedge("run", bundle, "--hz", 0, "--steps", 200).stderr


def sled_places(name="sled", **arguments):
    with Task(EnvSpec(mjcf_tasks.spec(name), arguments)) as task:
        task.reset(0)
        return [task.step(np.float32([0.5])).observation[0] for _ in range(10)]


def test_friction_scale_reaches_contacts_that_are_declared_as_pairs():
    pair = '<contact><pair geom1="floor" geom2="sled" friction="0.4 0.4"/></contact>'
    slippery, usual, rough = (sled_places(more=pair, friction_scale=scale)[-1] for scale in (0.5, 1, 2))
    assert slippery > 1.2 * usual > 2 * rough


def test_a_perturbation_that_changes_nothing_is_reported_and_not_called_tolerated(tmp_path):
    arguments = {"more": '<option gravity="0 0 0"><flag contact="disable"/></option>', "max_episode_steps": 5}
    with pytest.warns(UserWarning, match="friction_scale changes nothing"):
        sled_places(friction_scale=2, **arguments)
    with Task(EnvSpec(mjcf_tasks.spec("pushing"), arguments)) as task:
        policy = saved(random_policy(task.interface), tmp_path)
    with pytest.warns(UserWarning, match="friction_scale changes nothing in this model"):
        found = stress(policy, mjcf_tasks.spec("pushing"), env_args=arguments, episodes=1)
    assert found.no_effect == ["friction_scale"] and "friction_scale" not in found.curves
    assert {"mass_scale", "lost_samples"} <= found.curves.keys()


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_that_share_of_samples_is_lost_singly_and_in_runs_of_up_to_five(share):
    with Task(EnvSpec(SERVO, {"lost_samples": share, "max_episode_steps": 10**5})) as task:
        task.reset(0)
        gaps = np.array([task.step(ACTIONS[3]).elapsed for _ in range(6000)])
    assert (gaps - 1).sum() / gaps.sum() == pytest.approx(share, rel=0.2)
    assert set(gaps) == {1, 2, 3, 4, 5, 6}


def test_a_servos_delay_is_filled_with_its_rest_and_so_is_the_idle_action(tmp_path):
    env = write_arm(tmp_path)
    model = tmp_path / "arm.xml"
    key = f'<keyframe><key qpos="{ARM_POSE[0]} {ARM_POSE[1]}"/></keyframe></mujoco>'
    model.write_text(model.read_text().replace("</mujoco>", key))
    with Task(EnvSpec.named_by_user(env, {"action_delay": 5})) as task:
        assert IdleController(task.interface).act_on_features(np.zeros((1, 4)))[0] == pytest.approx(ARM_POSE)
        task.reset(0)
        places = np.array([task.step(np.zeros(2, np.float32)).observation[:2] for _ in range(6)])
    assert np.abs(places[:5] - ARM_POSE).max() < 1e-6 < 0.01 < np.abs(places[5] - ARM_POSE).min()


def test_frictionless_contacts_and_a_jerk_penalty_on_switches_are_reported_too():
    with pytest.warns(UserWarning, match="friction_scale changes nothing"):
        sled_places(friction_scale=2, more='<default><geom condim="1"/></default>')
    with pytest.warns(UserWarning, match="jerk_penalty changes nothing"):
        Task(EnvSpec("CartPole-v1", {"jerk_penalty": 1})).close()

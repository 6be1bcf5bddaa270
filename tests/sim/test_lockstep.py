"""Tasks that step together give what each gives alone, to the bit."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from hdedge.runtime import NotFiniteError
from hdedge.sim.envs.gym_batch import GymBatch
from hdedge.sim.envs.lockstep import Lockstep
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.rollouts.episodes import play, play_episode
from hdedge.sim.rollouts.visits import visit
from hdedge.sim.workers import Workers
from support.envs import Proportional, profiler_seconds, spec

SHAKEN = {"push": 1.0, "mass_scale": "0.8..1.2", "motor_gain": "0.7..1.3", "action_delay": "0..2", "jerk_penalty": 0.1}


def tasks_of(name, count=3, **args):
    return [Task(EnvSpec(name, args)) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("InvertedPendulum-v5", {}),
        ("HalfCheetah-v5", {}),
        ("HalfCheetah-v5", {"ctrl_cost_weight": 1, "forward_reward_weight": -0.3, "frame_skip": 2}),
        ("Hopper-v5", {}),
        ("Hopper-v5", {"healthy_state_range": [-2, 3], "exclude_current_positions_from_observation": False}),
        ("Hopper-v5", {"terminate_when_unhealthy": False, "healthy_reward": 0.3}),
        ("Hopper-v5", SHAKEN | {"sensor_noise": 0.01}),
        ("Walker2d-v5", {}),
        ("Walker2d-v5", {"healthy_z_range": [1.1, 1.3], "healthy_angle_range": [-3, 3]}),
    ],
)
def test_a_batch_gives_gymnasiums_own_outcomes(name, args):
    together, alone = (tasks_of(name, max_episode_steps=60, **args) for _ in range(2))
    lockstep, rng, ends = Lockstep(together), np.random.default_rng(0), 0
    for seed, pair in enumerate(zip(together, alone, strict=True)):
        for task in pair:
            task.reset(seed)
        pair[0].env.unwrapped.step = None  # so nothing falls back unseen
    for _ in range(400):
        which = sorted(rng.choice(3, rng.integers(1, 4), replace=False).tolist())
        actions = rng.uniform(-1, 1, (len(which), len(alone[0].interface.actions))).astype(np.float32)
        for at, action, found in zip(which, actions, lockstep.step(which, actions), strict=True):
            expected = alone[at].step(action)
            assert (found.observation.tobytes(), *found[1:5]) == (expected.observation.tobytes(), *expected[1:5])
            if found.ended:
                ends += 1
                together[at].reset(ends)
                alone[at].reset(ends)
    assert ends > 10


class Heavier(HopperEnv):
    pass


def with_another_cost():
    env = gym.make("Hopper-v5")
    env.unwrapped.control_cost = lambda action: HopperEnv.control_cost(env.unwrapped, action)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda _: gym.Wrapper(gym.make("Hopper-v5")),
        lambda _: Heavier(),
        lambda _: with_another_cost(),
        lambda number: gym.make("Hopper-v5", healthy_reward=number),
        lambda _: gym.make("Swimmer-v5"),
    ],
    ids=["wrapper", "subclass", "replaced method", "unlike copies", "another task"],
)
def test_a_task_that_may_differ_keeps_its_own_step(make, monkeypatch):
    monkeypatch.setattr(gym.spec("Hopper-v5"), "disable_env_checker", True)
    assert GymBatch.of([gym.make("Hopper-v5")])
    assert GymBatch.of([make(number) for number in range(2)]) is None


def test_a_change_inside_gymnasium_is_noticed(monkeypatch):
    monkeypatch.setattr(HopperEnv, "control_cost", lambda self, action: 0.0)
    assert GymBatch.of([task.env for task in tasks_of("Hopper-v5", 1)]) is None


def test_a_batch_still_reports_instability_and_numbers_that_are_not_finite():
    lockstep = Lockstep(tasks := tasks_of("HalfCheetah-v5"))
    for task in tasks:
        task.reset(0)
    tasks[1].env.unwrapped.data.qvel[:] = 1e30
    outcomes = lockstep.step([0, 1, 2], np.zeros((3, 6), np.float32))
    assert [outcome.unstable for outcome in outcomes] == [False, True, False]
    with pytest.raises(NotFiniteError, match="reward is nan"):
        lockstep.step([0], np.full((1, 6), np.nan, np.float32))


@pytest.mark.parametrize("name", ["InvertedPendulum-v5", spec("Reach")])
def test_episodes_side_by_side_are_those_played_in_turn(name):
    with Workers(EnvSpec(name), 2) as workers:
        with Task(EnvSpec(name)) as task:
            expected = [play_episode(task, Proportional(), seed) for seed in range(11)]
        assert len({episode.total_reward for episode in expected}) > 1
        for width, count in ((4, 11), (1, 3), (8, 1)):
            assert play(workers, Proportional(), range(count), width) == expected[:count]


@pytest.mark.parametrize("noisy", [False, True])
def test_visits_side_by_side_keep_each_episodes_rows_together(noisy):
    with Workers(EnvSpec(spec("Counter"), {"max_episode_steps": 10}), 0) as workers:
        wide, narrow = (visit(workers, Proportional(), 101, np.random.default_rng(0), noisy, n) for n in (4, 1))
    steps = wide.observations[:, 0]
    assert 101 <= len(steps) <= (101 if noisy else 104)
    assert ((steps[1:] == steps[:-1] + 1) | (steps[1:] == 0)).all()
    assert noisy or np.array_equal(wide.observations, narrow.observations)


def test_workers_switch_off_mujocos_profiler_for_themselves_alone():
    with Workers(EnvSpec("InvertedPendulum-v5"), 1) as workers:
        assert workers.run([profiler_seconds]) == [0]
    with Task(EnvSpec("InvertedPendulum-v5")) as task:
        env = task.env.unwrapped
        mujoco.mj_step(env.model, env.data, 100)
        assert env.data.timer[0].duration > 0

"""Copies that step together give what each gives alone, to the bit."""

import random

import mujoco
import numpy as np
import pytest

from hdedge.runtime import InputError, NotFiniteError
from hdedge.runtime.features import FeatureStream
from hdedge.sim import evaluate
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.envs.independence import copies_are_independent
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.sim.mjcf.batch import steps_on_batch
from hdedge.sim.rollouts.controllers import IdleController
from hdedge.sim.rollouts.episodes import play, play_episode
from hdedge.sim.rollouts.visits import visit
from hdedge.sim.workers import Workers
from support import mjcf_tasks
from support.envs import Proportional, profiler_seconds, spec
from support.models import random_policy

SLED = mjcf_tasks.spec("sled")
SHAKEN = {
    "push": 1.0,
    "mass_scale": "0.8..1.2",
    "friction_scale": "0.5..2",
    "motor_gain": "0.7..1.3",
    "action_delay": "0..2",
    "sensor_delay": "0..2",
    "sensor_noise": 0.01,
    "lost_samples": 0.2,
    "jerk_penalty": 0.1,
}
ALL = np.arange(3)


def started(name, **args):
    env = BatchedEnv(EnvSpec(name, args), 3)
    for copy in ALL:
        env.reset(copy, seed=int(copy))
    return env


@pytest.mark.parametrize(
    ("name", "args", "on_batch"),
    [
        (SLED, {}, True),
        (SLED, SHAKEN, True),
        (mjcf_tasks.spec("on_floats"), SHAKEN, True),
        (mjcf_tasks.spec("with_delayed_sensor"), {}, True),
        (mjcf_tasks.spec("with_memory"), {}, False),
        (mjcf_tasks.spec("steered"), SHAKEN, True),
        (mjcf_tasks.spec("steered_on_floats"), {}, True),
        (mjcf_tasks.spec("ToldFollower"), {"sensor_noise": 0.1}, False),
        ("Hopper-v5", SHAKEN, False),
        (spec("Awkward"), {}, False),
    ],
)
def test_a_copy_plays_as_it_would_alone(name, args, on_batch):
    together, rng = started(name, **args), np.random.default_rng(0)
    assert steps_on_batch(together.env) == on_batch
    alone = [Task(EnvSpec(name, args)) for _ in ALL]
    streams = [FeatureStream(together.interface) for _ in ALL]
    low, high = np.array([(channel.low, channel.high) for channel in together.interface.actions]).T

    def begin(copy, seed):
        if "delayed" in name:  # its start compounds a change to the model, which a batch undoes
            alone[copy] = Task(EnvSpec(name, args))
        streams[copy].reset()
        assert streams[copy].step(alone[copy].reset(seed)).tobytes() == together.features[copy].tobytes()

    for copy in ALL:
        begin(copy, int(copy))
    ends = 0
    for _ in range(300):
        copies = np.sort(rng.choice(3, rng.integers(1, 4), replace=False))
        actions = rng.uniform(low, high, (len(copies), len(low))).astype(np.float32).clip(low, high).astype("f")
        step = together.step(copies, actions)
        for row, copy in enumerate(copies):
            expected = alone[copy].step(actions[row])
            streams[copy].acted(actions[row])
            assert step.observations[row].tobytes() == expected.observation.tobytes()
            assert step.features[row].tobytes() == streams[copy].step(expected.observation, expected.elapsed).tobytes()
            assert (step.rewards[row], step.episodes.get(copy)) == (expected.reward, expected.episode)
            assert np.array_equal(step.truth[row], alone[copy].batched.truth[0])
            if expected.ended:
                ends += 1
                together.reset(copy, 10 + ends)
                begin(copy, 10 + ends)
    assert ends > 10


def test_truth_is_not_observed():
    env = started(SLED)
    step = env.step(ALL, np.ones((3, 1), np.float32))
    assert "x.vel" not in env.interface.names[0] and step.truth.shape == (3, 1) and (step.truth > 0).all()


def test_a_start_that_edits_the_model_edits_its_own_copy_alone():
    env = started(mjcf_tasks.spec("with_edited_model"))
    speeds = env.step(ALL, np.ones((3, 1), np.float32)).truth[:, 0]
    env.reset(0, seed=2)
    assert len(set(speeds)) == 3 and env.step(ALL[:1], np.ones((1, 1), np.float32)).truth[0, 0] == speeds[2]


def test_a_delayed_sensor_reads_the_start():
    env = started(mjcf_tasks.spec("with_delayed_sensor"))
    assert env.observations[:, 0] == pytest.approx(0.2)
    assert env.step(ALL, np.ones((3, 1), np.float32)).observations[:, 0] == pytest.approx(0.2)


@pytest.mark.parametrize("mistake", ["if", "math", "mean"])
def test_a_batched_reward_that_is_not_written_for_arrays_is_explained(mistake):
    with pytest.raises(InputError, match=r"reward.*each value is an array|reward.*\n.*each value is an array"):
        started(mjcf_tasks.spec("miswritten"), mistake=mistake).step(ALL, np.ones((3, 1), np.float32))


def test_a_constant_reward_needs_no_array():
    step = started(mjcf_tasks.spec("miswritten"), mistake="none").step(ALL, np.ones((3, 1), np.float32))
    assert step.rewards.tolist() == [1, 1, 1]


def test_one_copy_blows_up_and_the_others_go_on():
    env = started(SLED, gear=1e12)
    step = env.step(ALL, np.array([[0], [1], [0]], np.float32))
    assert step.unstable.tolist() == [False, True, False] and list(step.episodes) == [1]
    env.reset(1, seed=0)
    assert not env.step(ALL, np.zeros((3, 1), np.float32)).unstable.any()


def test_a_reward_that_is_not_finite_is_refused():
    with pytest.raises(NotFiniteError, match="reward is nan"):
        started("HalfCheetah-v5").step(ALL, np.full((3, 6), np.nan, np.float32))


@pytest.mark.parametrize(
    ("args", "length"), [({}, 40), ({"max_episode_steps": 39}, 39), ({"max_episode_steps": 60}, 60)]
)
@pytest.mark.parametrize("wrapper_limit", [None, 100])
def test_success_is_judged_wherever_the_episode_ends(args, length, wrapper_limit):
    with Workers(EnvSpec(mjcf_tasks.spec("judged"), args | {"wrapper_limit": wrapper_limit}), 0) as workers:
        episodes = play(workers, Proportional(), range(2))
    assert [(episode.length, episode.failed) for episode in episodes] == [(length, True)] * 2


def test_a_wrappers_shorter_limit_is_judged_too():
    with Task(EnvSpec(mjcf_tasks.spec("judged"), {"wrapper_limit": 5})) as task:
        episode = play_episode(task, IdleController(task.interface), 0)
    assert (episode.length, episode.failed) == (5, True)


def test_reaching_a_goal_is_no_failure():
    class Swinging(Proportional):
        def act_batch(self, observations):
            return 1 + np.sign(observations[:, 1:])

    with Task(EnvSpec("MountainCar-v0")) as task:
        episode = play_episode(task, Swinging(), 0)
    assert episode.length < 200 and episode.reached_goal and not episode.failed


@pytest.mark.parametrize("name", ["InvertedPendulum-v5", spec("Reach")])
def test_episodes_side_by_side_are_those_played_in_turn(name):
    with Workers(EnvSpec(name), 2) as workers:
        with Task(EnvSpec(name)) as task:
            expected = [play_episode(task, Proportional(), seed) for seed in range(11)]
        assert len({episode.total_reward for episode in expected}) > 1
        for width, count in ((4, 11), (1, 3), (8, 1)):
            assert play(workers, Proportional(), range(count), width) == expected[:count]


def test_a_policy_with_a_front_end_keeps_a_state_for_each_copy():
    with Task(EnvSpec(SLED, SHAKEN)) as task:
        policy = random_policy(task.interface)
        expected = [play_episode(task, policy, seed) for seed in range(7)]
    with Workers(EnvSpec(SLED, SHAKEN), 1) as workers:
        assert play(workers, policy, range(7)) == expected
    evaluation = evaluate(policy, SLED, env_args=SHAKEN, episodes=7, seed=0)
    assert evaluation.returns == [episode.total_reward for episode in expected] and len(set(evaluation.returns)) == 7


@pytest.mark.parametrize("noisy", [False, True])
def test_visits_side_by_side_keep_each_episodes_rows_together(noisy):
    with Workers(EnvSpec(spec("Counter"), {"max_episode_steps": 10}), 0) as workers:
        steps = visit(workers, Proportional(), 601, np.random.default_rng(0), noisy, width=4).observations[:, 0]
    assert 601 <= len(steps) <= (601 if noisy else 604)
    assert ((steps[1:] == steps[:-1] + 1) | (steps[1:] == 0)).all()


def test_copies_that_share_a_simulator_are_found_and_take_turns():
    assert not copies_are_independent(EnvSpec(spec("SharedWorld")))
    assert all(copies_are_independent(EnvSpec(spec(name))) for name in ("Reach", "Switches", "GlobalDice"))
    with Workers(EnvSpec(spec("SharedWorld")), 0) as workers:
        assert min(episode.total_reward for episode in play(workers, Proportional(), range(6), width=3)) > -100


def test_a_task_that_draws_from_the_global_streams_repeats_and_leaves_them_alone():
    def trace():
        with Task(EnvSpec(spec("GlobalDice"))) as task:
            return [task.reset(3).item(), task.step(np.zeros(1, np.float32)).observation.item()]

    np.random.seed(1), random.seed(1)
    expected = np.random.random(), random.random()
    np.random.seed(1), random.seed(1)
    first = trace()
    assert (np.random.random(), random.random()) == expected
    assert trace() == first


def test_workers_switch_off_mujocos_profiler_for_themselves_alone():
    with Workers(EnvSpec("InvertedPendulum-v5"), 1) as workers:
        assert workers.run([profiler_seconds]) == [0]
    with Task(EnvSpec("InvertedPendulum-v5")) as task:
        env = task.env.unwrapped
        mujoco.mj_step(env.model, env.data, 100)
        assert env.data.timer[0].duration > 0

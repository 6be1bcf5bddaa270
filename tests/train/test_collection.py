"""What is collected, and the returns that are made of it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hdedge.common.float_block import FloatBlock, InputScaler
from hdedge.runtime.interface.heads import Heads
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.workers import Workers
from hdedge.train.algorithms.ppo import estimate_advantages
from hdedge.train.algorithms.priorities import PriorityTree
from hdedge.train.algorithms.replay import Replay, n_step_transitions
from hdedge.train.collection.ahead import AheadBehaviour
from hdedge.train.collection.collector import Collector
from hdedge.train.collection.rollout import Behaviour
from hdedge.train.collection.runner import Runner
from hdedge.train.settings.parsing import make_config
from support.envs import spec


def still_actor(env):
    inputs, outputs = len(env.interface.observations), Heads(env.interface.actions).outputs
    readout = np.zeros((2, outputs), np.float32)
    return FloatBlock(
        InputScaler(np.zeros(inputs), np.ones(inputs), 8), np.ones((inputs, 2)), readout, readout, readout[0]
    )


def collect(name, count, whole_episodes=False, std=1.0):
    env = BatchedEnv(EnvSpec(spec(name)), 3)
    method = Runner.collect_episodes if whole_episodes else Runner.collect_steps
    return method(Runner(env, env.copies, np.random.SeedSequence(0)), Behaviour(still_actor(env), std), count)


@pytest.fixture(scope="module")
def counted():
    return collect("Counter", 100)


def test_no_transition_spans_two_episodes_or_changes_afterwards(counted):
    assert len(counted) == counted.steps == 100
    np.testing.assert_array_equal(counted.next_observations, counted.observations + 1)
    inside = ~counted.run_ends[:-1]
    np.testing.assert_array_equal(counted.observations[1:][inside], counted.next_observations[:-1][inside])
    assert set(counted.next_observations[counted.terminated, 0]) == {3}
    assert counted.run_ends[counted.terminated | (counted.next_observations[:, 0] == 4)].all()


def test_actions_are_stored_as_drawn_and_sent_clipped():
    assert np.abs(collect("Reach", 50, std=3.0).actions).max() > 1  # Reach asserts that it gets none such


def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(counted):
    values, next_values = 10 * counted.observations[:, 0], 10 * counted.next_observations[:, 0]
    returns = values + estimate_advantages(counted, values, next_values, gamma=0.5, gae_lambda=1.0)
    assert set(returns[counted.terminated]) == {3}
    assert set(returns[counted.next_observations[:, 0] == 4]) == {4 + 0.5 * 40}
    assert set(returns[np.flatnonzero(counted.terminated) - 1]) == {2 + 0.5 * 3}


def test_n_step_returns_stop_at_an_episodes_end(counted):
    rows = n_step_transitions(counted, 3, 0.5)
    found = set(zip(rows.states[:, 0], rows.next_states[:, 0], rows.returns, rows.discounts, strict=True))
    assert {(0, 3, 2.75, 0), (0, 3, 2.75, 0.125), (1, 3, 3.5, 0), (1, 4, 4.5, 0.125), (3, 4, 4, 0.5)} <= found
    assert (rows.next_states > rows.states).all()


def test_whole_episodes():
    rollout = collect("Counter", 4, whole_episodes=True)
    assert np.diff([-1, *np.flatnonzero(rollout.run_ends)]).tolist() == [episode.length for episode in rollout.episodes]
    assert len(rollout.episodes) == 4


@pytest.mark.parametrize(("share", "periods"), [(0.1, [10, 20, 10, 20]), (1.0, [10, 20, 30, 40])])
def test_an_episode_past_its_share_of_the_limit_is_given_up(share, periods):
    env = BatchedEnv(EnvSpec("Pendulum-v1"), 1)
    runner = Runner(env, 1, np.random.SeedSequence(0))
    last = None
    for expected in periods:
        rollout = runner.collect_steps(Behaviour(still_actor(env), 1.0), 10, share)
        assert np.array_equal(rollout.observations[0], last) == (expected > 10)
        assert not rollout.episodes and not rollout.terminated.any()
        last = rollout.next_observations[-1]


def test_an_unstable_step_is_not_learned_from():
    rollout = collect("Exploding", 9)
    assert (rollout.steps, len(rollout)) == (9, 6)
    assert all(episode.unstable for episode in rollout.episodes) and not rollout.terminated.any()
    assert rollout.run_ends.tolist() == [False, True] * 3


@pytest.mark.parametrize("capacity", [5, 32, 33, 2000])
def test_priorities_set_the_odds(capacity):
    tree, rows = PriorityTree(capacity), np.array([0, 3, capacity - 1])
    tree.set(np.arange(capacity), 5.0)
    tree.set(np.arange(capacity), 0.0)
    tree.set(rows, np.array([1.0, 2.0, 7.0]))
    drawn, counts = np.unique(tree.draw(20_000, np.random.default_rng(0)), return_counts=True)
    assert drawn.tolist() == rows.tolist()
    assert counts / 20_000 == pytest.approx([0.1, 0.2, 0.7], abs=0.01)


def test_prioritised_replay_wraps_and_undoes_its_bias(counted):
    replay = Replay(make_config({"algo": "td3", "replay_size": 30, "prioritised": True}), 1, 1)
    replay.add(n_step_transitions(counted, 1, 0.9))
    replay.prioritise(np.arange(30), np.linspace(0.1, 5, 30))
    _, places, weights = replay.draw(50_000, 10**6, np.random.default_rng(0))
    assert len(replay) == 30 and places.mean() > 17
    assert np.average(places, weights=weights) == pytest.approx(14.5, abs=0.3)


def test_advantages_follow_their_recursion_in_runs_of_any_length():
    rng = np.random.default_rng(0)
    for length in (1, 2, 7, 64, 300):
        run_ends = np.append(rng.random(length - 1) < 0.02, True)
        rollout = SimpleNamespace(rewards=rng.normal(size=length), run_ends=run_ends, terminated=run_ends)
        values = rng.normal(size=length)
        advantages = estimate_advantages(rollout, values, np.roll(values, -1), 0.99, 0.95)
        following = np.where(run_ends, 0, 0.99 * (np.roll(values, -1) + 0.95 * np.roll(advantages, -1)))
        np.testing.assert_allclose(advantages, rollout.rewards - values + following, atol=1e-9)


def test_a_rollout_played_ahead_has_the_last_call_s_actor_and_its_log_probabilities():
    def behaviour(mean):
        readout = np.zeros((2, outputs), np.float32)
        scaler = InputScaler(np.zeros(inputs), np.ones(inputs), 8)
        actor = FloatBlock(scaler, np.ones((inputs, 2)), readout, readout, np.full(outputs, mean, np.float32))
        return AheadBehaviour(actor, np.full(outputs, 0.01, np.float32))

    with BatchedEnv(EnvSpec(spec("Reach")), 1) as env:
        inputs, outputs = len(env.interface.observations), len(env.interface.actions)
    with Workers(env.spec, 2) as workers:
        collector = Collector(workers, 4, np.random.SeedSequence(0))
        calls = [(0.1, 40, 40), (0.5, 40, 30), (0.9, 30, 0), (-0.5, 20, 0)]
        rollouts = [collector.steps_ahead(behaviour(mean), count, next_count) for mean, count, next_count in calls]

    assert [rollout.steps for rollout in rollouts] == [40, 40, 30, 20]
    for rollout, mean in zip(rollouts, (0.1, 0.1, 0.5, -0.5), strict=True):
        assert rollout.actions.mean() == pytest.approx(mean, abs=0.01)
        expected = torch.distributions.Normal(mean, 0.01).log_prob(torch.tensor(rollout.actions)).sum(1)
        np.testing.assert_allclose(rollout.log_probabilities, expected, atol=1e-3)

"""The parts of each method, against their definitions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hdedge.runtime import ActionChannel
from hdedge.runtime.interface.heads import Heads
from hdedge.sim.envs.batched import Episode
from hdedge.train.algorithms.off_policy import Minibatch
from hdedge.train.algorithms.ppo import standardise
from hdedge.train.algorithms.registry import make_learner
from hdedge.train.algorithms.spg import best_actions
from hdedge.train.collection.noise import draw_noise
from hdedge.train.collection.rollout import Behaviour
from hdedge.train.models.moments import Moments
from hdedge.train.settings.auto import settle
from hdedge.train.settings.parsing import make_config
from support.models import mixed_interface, plain_interface

RNG = np.random.default_rng(0)


def learner_for(interface, **settings):
    config = settle(make_config(settings), interface, is_mjcf_batch=False, allows_many_copies=True)
    learner = make_learner(config, interface, np.random.SeedSequence(0))
    for parameter in learner.actor.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    return learner


@pytest.mark.parametrize("unit_actions", [True, False])
@pytest.mark.parametrize("settings", [{}, {"actor": "mlp"}, {"actor": "mlp", "activation": "norm_relu"}])
def test_a_snapshot_computes_what_its_actor_does(settings, unit_actions):
    interface = replace(mixed_interface(), actions=mixed_interface().actions[:2])
    learner, rows = (
        learner_for(interface, unit_actions=unit_actions, **settings),
        RNG.normal(2, 3, (20, 19)).astype("f"),
    )
    learner.observe(rows)
    expected = learner.actor(learner.tensor(learner.scaler()(rows))).detach()
    np.testing.assert_allclose(learner.snapshot().outputs(rows), expected, atol=1e-4)


def test_adaptive_beta_follows_the_jacobian_and_the_update_sees_it():
    interface = replace(plain_interface(3), actions=(ActionChannel("push", low=-3, high=3),))
    learner, rows = learner_for(interface, preset="reference"), np.array([[1, 2, 3], [0, 50, -1], [4, 4, 4]], "f")
    outputs, factors, average = learner.snapshot().adapt(rows, 0.0, 0.99)

    def raw_mean(observation):
        return 3 * learner.actor(observation.clamp(-10, 10)[None])[0]

    expected = 0.0
    for row, factor in zip(rows, factors, strict=True):
        sensitivity = torch.autograd.functional.jacobian(raw_mean, torch.tensor(row)).norm().log1p().item()
        assert factor == pytest.approx(1 + sensitivity - expected, rel=1e-4)
        expected = 0.99 * expected + 0.01 * sensitivity
    assert average == pytest.approx(expected, rel=1e-4)
    in_update = learner.actor(torch.tensor(rows).clamp(-10, 10) * torch.tensor(factors)[:, None])
    np.testing.assert_allclose(outputs, in_update.detach(), atol=1e-5)


def test_mixed_heads_add_their_log_probabilities_and_entropies():
    learner, outputs = learner_for(mixed_interface()), torch.randn(6, 15)
    heads, behaviour = (
        Heads(mixed_interface().actions),
        Behaviour(SimpleNamespace(outputs=lambda x: x, squash=False), 2.0),
    )
    actions = torch.tensor(behaviour.sample(outputs.numpy(), heads, draw_noise(heads, len(outputs), RNG)))
    std, distributions = learner.distribution.log_std.exp(), torch.distributions
    parts = [
        distributions.Normal(outputs[:, 0], std[0]),
        distributions.Categorical(logits=outputs[:, 1:12]),
        distributions.Normal(outputs[:, 12], std[1]),
        distributions.Categorical(logits=outputs[:, 13:]),
    ]
    log_probability, entropy = learner.distribution(outputs, actions)
    torch.testing.assert_close(log_probability, sum(part.log_prob(a) for part, a in zip(parts, actions.T, strict=True)))
    torch.testing.assert_close(entropy, sum(part.entropy().mean() for part in parts))
    many = behaviour.sample(outputs[:1].numpy().repeat(20_000, 0), heads, draw_noise(heads, 20_000, RNG))
    assert np.bincount(many[:, 1].astype(int)) / 20_000 == pytest.approx(parts[1].probs[0].numpy(), abs=0.015)


@pytest.mark.parametrize(("score", "ranks"), [("task", [-1, 1]), ("return", [1, -1])])
def test_group_relative_advantage(score, ranks):
    episodes = [Episode(9.0, 3, False, False, score=1.0), Episode(2.0, 2, False, False, score=5.0)]
    rollout, gae = SimpleNamespace(episodes=episodes), RNG.normal(size=5)
    learner = learner_for(plain_interface(), algo="gpro", score=score)
    expected = standardise(0.65 * standardise(gae) + 0.35 * np.repeat(ranks, [3, 2]))
    np.testing.assert_allclose(learner.weigh(gae, rollout), expected)
    assert not learner.weigh(
        np.full(5, 0.1), SimpleNamespace(episodes=[episodes[0], replace(episodes[0], length=2)])
    ).any()


@pytest.mark.parametrize("chunk_rows", [1, 100, 10**6])
def test_the_search_finds_the_critics_best_in_any_chunks(chunk_rows):
    learner = learner_for(plain_interface(), algo="spg", samples=20, chunk_rows=chunk_rows)
    x, own, replayed, scored = torch.randn(16, 4), torch.zeros(16, 2), torch.rand(16, 2), []
    first = learner.critics.first
    learner.critics.first = lambda *rows: scored.append(first(*rows)) or scored[-1]

    best = best_actions(learner, Minibatch(x, replayed), own, 0)

    assert sum(map(len, scored)) == 22 * 16 and max(map(len, scored)) <= max(chunk_rows, 32)
    torch.testing.assert_close(first(x, best), torch.cat(scored).view(22, 16).amax(0))


def test_sac_wants_less_entropy_as_its_run_goes_on():
    learner = learner_for(plain_interface(), algo="sac", steps=1000, noise=0.4, final_noise=0.1)
    for steps, spread in ((0, 0.4), (500, 0.2), (1000, 0.1), (1064, 0.1)):
        expected = 2 * torch.distributions.Normal(0.0, spread).entropy().item()
        assert learner.target_entropy(steps) == pytest.approx(expected, abs=1e-5)


def test_sac_alone_begins_with_short_episodes():
    sac, td3 = (learner_for(plain_interface(), algo=algo, steps=1000) for algo in ("sac", "td3"))
    assert [sac.episode_share(steps) for steps in (0, 50, 100, 900)] == pytest.approx([0.1, 0.1**0.5, 1, 1])
    assert td3.episode_share(0) == 1


def test_statistics_keep_a_small_signal_and_survive_a_constant():
    rows, moments = np.column_stack([1e5 + RNG.uniform(0, 1, 1000), np.full(1000, 7.3)]).astype("f"), Moments(2)
    for part in np.array_split(rows, 7):
        moments.add(part)
    scaler = moments.scaler(8)
    assert scaler(rows).std(0) == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(("is_mjcf_batch", "envs", "critic_share"), [(False, 16, 1.0), (True, 128, 0.5)])
def test_a_long_run_takes_more_copies_and_fewer_critic_epochs_on_an_mjcf_task(is_mjcf_batch, envs, critic_share):
    config = make_config({"steps": 1_000_000, "workers": 1})
    config = settle(config, plain_interface(), is_mjcf_batch=is_mjcf_batch, allows_many_copies=True)
    assert (config.envs, config.critic_share) == (envs, critic_share)

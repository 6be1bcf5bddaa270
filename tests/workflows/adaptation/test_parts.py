"""Packets, the journal, the schedule, and the learner's use of the contract."""

import io
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.common.adaptation.controller import ResidualController
from hdedge.common.adaptation.journal import Journal, JournalEntry
from hdedge.common.adaptation.packet import pack, receive, unpack
from hdedge.common.adaptation.schedule import Schedule
from hdedge.common.adaptation.settings import AdaptSettings
from hdedge.common.adaptation.setup import Setup
from hdedge.export.search.residual import shrink_residual
from hdedge.runtime import ActionChannel, Channel, CheckError, FrontEnd, InputError, Interface, LastAction, Reading
from hdedge.runtime.format.model import Residual
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.contract import Contract
from hdedge.runtime.policy import Policy
from hdedge.train.algorithms.replay import n_step_transitions
from hdedge.train.residual import ResidualTD3, episode_rollout
from hdedge.train.settings.config import ResidualConfig
from support.models import random_policy

INTERFACE = Interface((Channel("a"), Channel("b")), (ActionChannel("u", low=0, high=4), ActionChannel("v")))
CONTRACT = Contract([0.5, 0], [-0.5, -1], [0.75, 1])
QUICK = settings(max_examples=100, deadline=None, derandomize=True, database=None)


def episode(number, phase, total=1.0, broken="", weights=None):
    rows, steps = np.zeros((11, 2), np.float32), np.full(10, total / 10, np.float32)
    return JournalEntry(number, phase, 0, rows, rows, rows[1:], steps, 0 * steps, False, broken, 0, 0.0, weights)


def learner(**changes):
    return ResidualTD3(ResidualConfig(replay_size=1000, **changes), 2, CONTRACT, np.random.SeedSequence(0))


@QUICK
@given(st.lists(st.floats(width=32, allow_nan=False), max_size=20), st.text(), st.data())
def test_a_packet_comes_back_whole_or_not_at_all(numbers, text, data):
    packet = pack({"text": text, "nested": [{"array": np.array([numbers], np.float32)}]})
    tree = receive(io.BytesIO(packet))
    assert tree["text"] == text and tree["nested"][0]["array"].tolist() == [numbers]
    at = data.draw(st.integers(0, len(packet) - 1))
    assert receive(io.BytesIO(packet[:at])) is None
    with pytest.raises(InputError):
        unpack(packet[:at] + bytes([packet[at] ^ 1 << data.draw(st.integers(0, 7))]) + packet[at + 1 :])


def test_the_journal_refuses_a_gap_and_damage(tmp_path):
    journal = Journal(tmp_path)
    for number in range(3):
        journal.append(episode(number, "baseline"))
    first, second, _ = sorted(tmp_path.glob("journal/*"))
    second.unlink()
    with pytest.raises(InputError, match=r"0000001\.episode does not exist"):
        list(Journal(tmp_path))
    first.write_bytes(first.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"0000000\.episode: it is cut short"):
        list(Journal(tmp_path))


def test_the_schedule_refuses_what_is_out_of_turn_and_keeps_the_best():
    plan = AdaptSettings(steps=100, warm_up_steps=10, critic_steps=10, eval_every=10, eval_episodes=1)
    schedule = Schedule(Setup("", INTERFACE, CONTRACT, plan, {}, {}, {}, False, "", 10))
    for wrong, message in [(episode(1, "baseline"), "episode 0 was due"), (episode(0, "online"), "baseline was due")]:
        with pytest.raises(InputError, match=message):
            schedule.add(wrong)
    script = [
        ("baseline", -100, "cut"),
        ("baseline", 10),
        ("warm_up",),
        ("critic",),
        ("online",),
        ("evaluation", 12, "", {"good": 1}),
        ("online",),
        ("evaluation", 8, "", {"bad": 1}),
        ("online",),
        ("evaluation", 9.5, "", {"nearly": 1}),
    ]
    went_back = []
    for number, entry in enumerate(script):
        assert schedule.next_phase == entry[0] or number == 7
        went_back.append(schedule.add(episode(number, *entry)))
    assert np.flatnonzero(went_back).tolist() == [7] and schedule.next_phase is None
    assert (schedule.state.base_return, schedule.state.best_weights) == (10, {"good": 1})
    with pytest.raises(InputError, match="past the budget"):
        schedule.add(episode(10, "online"))


def test_no_return_reaches_across_a_missed_period():
    inputs, gaps = np.arange(6.0)[:, None], np.array([0, 0, 1, 0, 0], bool)
    moves = n_step_transitions(episode_rollout(inputs, np.zeros((5, 1)), np.ones(5), gaps), 5, 1.0)
    assert np.hstack([moves.states, moves.next_states]).tolist() == [[0, 2], [1, 2], [3, 5], [4, 5]]


def test_the_learner_applies_the_contract_and_freezes_its_normaliser():
    rng, residual = np.random.default_rng(0), learner(minibatch=8, updates_per_step=0.5)
    inputs = np.hstack([rng.normal(5, [3, 0], (41, 2)), rng.uniform(-1, 1, (41, 2))]).astype(np.float32)
    rollout = episode_rollout(inputs, inputs[1:, 2:3], rng.normal(size=40), np.zeros(40, bool))
    residual.warm_up(rollout)
    scaler = residual.scaler()
    residual.learn(replace(rollout, observations=10 * rollout.observations), 80)

    assert residual.updates.done == 40 and not residual.snapshot().outputs(inputs).any()
    assert np.array_equal(residual.scaler().inv_scale, scaler.inv_scale) and scaler.inv_scale[1] == np.float32(1000)
    r = rng.uniform(-1, 1, (41, 1)).astype(np.float32)
    applied = residual.applied(torch.tensor(scaler(inputs)), torch.tensor(r))
    assert applied.numpy() == pytest.approx(CONTRACT.combine(inputs[:, 2:], r)[:, :1])


@pytest.mark.parametrize("actor", ["hd", "mlp"])
def test_going_back_restores_a_residual_and_unsound_weights_are_refused(actor):
    trained, fresh, x = learner(actor=actor), learner(actor=actor), np.random.default_rng(0).normal(size=(5, 4))
    trained.actor_optimizer.weights.normal_(std=0.1)
    fresh.go_back(trained.snapshot())
    assert fresh.snapshot().outputs(x) == pytest.approx(trained.snapshot().outputs(x), abs=1e-4)

    controller = ResidualController(INTERFACE, CONTRACT, random_policy(INTERFACE))
    controller.use(good := asdict(trained.snapshot()))
    kept = controller.residual
    trained.actor_optimizer.weights[0] = np.nan
    for bad in (asdict(trained.snapshot()), good | {"squash": False}, {"phi": 1}):
        with pytest.raises(CheckError, match="refused"):
            controller.use(bad)
    assert controller.residual is kept


def test_the_export_acts_as_the_controller_did_when_the_front_end_reads_the_last_action():
    interface = replace(INTERFACE, front_end=FrontEnd([Reading("a"), LastAction("u")]))
    base, residual, rng = random_policy(interface, 4), learner(D=8), np.random.default_rng(0)
    residual.observations.add(rng.normal(size=(99, 4)))
    residual.actor.w_re.data.normal_()
    controller = ResidualController(interface, CONTRACT, base)
    controller.use(asdict(residual.snapshot()))
    observations = rng.normal(size=(300, 2)).astype(np.float32)
    actions, inputs, _ = map(np.array, zip(*map(controller.step, observations), strict=True))

    block, _ = shrink_residual(controller.residual, CONTRACT, inputs, {8: [16]}, 0, lambda _: None)
    exported = Policy(encode(replace(base.model, residual=Residual(block, CONTRACT)))).act_batch(observations)
    assert np.median(np.abs(exported - actions)) < 2e-3 < np.abs(base.act_batch(observations) - actions).mean() / 20

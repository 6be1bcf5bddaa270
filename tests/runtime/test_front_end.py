"""What each feature means, and that the kernel and its twin agree on every bit of it."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.runtime import (
    ActionChannel,
    Angle,
    Channel,
    FrontEnd,
    InputError,
    Interface,
    LastAction,
    NotFiniteError,
    Policy,
    Reading,
    Tilt,
    Velocity,
)
from hdedge.runtime.features import FeatureStream
from hdedge.runtime.format.policy_file import decode, encode
from hdedge.runtime.twin import Twin, actions_from_levels
from support.models import mixed_interface, plain_interface, random_model, wild_observations, with_every_feature

PLAIN = plain_interface(3, 2)


@pytest.fixture(params=["c", "numpy"])
def backend(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr("hdedge.runtime.features.Kernel", None)
    return request.param


def features_of(features, *columns, history=1):
    stream, rows = FeatureStream(replace(PLAIN, front_end=FrontEnd(features, history))), np.zeros((len(columns[0]), 3))
    rows[:, : len(columns)] = np.transpose(columns)
    return np.array([stream.step(row) for row in rows.astype(np.float32)])


def test_a_reading_with_its_history(backend):
    found = features_of([Reading("obs0", 1, -2), Reading("obs1")], [2, 3, 4, 5], [7, 8, 9, 10], history=3)
    assert found.dtype == np.float32
    assert found.tolist() == [[-2, 7] * 3, [-4, 8, -2, 7, -2, 7], [-6, 9, -4, 8, -2, 7], [-8, 10, -6, 9, -4, 8]]


def test_an_angle_is_precise_far_from_zero(backend):
    counts = np.concatenate([np.arange(-2400, 2400, 3), 2**24 - np.arange(600), np.arange(600) - 2**24])
    angles = -(counts - 100.5) * 2 * np.pi / 2400
    found = features_of([Angle("obs0", 2400, 100.5, -1)], counts)
    np.testing.assert_allclose(found, np.transpose([np.sin(angles), np.cos(angles)]), atol=1e-6)
    np.testing.assert_allclose(features_of([Angle("obs0")], [1.0]), [[np.sin(1), np.cos(1)]], atol=1e-6)


def test_a_velocity_starts_at_zero_takes_the_short_way_and_is_smoothed(backend):
    kinds = [Velocity("obs0", 0.5), Velocity("obs0", wrap=4096), Velocity("obs0", wrap=4096, smoothing=0.75)]
    found = features_of(kinds, [4090, 4094, 2, 4094])
    assert found.T.tolist() == [[0, 200, -204_600, 204_600], [0, 400, 400, -400], [0, 100, 175, 31.25]]


def test_tilt_without_the_gyro_is_atan2(backend):
    angles = np.linspace(-3.14, 3.14, 500)
    found = features_of(
        [Tilt("obs0", ("obs1", "obs2"), smoothing=0)], angles, 9.8 * np.sin(angles), 9.8 * np.cos(angles)
    )
    np.testing.assert_allclose(found[:, 0], angles, atol=2e-5)
    assert features_of([Tilt("obs0", ("obs1", "obs2"))], [0, 0]).tolist() == [[0], [0]]  # in free fall


def test_tilt_follows_whole_turns_through_noise_and_a_biased_gyro(backend):
    angles, noise = 1 + 0.03 * np.arange(600), np.random.default_rng(0).normal(0, 0.1, (2, 600))
    gyro = np.full(600, np.degrees(3.0) + 1)
    found = features_of(
        [Tilt("obs0", ("obs1", "obs2"), np.pi / 180)], gyro, np.sin(angles) + noise[0], np.cos(angles) + noise[1]
    )
    assert np.abs(found).max() <= np.float32(np.pi)
    assert np.abs(np.angle(np.exp(1j * (found[:, 0] - angles))))[150:].max() < 0.04


def test_the_last_action_starts_neutral_and_stays_within_one(backend):
    actions = (
        ActionChannel("safe", "", 0, 10, safe=2.5),
        ActionChannel("zero", "", -1, 3),
        ActionChannel("middle", "", 2, 4),
        ActionChannel("gear", "", 1, 5, discrete=True),
    )
    stream = FeatureStream(
        Interface((Channel("x"),), actions, front_end=FrontEnd([LastAction(a.name) for a in actions]))
    )
    for _ in range(2):
        assert stream.step(np.zeros(1)).tolist() == [-0.5, -0.5, 0, -1]
        stream.acted([10, -3e38, 2.5, 4])
        assert stream.step(np.zeros(1)).tolist() == [1, -1, -0.5, 0.5]
        stream.reset()


def test_what_is_not_finite_is_refused_and_leaves_the_state_alone(backend):
    interface, rows = with_every_feature(PLAIN), wild_observations(3, 3)
    stream, undisturbed = FeatureStream(interface), FeatureStream(interface)
    policy, other = (Policy(encode(random_model(interface)), backend) for _ in range(2))
    for row in rows:
        assert stream.step(row).tobytes() == undisturbed.step(row).tobytes()
        assert policy.act(row).tobytes() == other.act(row).tobytes()
        for refuse, value in ((stream.step, [0, np.nan, 0]), (policy.act, [np.inf, 0, 0]), (stream.acted, [0, np.nan])):
            with pytest.raises(NotFiniteError):
                refuse(np.float32(value))


def test_a_pickled_stream_goes_on_from_where_it_was(backend):
    stream, rows = FeatureStream(with_every_feature(PLAIN)), wild_observations(2, 3)
    stream.step(rows[0])
    stream.acted(np.float32([0.5, -0.25]))
    assert pickle.loads(pickle.dumps(stream)).step(rows[1]).tobytes() == stream.step(rows[1]).tobytes()


def test_without_a_front_end_the_readings_are_the_features():
    row = np.arange(5, dtype=np.float32)
    assert pickle.loads(pickle.dumps(FeatureStream(plain_interface(5)))).step(row) is row
    assert FeatureStream(PLAIN.with_base_action_inputs()).step(row).tolist() == [0, 1, 2]


def test_a_policy_reads_the_streams_features_and_can_be_told_of_another_action(backend):
    interface = with_every_feature(mixed_interface())
    model, stream = random_model(interface), FeatureStream(interface)
    policy, twin = Policy(encode(model), backend), Twin(model)
    for step, row in enumerate(wild_observations(40, 19)):
        action = policy.act(row)
        expected = actions_from_levels(twin.heads, twin.levels(twin.base.scale(stream.step(row)[None])))
        assert action.tobytes() == expected.tobytes()
        if step % 3 == 0:
            policy.acted(action := np.float32([step / 4, 2, 1e5, 1]))
        stream.acted(action)


channels, numbers = st.sampled_from(PLAIN.names[0]), st.floats(-(2.0**40), 2.0**40, width=32)
turns, shares = st.floats(2.0**-20, 2.0**40, width=32), st.floats(0, 1, exclude_max=True, width=32)
any_feature = st.one_of(
    st.builds(Reading, channels, numbers, numbers),
    st.builds(Angle, channels, turns, numbers, st.sampled_from([-1, 1])),
    st.builds(Velocity, channels, numbers, turns | st.just(0), shares),
    st.builds(Tilt, channels, st.tuples(channels, channels), numbers, shares),
    st.builds(LastAction, st.sampled_from(PLAIN.names[1])),
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(any_feature, min_size=1, max_size=6), st.integers(1, 4), st.integers(1, 2**32 - 1))
def test_any_front_end_is_stored_whole_stays_finite_and_has_the_same_bits_in_c(features, history, period_us):
    interface = replace(PLAIN, period_us=period_us, front_end=FrontEnd(features, history))
    model = random_model(interface, 1)
    assert decode(encode(model)).model.interface == interface
    assert Interface.from_json(json.loads(json.dumps(interface.to_json()))) == interface
    stream, twin = FeatureStream(interface), Twin(model).front_end
    for row, elapsed in zip(wild_observations(30, 5, period_us), [1, 1, 2, 3, 1, 65535] * 5, strict=True):
        found = stream.step(row[:3], elapsed)
        assert found.tobytes() == twin.features(row[:3], elapsed).tobytes() and np.abs(found).max() < 2.0**41
        stream.acted(row[3:])
        twin.acted(row[3:])


def test_a_robot_need_not_know_the_front_end():
    interface = with_every_feature(PLAIN)
    assert not interface.differences(PLAIN) and interface.to_bytes() == PLAIN.to_bytes()
    assert (PLAIN.feature_count, interface.feature_count) == (3, 30)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(PLAIN, front_end=FrontEnd([Angle("ob1")])), "Did you mean 'obs1'"),
        (lambda: replace(PLAIN, front_end=FrontEnd([LastAction("obs0")])), "needs an action channel"),
        (lambda: replace(PLAIN, period_us=0, front_end=FrontEnd([Velocity("obs0")])), "control period"),
        (lambda: Interface((Channel("x"),) * 2, PLAIN.actions, front_end=FrontEnd([Reading("x")])), "several"),
        (lambda: replace(PLAIN, front_end=[Reading("obs0")]), "must be a FrontEnd"),
        (lambda: FrontEnd(["obs0"]), "list of features"),
        (lambda: FrontEnd([]), "1 to 4096"),
        (lambda: FrontEnd([Angle("x")] * 33, 64), "1 to 4096"),
        (lambda: FrontEnd([Angle("x")], 0), "history"),
        (lambda: FrontEnd.from_json({"features": [{"kind": "Next"}], "history": 1}), "malformed"),
        (lambda: Reading(0), "by its name"),
        (lambda: Reading("x", scale=np.nan), "scale must be a finite"),
        (lambda: Angle("x", -2400), "per_turn"),
        (lambda: Angle("x", sign=2), "sign"),
        (lambda: Velocity("x", wrap=-1), "wrap"),
        (lambda: Velocity("x", smoothing=1 - 1e-9), "smoothing"),
        (lambda: Tilt("x", "ab"), "two channels"),
    ],
)
def test_a_faulty_front_end_is_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        make()

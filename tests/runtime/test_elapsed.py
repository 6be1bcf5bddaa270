"""After lost samples, the front end follows the time that really passed, on every backend."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.firmware_bridge.codegen.c_source import c_sources
from hdedge.runtime import Angle, FrontEnd, InputError, LastAction, Policy, Reading, Stuck, Tilt, Velocity
from hdedge.runtime.backends.onnx_engine import open_session
from hdedge.runtime.features import FeatureBatch, FeatureStream
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.layout import ArrayLayout
from support.models import plain_interface, random_policy, wheel_policy, with_every_feature

PLAIN = plain_interface(3, 2)
KEPT = [0, 1, 2, 4, 5, 11, 12, 15, 16]  # the periods whose samples arrive


def features_at(periods, features, sample, history=1):
    stream = FeatureStream(replace(PLAIN, front_end=FrontEnd(features, history)))
    gaps = np.diff(periods, prepend=-1)
    return np.array([stream.step(np.float32(sample(at)), gap) for at, gap in zip(periods, gaps, strict=True)])


@pytest.mark.parametrize("speed", [7, -7, 100, -100])
def test_a_steady_speed_stays_steady_even_if_a_gap_hides_whole_turns(speed):
    found = features_at(KEPT, [Velocity("obs0", -0.5, wrap=256)], lambda at: [speed * at % 256, 0, 0])
    np.testing.assert_allclose(found[1:], -50 * speed, rtol=1e-6)


def test_smoothing_keeps_its_time_constant():
    features = [Velocity("obs0", smoothing=0.8), Tilt("obs1", ("obs0", "obs2"), smoothing=0.9)]

    def sample(at):
        return [at, 0, at]  # the accelerometer's angle steps from 0 to 45°

    np.testing.assert_allclose(
        features_at(KEPT, features, sample), features_at(range(17), features, sample)[KEPT], 1e-5
    )


def test_tilt_integrates_the_gyro_over_the_gap():
    found = features_at(KEPT, [Tilt("obs0", ("obs1", "obs2"))], lambda at: [5, np.sin(at / 20), np.cos(at / 20)])
    np.testing.assert_allclose(found[:, 0], np.array(KEPT) / 20, atol=1e-4)


@pytest.mark.parametrize("history", [2, 4, 8])
def test_frames_stay_one_period_apart(history):
    features = [Reading("obs0"), Angle("obs0", per_turn=400), Tilt("obs0", ("obs1", "obs2"), smoothing=0)]

    def sample(at):
        return [at, np.sin(2.8 + at / 20), np.cos(2.8 + at / 20)]  # the tilt passes π in the longest gap

    unbroken = features_at(range(17), features, sample, history)
    np.testing.assert_allclose(features_at(KEPT, features, sample, history), unbroken[KEPT], atol=2e-3)


def test_the_frames_of_a_gap_have_the_action_that_was_held():
    stream = FeatureStream(replace(PLAIN, front_end=FrontEnd([LastAction("action0")], history=4)))
    for action, elapsed in ((0.25, 1), (0.5, 1)):
        stream.step(np.zeros(3), elapsed)
        stream.acted([action, 0])
    assert stream.step(np.zeros(3), elapsed=3).tolist() == [0.5, 0.5, 0.5, 0.25]


@pytest.mark.parametrize("backend", ["c", "numpy", "onnx"])
@pytest.mark.parametrize("layout", [None, ArrayLayout((1, 1))])
def test_a_lost_sample_does_not_reverse_a_wheel(backend, layout):
    model = wheel_policy(speed=6500, wrap=65536).model
    wheel = Policy(encode(replace(model, interface=replace(model.interface, action_layout=layout))))
    policy = Policy(wheel.data, backend, to_onnx(wheel))
    policy.act([0], 9)  # the first step has no past
    steady = [policy.act([65]), policy.act([195], 2), policy.act([390], elapsed=np.uint8(3)), policy.act([520], 2.0)]
    np.testing.assert_allclose(np.ravel(steady), 0.1, atol=0.01)
    assert policy.act([650]).item() == pytest.approx(-1)


@pytest.mark.parametrize("backend", ["c", "numpy"])
def test_elapsed_must_be_a_whole_number_of_periods(backend):
    policy = Policy(wheel_policy(speed=6500, wrap=65536).data, backend)
    for elapsed in (0, -1, 1.5, 0.02, np.nan, np.inf, "2", None):
        with pytest.raises(InputError, match="whole number of periods"):
            policy.act([0], elapsed)
    for call in (lambda: policy.act(), lambda: policy.act([0], 1, 1), lambda: policy.act([0], periods=1)):
        with pytest.raises(TypeError):
            call()
    policy.act([0])
    assert policy.act([65], 10**30) == 1  # it has all but stopped


def test_the_graph_takes_a_gap_for_each_row_or_one_for_all_or_none():
    policy = random_policy(with_every_feature(PLAIN, history=4), 4)
    session = open_session(to_onnx(policy))
    assert [each.name for each in session.get_inputs()] == ["obs", "state"]
    rng = np.random.default_rng(0)
    batch = FeatureBatch(policy.interface, 6)
    copies = np.arange(6)
    state = np.zeros((6, policy.interface.front_end.state_size), np.float32)
    for gaps in [None, None, [1, 2, 3, 4, 9, 70_000], [2], [3, 1, 1, 2, 5, 1], None]:
        rows = rng.normal(size=(6, 3)).astype(np.float32)
        feed = {"obs": rows, "state": state}
        if gaps:
            feed["elapsed"] = np.array(gaps, np.int64)[:, None]
        actions, state = session.run(["actions", "next_state"], feed)
        expected = batch.step(copies, rows, np.broadcast_to(gaps or 1, 6))
        batch.acted(copies, actions)
        np.testing.assert_allclose(state[:, : expected.shape[1]], expected, atol=1e-5)


BUNDLE_USER = r"""
#include <stdio.h>
#include "wheel.h"

int main(void) {
    const float readings[] = {0, 65, 195, 195, 195}, applied = 0.75f;
    const uint16_t gaps[] = {1, 1, 2, 3, 2};
    float action;
    int i;
    if (wheel_init()) return 1;
    for (i = 0; i < 5; i++) {
        const int tripped = wheel_check_trips(readings + i, &applied, gaps[i]);
        if (wheel_act_after(readings + i, &action, gaps[i]) || wheel_acted(&applied)) return 1;
        printf("%.9g %d\n", action, tripped != 0);
    }
    if (!wheel_check_trips(readings, &applied, 1)) return 2; /* it latches */
    wheel_reset();
    return wheel_check_trips(readings, &applied, 1);
}
"""


def test_the_bundles_c_takes_gaps_and_applied_actions_and_checks_trips(tmp_path):
    front_end = FrontEnd([Velocity("obs0", 1e-4), LastAction("action0")])
    trips = [Stuck("obs0", "action0", seconds=0.05)]
    policy = random_policy(replace(plain_interface(1, 1), front_end=front_end, trips=trips), 8)
    for name, text in (c_sources(policy, "wheel") | {"main.c": BUNDLE_USER}).items():
        (tmp_path / name).write_text(text)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsanitize=undefined"]
    subprocess.run(["cc", *flags, "main.c", "wheel.c", "-o", "user"], cwd=tmp_path, check=True)
    lines = subprocess.run([tmp_path / "user"], capture_output=True, text=True, check=True).stdout.splitlines()
    actions, tripped = np.loadtxt(lines, np.float32).T
    assert tripped.tolist() == [0, 0, 0, 0, 1]
    for action, reading, gap in zip(actions, [0, 65, 195, 195, 195], [1, 1, 2, 3, 2], strict=True):
        assert policy.act([reading], gap) == action
        policy.acted([0.75])

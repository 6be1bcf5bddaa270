"""Set-points in the interface, in the policy file and in each backend."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.firmware_bridge.codegen.project_sources import interface_id
from hdedge.runtime import (
    Channel,
    CheckError,
    FrontEnd,
    InputError,
    Interface,
    NotFiniteError,
    OutOfRange,
    Policy,
    Reading,
    SetPoint,
    Stuck,
)
from hdedge.runtime.features import FeatureBatch, FeatureStream
from hdedge.runtime.format import policy_file
from support.commands import hdedge
from support.models import FORMS, plain_interface, random_model, random_policy, steered, walking, with_every_feature

ROBOT = plain_interface(3, 2)
STEERED = steered(ROBOT)
SPEED = SetPoint("speed", -1, 1)


def test_a_robot_does_not_know_of_them():
    assert STEERED.sensors == ROBOT.observations and STEERED.with_set_points(()) == ROBOT
    assert (STEERED.to_bytes(), interface_id(STEERED)) == (ROBOT.to_bytes(), interface_id(ROBOT))
    assert "set_points" not in ROBOT.to_json()


def test_they_come_between_the_sensors_and_a_bases_action():
    interface = STEERED.with_base_action_inputs()
    assert interface.names[0][2:6] == ["obs2", "speed", "height", "base.action0"]
    assert interface == steered(ROBOT.with_base_action_inputs())
    assert interface.feature_names == ["obs0", "obs1", "obs2", "speed", "height"]


def test_a_task_matches_with_other_ranges_but_not_with_sensors_in_their_place():
    narrower = STEERED.with_set_points([replace(each, high=0.5) for each in STEERED.set_points])
    assert not STEERED.differences(narrower)
    assert STEERED.differences(replace(STEERED, set_points=())) == [
        "set-points: expected ['speed', 'height'], found none"
    ]


def test_each_feature_has_a_name_of_its_own():
    names = walking(ROBOT, history=2).feature_names
    assert names[:6] == ["gravity.x", "gravity.y", "gravity.z", "action0.last", "clock.sin", "clock.cos"]
    assert names[-3:] == ["action1.last[-1]", "speed", "height"]
    interface = with_every_feature(ROBOT)
    assert len(set(interface.feature_names)) == interface.feature_count
    twice = replace(ROBOT, front_end=FrontEnd([Reading("obs0"), Reading("obs0", 1)]))
    assert twice.feature_names == ["obs0.scaled", "obs0.scaled.2"]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: SetPoint("top speed", 0, 1), "no space"),
        (lambda: SetPoint("a=b", 0, 1), "no space"),
        (lambda: SetPoint("speed", 1, 1), "below high"),
        (lambda: SetPoint("speed", 0, np.inf), "finite"),
        (lambda: SetPoint("speed", "0", 1), "finite"),
        (lambda: SetPoint("height", 0.1, 0.2), "Give rest="),
        (lambda: SetPoint("speed", 0, 1, stale="stop"), "'rest' or 'hold'"),
        (lambda: SetPoint("speed", 0, 1, rate=0), "above 0"),
        (lambda: SetPoint("speed", 0, 1, tracks=""), "channel's name"),
        (lambda: replace(ROBOT, set_points=SPEED), "must be a list"),
        (lambda: ROBOT.with_set_points(SPEED), "must be a list"),
        (lambda: ROBOT.with_set_points(["speed"]), "must be a list"),
        (lambda: replace(ROBOT, set_points=[SPEED]), "must end with the set-points"),
        (lambda: Interface((Channel("speed"),), ROBOT.actions, set_points=[SPEED]), "at least one sensor"),
        (lambda: ROBOT.with_set_points([SPEED, SPEED]), "name of another"),
        (lambda: ROBOT.with_set_points([SetPoint(f"s{i}", 0, 1) for i in range(33)]), "up to 32"),
        (lambda: replace(STEERED, front_end=FrontEnd([Reading("speed")])), "by itself"),
        (lambda: replace(STEERED, trips=[OutOfRange(Reading("speed"), 0, 1)]), "by itself"),
        (lambda: replace(STEERED, trips=[Stuck("speed", "action0")]), "by itself"),
        (lambda: replace(STEERED, period_us=0), "needs a control period"),
    ],
)
def test_refusal_says_why(make, reason):
    with pytest.raises(InputError, match=reason):
        make()


@st.composite
def set_point_lists(draw):
    number = st.floats(-(2.0**39), 2.0**39, width=32)
    text = st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=8)
    set_points = []
    for name in draw(st.lists(text, min_size=1, max_size=4, unique=True)):
        low, rest, high = sorted(draw(st.lists(number, min_size=3, max_size=3, unique=True)))
        rules = {
            "unit": draw(text | st.just("")),
            "tracks": draw(text | st.none()),
            "stale": draw(st.sampled_from(["rest", "hold"])),
            "rate": draw(st.floats(2.0**-10, 2.0**10) | st.none()),
        }
        set_points.append(SetPoint(name, low, high, rest=rest, **rules))
    return set_points


@settings(max_examples=30, derandomize=True, deadline=None)
@given(set_point_lists(), st.booleans())
def test_any_come_back_from_json_and_from_a_file(set_points, has_outside_base):
    interface = (ROBOT.with_base_action_inputs() if has_outside_base else ROBOT).with_set_points(set_points)
    assert Interface.from_json(interface.to_json()) == interface
    assert random_policy(interface, 2, residual=2).interface == interface


@pytest.mark.parametrize("backend", ["c", "numpy", "onnx"])
@pytest.mark.parametrize("form", ["steered", "steered with both", "steered outside base"])
def test_they_steer_and_are_clipped_and_must_be_finite(form, backend):
    exported = Policy(policy_file.encode(FORMS[form](ROBOT, 8)))
    policy = Policy(exported.data, backend, to_onnx(exported))

    def act(speed, height):
        row = np.full(len(policy.interface.observations), 0.1, np.float32)
        row[3:5] = speed, height
        policy.reset()
        return policy.act_batch(np.tile(row, (17, 1))).tolist()

    assert act(2, 0.1) == act(2.2, -3e38) and act(-2.5, 0.6) == act(-1e9, 0.9)
    assert act(2, 0.1) != act(1, 0.1) != act(1, 0.5)
    with pytest.raises(NotFiniteError, match="'height' is nan"):
        act(0, np.nan)


@pytest.mark.parametrize("has_kernel", [True, False])
@pytest.mark.parametrize("has_outside_base", [True, False])
@pytest.mark.parametrize("front_end", [None, FrontEnd([Reading("obs1", scale=2)], history=2)])
def test_training_gets_them_clipped_and_with_no_history(front_end, has_outside_base, has_kernel, monkeypatch):
    if not has_kernel:
        monkeypatch.setattr("hdedge.runtime.features.Kernel", None)
    interface = replace(STEERED.with_base_action_inputs() if has_outside_base else STEERED, front_end=front_end)
    rows = np.float32([[1, 2, 3, 0, 0.25, 9, 9], [4, 5, 6, -7, 0.5, 9, 9]])[:, : len(interface.observations)]
    stream, batch = FeatureStream(interface), FeatureBatch(interface, 1)
    expected = [10, 4, -2.5, 0.5] if front_end else [4, 5, 6, -2.5, 0.5]
    assert [stream.step(row).tolist() for row in rows][1] == expected
    assert [batch.step(np.arange(1), row[None]).tolist() for row in rows][1] == [expected]


def test_a_damaged_section_is_refused_or_harmless():
    sections = policy_file.split_sections(policy_file.encode(random_model(STEERED, 2)))
    good, rng = sections[b"SETP"], np.random.default_rng(0)
    payloads = [good[:length] for length in range(len(good))] + [struct.pack("<H", 65535) + good[2:]]
    for payload in payloads:
        with pytest.raises(InputError):
            Policy(policy_file.join_sections(sections | {b"SETP": payload}))
    for _ in range(200):
        payload = bytearray(good)
        payload[rng.integers(len(good))] = rng.choice([0, 0x7F, 0xFF, rng.integers(256)])
        data = policy_file.join_sections(sections | {b"SETP": bytes(payload)})
        try:
            assert Policy(data).checksum == zlib.crc32(data[:-4])  # the C loader takes whatever Python does
        except (InputError, CheckError):
            continue


def test_inspect_shows_them(tmp_path):
    (tmp_path / "policy.hde").write_bytes(random_policy(walking(ROBOT), 2).data)
    lines = [line.split() for line in hdedge("inspect", tmp_path / "policy.hde").stdout.splitlines()]
    assert ["speed", "m/s", "-2.5", "to", "2", "0", "rest", "4", "velocity.x"] in lines
    assert ["height", "0.1", "to", "0.6", "0.25", "hold", "no", "limit"] in lines

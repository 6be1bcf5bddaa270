"""Rest poses, and the names of channels."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.project_sources import interface_id, robot_file
from hdedge.runtime import ActionChannel, Channel, FrontEnd, InputError, Interface, LastAction, Policy
from hdedge.runtime.backends._kernel import Kernel
from hdedge.runtime.features import FeatureStream
from hdedge.runtime.format.policy_file import join_sections, split_sections
from support.models import random_policy, servo_interface

REMEMBERING = servo_interface(front_end=FrontEnd([LastAction("elbow"), LastAction("wrist")]))


def without_rests(interface):
    return replace(interface, actions=tuple(replace(action, rest=None) for action in interface.actions))


def test_the_rest_pose_is_neutral_and_a_numeric_safe_action_stays_the_boards():
    held = ActionChannel("elbow", low=-2, high=2, safe="hold", rest=1.25)
    parked = replace(held, safe=-0.5)
    assert (held.neutral, held.safe_value, parked.neutral, parked.safe_value) == (1.25, 1.25, 1.25, -0.5)
    written = robot_file(Interface((Channel("x"),), (held, parked), 10_000), board_named("native"))
    assert "{HDE_SAFE_HOLD, 1.25f, 0}" in written and "{HDE_SAFE_VALUE, -0.5f, 0}" in written


@pytest.mark.parametrize("backend", ["c", "numpy"])
def test_the_rest_pose_is_the_first_last_action(backend):
    assert FeatureStream(REMEMBERING).step(np.zeros(2)).tolist() == [0.625, 0.5]
    policy, told = (random_policy(each, backend=backend) for each in (REMEMBERING, without_rests(REMEMBERING)))
    from_zero = told.act(np.zeros(2))
    told.acted([1.25, 2])
    assert policy.act(np.zeros(2)).tolist() == told.act(np.zeros(2)).tolist() != from_zero.tolist()


@pytest.mark.parametrize("interface", [REMEMBERING, servo_interface()])
def test_rest_poses_are_stored_and_no_robot_needs_to_know_them(interface):
    assert random_policy(interface).interface == interface
    assert Interface.from_json(json.loads(json.dumps(interface.to_json()))) == interface
    earlier = without_rests(interface)
    assert not earlier.differences(interface) and "rest" not in json.dumps(earlier.to_json())
    assert (earlier.to_bytes(), interface_id(earlier)) == (interface.to_bytes(), interface_id(interface))


@pytest.mark.parametrize("rests", [(2.5, 0), (np.inf, 0), (0,), (0, 0, 0)])
def test_both_loaders_refuse_malformed_rest_poses(rests):
    sections = split_sections(random_policy(REMEMBERING).data)
    data = join_sections(sections | {b"REST": struct.pack(f"<{len(rests)}f", *rests)})
    with pytest.raises(InputError, match="rest pose"):
        Policy(data, "numpy")
    with pytest.raises(ValueError, match="status 6"):
        Kernel(data, None, None, None)


@pytest.mark.parametrize("settings", [{"rest": 1.5}, {"rest": np.nan}, {"rest": "0"}, {"rest": 0, "discrete": True}])
def test_a_rest_pose_is_a_number_within_the_bounds(settings):
    with pytest.raises(InputError, match="rest pose"):
        ActionChannel("elbow", **settings)


def test_a_servos_place_is_its_reading_in_its_own_unit():
    interface = servo_interface()
    assert interface.position_channels == [1, None]
    assert replace(interface, actions=(ActionChannel("elbow.pos", rest=0),)).position_channels == [1]
    assert without_rests(interface).position_channels == [None, None]
    assert replace(interface, observations=(Channel("elbow.pos", "count"),)).position_channels == [None, None]


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (["x", "y", "x"], ["a"], "observation channels 0 and 2 are both named 'x'"),
        (["x"], ["a", "a"], "action channels 0 and 1 are both named 'a'"),
        (["x", ""], ["a"], "observation channel 1 has an empty name"),
        (["x"], [" "], "action channel 0 has an empty name"),
    ],
)
def test_an_empty_or_repeated_name_is_refused_in_a_new_task_and_opens_in_a_file(observations, actions, message):
    interface = Interface(tuple(map(Channel, observations)), tuple(map(ActionChannel, actions)))
    with pytest.raises(InputError, match=message):
        interface.require_distinct_names()
    assert random_policy(interface).interface == interface


def test_a_reading_and_a_motor_may_share_a_name():
    assert Interface((Channel("wheel"),), (ActionChannel("wheel"),)).require_distinct_names() is None

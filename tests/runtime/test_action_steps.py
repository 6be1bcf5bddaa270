"""Position servos whose action is a step from their last target."""

from dataclasses import replace

import numpy as np
import pytest

from hdedge.common.adaptation.controller import ResidualController
from hdedge.common.adaptation.settings import make_contract
from hdedge.export.publish.onnx_writer import to_onnx
from hdedge.runtime import FrontEnd, InputError, LastAction, Policy, Reading
from hdedge.runtime.features import FeatureStream
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.heads import ActionMap
from support.models import mixed_interface, random_model, random_policy, servo_interface, wild_observations

SERVOS = servo_interface().with_action_steps({"elbow": 0.25, "wrist": 0.5})


def always_rising(backend):
    model = random_model(SERVOS, 2)
    block = replace(model.base, readout=model.base.readout * 0, bias=np.full(2, 2**30, np.int32))
    policy = Policy(encode(replace(model, base=block)))
    return Policy(policy.data, backend, to_onnx(policy))


@pytest.mark.parametrize("backend", ["c", "numpy", "onnx"])
def test_steps_start_at_the_joint_or_at_rest_and_go_on_from_what_was_applied(backend):
    policy = always_rising(backend)
    assert policy.act_batch([[0, -1]] * 3).tolist() == [[-0.75, 2.5], [-0.5, 3], [-0.25, 3]]
    policy.acted([1, -1])
    assert policy.act([0, -1], 5).tolist() == [1.25, -0.5]
    policy.reset()
    assert policy.act([0, -7]).tolist() == [-1.75, 2.5]


def test_no_reading_and_no_residual_makes_a_longer_step():
    actions = random_policy(SERVOS, 16, residual=8).act_batch(wild_observations(2000, 2))
    longest = np.abs(np.diff(actions, axis=0)).max(0)
    np.testing.assert_allclose(longest, [0.25, 0.5], rtol=0.11)
    assert (longest <= np.array([0.25, 0.5]) + 1e-6).all() and (actions >= [-2, -1]).all() and (actions <= [2, 3]).all()


def test_training_takes_the_same_steps_from_the_features():
    policy, stream, action_map = always_rising("c"), FeatureStream(SERVOS), ActionMap(SERVOS)
    for row in np.float32([[0, 0.3]] * 9):
        features, action = stream.step(row), policy.act(row)
        np.testing.assert_allclose(action_map.to_actions(np.float32([1, 7]), features), action, atol=1e-6)
        stream.acted(action)
    unit = np.float32([-0.5, -0.25])
    np.testing.assert_allclose(action_map.to_unit(action_map.to_actions(unit, features), features), unit, atol=1e-5)


def test_adaptation_starts_out_as_its_base():
    base = random_policy(SERVOS, 8)
    controller = ResidualController(SERVOS, make_contract({}, SERVOS), base)
    for row in np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32):
        action = base.act(row)
        np.testing.assert_allclose(controller.step(row).action, action, atol=1e-5)
        controller.acted(action)
    with pytest.raises(InputError, match="Use --limit"):
        make_contract({"high": {"wrist": 2.5}}, SERVOS)


def test_the_policy_reads_each_last_target_once():
    assert SERVOS.feature_names == ["elbow.vel.scaled", "elbow.pos.scaled", "elbow.last", "wrist.last"]
    remembering = servo_interface(front_end=FrontEnd([LastAction("wrist"), Reading("elbow.pos")], history=2))
    stepping = remembering.with_action_steps({"wrist": 0.1})
    assert stepping.feature_names == remembering.feature_names and stepping.front_end.targets
    assert stepping.with_action_steps({}) == remembering
    assert not stepping.with_base_action_inputs().front_end.targets


@pytest.mark.parametrize(
    ("steps", "reason"), [({"gear": 1}, "discrete"), ({"drive": 0}, "at least"), ({"driv": 1}, "'drive'")]
)
def test_refusal_says_why(steps, reason):
    with pytest.raises(InputError, match=reason):
        mixed_interface().with_action_steps(steps)

"""What is read from a MuJoCo model: its controls, their rests and names, and the files that it is made of."""

import math
from dataclasses import replace

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from hdedge.runtime import InputError, Interface, Stuck
from hdedge.sim import MujocoTask
from hdedge.sim.envs.fit import interface_for
from hdedge.sim.envs.make import make_env
from hdedge.sim.envs.spaces import interface_of
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.mjcf.files import model_files
from hdedge.sim.mjcf.model import all_sources, load_model
from support.commands import hdedge
from support.models import random_policy

ARM = """<mujoco><option gravity="0 0 0" integrator="implicitfast"/>
<extension><plugin plugin="mujoco.pid"/></extension>
<worldbody><body><joint name="hip" ref="{ref}"/><geom size="0.1"/>
<body pos="0 0 1"><joint name="rail" type="slide"/><geom size="0.1"/>
<body pos="0 0 1"><joint name="ball" type="ball"/><geom size="0.1"/></body></body></body></worldbody>
<tendon><fixed name="both"><joint joint="hip" coef="0.5"/><joint joint="rail" coef="2"/></fixed></tendon>
<default><general ctrlrange="-2 2"/></default>
<actuator>{actuators}</actuator><sensor>{sensors}</sensor><keyframe>{key}</keyframe></mujoco>"""
KEY = '<key qpos="0.6 0.2 0.8 0.6 0 0"/>'
DC = 'motorconst="0.1" resistance="1"'
SERVO = '<position name="hip" joint="hip" kp="5"/>'


@pytest.fixture
def arm(tmp_path):
    def make(actuators, key=KEY, ref=0, sensors="", **options):
        (tmp_path / "arm.xml").write_text(ARM.format(actuators=actuators, key=key, ref=ref, sensors=sensors))
        return MujocoTask(tmp_path / "arm.xml", lambda observation, action: 0.0, **options)

    return make


def rests(env):
    return [channel.rest for channel in interface_of(env).actions]


@pytest.mark.parametrize(
    ("actuator", "expected"),
    [
        (SERVO, [0.6]),
        ('<position joint="hip" kp="5" gear="3" timeconst="0"/>', [1.8]),
        ('<position tendon="both" kp="5"/>', [0.7]),
        ('<general joint="rail" gainprm="0.4" biastype="affine" biasprm="0 -100" ctrlrange="0 255"/>', [50]),
        ('<pid joint="hip" kp="5" velrange="-1 1"/>', [0.6, None]),
        (f'<dcmotor joint="rail" {DC} input="pos" controller="3 0 1"/>', [0.2]),
        ('<plugin joint="hip" plugin="mujoco.pid"><config key="kp" value="4"/></plugin>', [0.6]),
        ('<orientation joint="ball" kp="2"/>', [2 * math.acos(0.8), 0, 0]),
        ('<orientation joint="ball" kp="2" input="quat"/>', [0.8, 0.6, 0, 0]),
    ],
)
def test_a_servo_at_its_rest_keeps_the_model_at_its_keyframe(arm, actuator, expected):
    env = arm(actuator, start=lambda model, data, rng: None)
    assert rests(env) == pytest.approx(expected, abs=1e-6)
    idle = np.array([channel.neutral for channel in interface_of(env).actions])
    env.reset(seed=0)
    for _ in range(25):
        env.step(idle)
    assert env.data.qpos == pytest.approx(env.model.key_qpos[0], abs=1e-4)


@pytest.mark.parametrize(
    "actuator",
    [
        '<motor joint="hip"/>',
        '<velocity joint="hip" kv="2"/>',
        '<intvelocity joint="hip" actrange="-1 1"/>',
        f'<dcmotor joint="hip" {DC}/>',
    ],
)
def test_a_motor_that_sets_no_place_has_no_rest(arm, actuator):
    assert rests(arm(actuator)) == [None]


def test_a_rest_is_the_start_with_no_keyframe_and_stays_within_the_bounds(arm):
    assert rests(arm(SERVO, key="", ref=30)) == pytest.approx([math.radians(30)])
    assert rests(arm('<position joint="hip" ctrlrange="-1 0.1"/>')) == pytest.approx([0.1])


def test_a_rest_is_in_the_units_of_the_action_or_else_unknown(arm):
    one = np.float32(1)
    assert rests(gym.wrappers.RescaleAction(arm(SERVO), 0 * one, one)) == pytest.approx([0.65])
    env = arm(SERVO)
    assert rests(gym.wrappers.TransformAction(env, lambda action: action + 0.6, env.action_space)) == [None]
    env.action_space = gym.spaces.Box(-1, 1, (1,))
    assert rests(env) == [None]


def test_controls_are_named_for_their_actuators_and_inputs(arm):
    env = arm(
        f'<dcmotor name="brake" joint="hip" {DC} input="none"/>'
        '<pid name="hip" joint="hip" input="pos vel ff" velrange="-3 3" ffrange="-4 4"/>'
        '<motor joint="rail"/><motor joint="rail"/>'
    )
    actions = [(channel.name, channel.high) for channel in interface_of(env).actions]
    assert actions == [("hip.pos", 2), ("hip.vel", 3), ("hip.ff", 4), ("rail#3", 2), ("rail#4", 2)]


def test_an_input_with_no_range_is_named_with_its_attribute(arm):
    with pytest.raises(InputError, match=r"'knee\.vel' has no ctrlrange.*velrange"):
        arm('<pid name="knee" joint="hip"/>')


def test_weights_made_with_the_wrong_names_get_a_warning(arm):
    env = arm(f'<dcmotor name="brake" joint="hip" {DC} input="none"/><pid name="hip" joint="hip" velrange="-3 3"/>')
    interface = interface_of(env)

    def named(*names):
        actions = tuple(replace(each, name=name) for each, name in zip(interface.actions, names, strict=True))
        return replace(interface, actions=actions)

    with pytest.warns(UserWarning, match="wrong or repeated names"):
        assert interface_for(named("brake", "hip"), env, interface, "arm") == interface
    with pytest.raises(InputError, match="does not match"):
        interface_for(named("hip.vel", "hip.pos"), env, interface, "arm")


def test_no_two_channels_of_a_model_have_one_name(arm):
    env = arm(SERVO, sensors='<jointvel name="hip.pos" joint="hip"/>')
    names = [source.channel.name for source in all_sources(env.model)]
    assert names == ["hip.pos", "hip.pos#0", "rail.pos", "hip.vel", "rail.vel"]


def test_a_time_step_that_was_changed_afterwards_changes_the_period(arm):
    env = arm(SERVO)
    env.model.opt.timestep /= 2
    assert interface_of(env).period_us == 10_000


def test_trips_come_from_the_attribute_if_it_holds_any(arm):
    env = arm(SERVO)
    env.trips = [Stuck("hip.pos", "hip")]
    assert interface_of(env).trips == (Stuck("hip.pos", "hip"),)
    env.trips = 3
    assert interface_of(env).trips == ()


def asset(name):
    return f'<asset><model name="part" file="{name}"/></asset>'


@pytest.mark.parametrize(
    "files",
    [
        {"robot.xml": asset("robot.xml")},
        {"robot.xml": "<!-- MuJoCo allows -- here -->" + asset("parts/../robot.xml"), "parts/other.xml": ""},
        {"robot.xml": asset("parts/arm.xml"), "parts/arm.xml": asset("../robot.xml")},
        {"robot.xml": '<include file="parts/arm.xml"/>', "parts/arm.xml": asset("robot.xml")},
        {"robot.xml": asset("parts/arm.xml"), "parts/arm.xml": asset("arm.xml")},
        {"robot.xml": '<include file="robot.xml"/>'},
    ],
)
def test_a_model_that_is_part_of_itself_is_refused(files, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"<mujoco>{text}</mujoco>")
    with pytest.raises(InputError, match="part of itself"):
        load_model(tmp_path / "robot.xml")


def test_a_cycle_exits_2_wherever_the_model_is_named(tmp_path):
    model = tmp_path / "robot.xml"
    model.write_text(f"<mujoco>{asset('robot.xml')}</mujoco>")
    assert "robot.xml → robot.xml" in hdedge("new", model, "--out", tmp_path / "task", status=2).stderr
    with pytest.raises(InputError, match="part of itself"):
        make_env(EnvSpec("Hopper-v5", {"xml_file": str(model)}))


def test_a_part_that_is_used_twice_is_no_cycle(arm, tmp_path):
    arm(SERVO)
    (tmp_path / "wheel.xml").write_text("<mujoco/>")
    parts = '<!-- two -- of them --><asset><model name="a" file="wheel.xml"/><model name="b" file="wheel.xml"/></asset>'
    model = tmp_path / "robot.xml"
    model.write_text(f'<mujoco><include file="arm.xml"/>{parts}</mujoco>')
    assert isinstance(load_model(model), mujoco.MjModel)
    assert model_files(model) == ({model, tmp_path / "arm.xml", tmp_path / "wheel.xml"}, True)


@pytest.mark.parametrize(
    "actuator",
    [
        '<position joint="hip" kp="5" timeconst="0.1"/>',
        '<intvelocity joint="hip" kp="5" gear="2" actrange="-2 2"/>',
        '<pid joint="hip" kp="5" ki="1" input="pos" slewmax="1"/>',
        f'<dcmotor joint="rail" {DC} input="pos" controller="3 1 1 1"/>',
        '<position joint="hip" kp="5" delay="0.05" nsample="10"/>',
    ],
)
def test_a_servo_that_remembers_its_target_does_not_start_with_a_swing(arm, actuator):
    env = arm(actuator, start=lambda model, data, rng: None)
    idle = np.array([channel.neutral for channel in interface_of(env).actions])
    env.reset(seed=0)
    for _ in range(25):
        env.step(idle)
        assert env.data.qpos == pytest.approx(env.model.key_qpos[0], abs=1e-4)


@pytest.mark.parametrize(
    ("actuator", "sensors", "reading", "gear", "on_board"),
    [
        (SERVO, "", None, 1, 0),
        ('<position name="motor" joint="rail"/>', "", "rail.pos", 1, 1),
        (SERVO, '<jointvel name="speed" joint="hip"/><jointpos name="angle" joint="hip"/>', "angle", 1, 1),
        ('<position name="hip" joint="hip" gear="3"/>', "", None, 3, None),
        ('<position name="hip" tendon="both"/>', "", "", 1, None),
    ],
)
def test_a_servo_knows_how_its_place_is_read_and_a_policy_keeps_that(arm, actuator, sensors, reading, gear, on_board):
    interface = interface_of(arm(actuator, sensors=sensors))
    assert (interface.actions[0].reading, interface.actions[0].gear) == (reading, gear)
    assert interface.position_channels == [on_board]
    assert random_policy(interface).interface == Interface.from_json(interface.to_json()) == interface

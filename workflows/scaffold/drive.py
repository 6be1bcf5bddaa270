"""A task in which a robot on wheels or legs moves at the speeds that it is told."""

import math
from typing import Any

import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...sim.mjcf.controls import Control, controls_of, driven_joints, joint_of
from ...sim.mjcf.model import Source, sensor_names, sensor_sources
from .anatomy import UP, Anatomy, Limb
from .channels import has_encoder, position_source, speed_source
from .draft import Draft, rounded
from .motors import GRAVITY, cruising_speed
from .rigging import Imu, add_site, ensure_imu, floor_height
from .task_text import HZ, TaskText, indented, observe_block, safe_action_block, span_block, stuck_lines

_MOST_TILT = 0.8  # rad
_LEG_SPAN = 0.5  # rad
_STEERING_SPAN = 0.6
_IDLE_SPAN = 0.01  # of its range, for a servo that does not move the robot
_WHEELED_OPTIONS = "--D 64 --steps 500k --set gamma=0.98"
_LEGGED_OPTIONS = "--D 64 --steps {millions:g}M --set gamma=0.97"
_MOTORS_A_MILLION = 8  # training takes a million steps for each so many motors of legs

_TEMPLATE = '''\
"""The robot moves at the speeds that it is given. Train with: hdedge train task.py:make {train_options}"""

from pathlib import Path

import numpy as np

from hdedge.runtime import {imports}

MODEL = Path(__file__).parent / {model!r}
CENTRE = {centre!r}  # a site in the model, with x forward and z up
LOWEST = {lowest}  # m: the height of that site below which the robot has fallen
MOST_TILT = {most_tilt}  # rad

SET_POINTS = [
{set_points}]

# What the real robot must measure.
{observe}

# What the policy makes of that.
GYRO = {gyro}
ACCEL = {accel}
FRONT_END = FrontEnd(
    [
        Gravity(GYRO, ACCEL),
        *(Reading(name) for name in OBSERVE if name not in ACCEL),
{features}    ]
)

{spans}

{safe}

# The robot stops if it tips over, or if a reading stays still while its motor is driven hard.
TRIPS = [
{trips}]

# How the real robot may differ from the model. Each episode draws its own values.
PERTURBATIONS = {{
    "mass_scale": "0.8..1.2",
    "friction_scale": "0.7..1.3",
    "action_delay": "0..1",
    "push": 0.2,
    "sensor_noise": dict.fromkeys(GYRO, 0.01) | dict.fromkeys(ACCEL, 0.1),
    "gyro_bias": 0.02,
    "jerk_penalty": 0.1,
}}
{gait}

def reward(observation, action):
    """Each value is an array, with an entry for each simulated copy of the robot, so use NumPy and no `if`."""
    terms = {{
        each.name: rewards.closeness(observation[each.name] - observation[each.tracks], width=each.high / 2)
        for each in SET_POINTS
    }}
    terms["upright"] = 0.5 * rewards.closeness(tilt(observation), width=MOST_TILT / 4)
{gait_term}    return terms


def tilt(observation):
    return np.arccos(np.clip(observation[CENTRE + ".up.z"], -1, 1))


def terminated(observation):
    return (tilt(observation) > MOST_TILT) | (observation[CENTRE + ".pos.z"] < LOWEST)


def make(render_mode=None):
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        batched=True,
        hz={hz},
        max_episode_steps=500,
        observe=OBSERVE,
        truth=[CENTRE + name for name in (".vel", ".angvel", ".up", ".pos.z")]{foot_truth},  # not for the policy
        front_end=FRONT_END,
        set_points=SET_POINTS,
        action_span=ACTION_SPAN,
        safe_action=SAFE_ACTION,
        trips=TRIPS,
        perturbations=PERTURBATIONS,
        render_mode=render_mode,
    )
'''

_GAIT = '''
# The height of each foot's site, and the half of the clock's cycle in which that foot swings.
FEET = {{
{feet}}}
FOOT_DOWN = {down}  # m
FOOT_LIFT = {lift}


def gait(observation):
    """The feet take turns to rise while the robot is told to move."""
    lift = FOOT_LIFT * np.any([observation[each.name] != 0 for each in SET_POINTS], axis=0)
    wanted = {{foot: FOOT_DOWN + rewards.swing(half * observation["clock.sin"], lift) for foot, half in FEET.items()}}
    return rewards.closeness(*(observation[foot] - wanted[foot] for foot in FEET), width=FOOT_LIFT)
'''


def _axes_of(model: Any, sensor: str) -> list[Source]:
    return sensor_sources(model)[model.sensor_adr[sensor_names(model).index(sensor)] :][:3]


def _tilt_lines(model: Any, data: Any, imu: Imu) -> list[str]:
    """A trip about each of the IMU's two axes that are nearest to level, however it is mounted."""
    site = model.sensor_objid[sensor_names(model).index(imu.gyro)]
    up = UP @ data.site_xmat[site].reshape(3, 3)
    lines = []
    for axis in sorted(np.argsort(np.abs(up))[:2].tolist()):
        first, second, scale = (axis + 1) % 3, (axis + 2) % 3, 1
        if up[second] < up[first]:  # this order keeps the angle away from ±π, where it wraps
            first, second, scale = second, first, -1
        level = round(math.atan2(up[first], up[second]), 2)
        tilt = f"Tilt(GYRO[{axis}], (ACCEL[{first}], ACCEL[{second}]), scale={scale})"
        limits = f"{level} - MOST_TILT, {level} + MOST_TILT" if level else "-MOST_TILT, MOST_TILT"
        lines.append(f"OutOfRange({tilt}, {limits}),")
    return lines


def _gait_text(draft: Draft, anatomy: Anatomy, legs: list[Limb]) -> str:
    """Adds a site at each foot. Neighbours swing in turn, which is a walk, a trot or a tripod gait."""
    left = np.cross(UP, anatomy.forward())
    lines = []
    for side in (1, -1):
        own = [leg for leg in legs if ((leg.end - anatomy.centre) @ left > 0) == (side > 0)]
        for index, leg in enumerate(sorted(own, key=lambda leg: -leg.end @ anatomy.forward())):
            name = f"{'left' if side > 0 else 'right'}_foot{index + 1}"
            place = np.array([*leg.end[:2], anatomy.points_of(leg.body)[:, 2].min()])
            site = add_site(draft, anatomy, name, leg.body, place)
            lines.append(f"{site + '.pos.z'!r}: {side * (-1) ** index},")
    lift = rounded(0.15 * min(anatomy.length_of(leg) for leg in legs), 2)
    return _GAIT.format(feet=indented(lines), down=round(_ground(anatomy), 3) + 0.0, lift=lift)


def _ground(anatomy: Anatomy) -> float:
    floor = floor_height(anatomy.model, anatomy.data)
    return anatomy.lowest if floor is None else floor


def _set_points(anatomy: Anatomy, legs: list[Limb]) -> dict[str, tuple[float, str, str]]:
    """Each one's largest value, its unit, and the end of the name of the channel that follows it."""
    speed = cruising_speed(anatomy)
    if legs:
        speed = 0.25 * math.sqrt(GRAVITY * anatomy.length_of(legs[0]))
    turn = min(2 * speed / anatomy.size, 1.0 if legs else 2.0)
    found = {"speed": (rounded(speed, 1), "m/s", ".vel.x")}
    # A leg steps sideways by a hinge that points forward.
    if legs and np.abs(anatomy.data.xaxis[legs[0].joints] @ anatomy.forward()).max() > 0.5:
        found["sideways"] = (rounded(speed / 2, 1), "m/s", ".vel.y")
    return found | {"turn": (rounded(turn, 1), "rad/s", ".angvel.z")}


def _steers(anatomy: Anatomy, joint: int) -> bool:
    carries_wheel = any(joint in anatomy.chain_to(wheel.body) for wheel in anatomy.wheels)
    is_hinge = anatomy.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
    return carries_wheel and is_hinge and anatomy.is_upright(joint) and not anatomy.balances()


def _span(anatomy: Anatomy, control: Control, legs: list[Limb]) -> float:
    model = anatomy.model
    joint = joint_of(model, control.actuator)
    travel = control.high - control.low
    if joint is None or any(joint in leg.joints for leg in legs):
        is_hinge = joint is not None and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
        return _LEG_SPAN if is_hinge else rounded(travel / 4, 2)
    return _STEERING_SPAN if _steers(anatomy, joint) else rounded(_IDLE_SPAN * travel, 1)


def drive_task(draft: Draft, model_path: str) -> TaskText:
    """Adds an IMU, and sites at the robot's centre and its feet."""
    imu = ensure_imu(draft)
    anatomy = Anatomy(*draft.compile())
    legs = anatomy.legs(may_be_splayed=True)
    driven = driven_joints(anatomy.model)
    wheels = [wheel.joint for wheel in anatomy.wheels if wheel.joint in driven]
    if not wheels and not any(joint in driven for leg in legs for joint in leg.joints):
        raise InputError(
            f"{draft.source} has no driven wheels or legs to stand on, with z up. For an arm, use --task reach."
        )
    kind = f"walks on {len(legs)} legs" if legs else f"{'balances' if anatomy.balances() else 'rolls'} on wheels"
    forward = ", ".join(f"{round(value, 2) + 0.0:g}" for value in anatomy.forward())
    centre = add_site(draft, anatomy, "centre", anatomy.root, anatomy.centre)
    notes = [f"The robot {kind}, and forward is ({forward}). Turn the site {centre!r} to change that."]
    if not legs and any(_steers(anatomy, joint) for joint in driven):
        notes.append("It steers its wheels, so it may follow `turn` only while it moves.")
    gait = _gait_text(draft, anatomy, legs) if legs else ""

    model, data = draft.compile()
    controls = controls_of(model)
    spans = {control.name: _span(anatomy, control, legs) for control in controls if control.rest is not None}
    idle = [each for each in controls if spans.get(each.name, math.inf) <= 2 * _IDLE_SPAN * (each.high - each.low)]
    active = [control for control in controls if control not in idle]
    servos = {joint_of(model, control.actuator) for control in controls if control.rest is not None}
    joints = [joint for joint in driven if has_encoder(model, joint)]
    joints = [joint for joint in joints if joint not in {joint_of(model, control.actuator) for control in idle}]
    gyro, accel = _axes_of(model, imu.gyro), _axes_of(model, imu.accel)
    observed = gyro + accel + [position_source(model, joint) for joint in joints if joint not in wheels]
    observed += [speed_source(model, joint) for joint in joints if joint in wheels or joint not in servos]

    features = [f"    LastAction({control.name!r})," for control in active]
    if legs:
        hz = rounded(0.25 * math.sqrt(GRAVITY / anatomy.length_of(legs[0])) + 0.5, 2)
        features.append(f"    Clock({hz}),")
    imports = "FrontEnd, Gravity, LastAction, OutOfRange, Reading, SetPoint, Stuck, Tilt, rewards"
    set_points = {draft.new_name(name): each for name, each in _set_points(anatomy, legs).items()}
    millions = max(round(len(active) / _MOTORS_A_MILLION, 1), 1)
    options = _LEGGED_OPTIONS.format(millions=millions) if legs else _WHEELED_OPTIONS
    text = _TEMPLATE.format(
        model=model_path,
        train_options=options,
        imports=f"Clock, {imports}" if legs else imports,
        hz=HZ,
        centre=centre,
        lowest=round(_ground(anatomy) + (anatomy.centre[2] - anatomy.lowest) / 2, 3),
        most_tilt=_MOST_TILT,
        set_points=indented(
            f'SetPoint({name!r}, {-top}, {top}, unit="{unit}", tracks=CENTRE + "{tracks}", rate={2 * top}),'
            for name, (top, unit, tracks) in set_points.items()
        ),
        observe=observe_block(observed),
        gyro=tuple(source.channel.name for source in gyro),
        accel=tuple(source.channel.name for source in accel),
        features=indented(features),
        spans=span_block(spans),
        safe=safe_action_block(controls),
        trips=indented(_tilt_lines(model, data, imu) + stuck_lines(model, active, observed)),
        gait=gait,
        gait_term='    terms["gait"] = gait(observation)\n' if legs else "",
        foot_truth=" + list(FEET)" if legs else "",
    )
    return TaskText(text, observed, notes=notes, set_points=tuple(set_points), train_options=options)

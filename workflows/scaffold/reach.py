"""A task in which an arm moves its tip to where it is told."""

import math
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from ...sim.mjcf.controls import Control, controls_of, driven_joints, joint_of
from ...sim.mjcf.names import joint_name
from .anatomy import Anatomy
from .channels import position_source, speed_source
from .draft import Draft, rounded
from .motors import with_followers
from .poses import Workspace, workspace
from .rigging import add_site, floor_height
from .task_text import HZ, TaskText, indented, observe_block, safe_action_block, span_block, stuck_lines

_TOLERANCE = 0.04  # of the arm's length
_IDLE_SPAN = 0.01  # of its range, for a servo that does not move the tip
_TRAIN_OPTIONS = "--D 64 --steps 500k --set gamma=0.9"

_TEMPLATE = '''\
"""The arm moves its tip to the place that it is given. Train with: hdedge train task.py:make {train_options}"""

from pathlib import Path

import numpy as np

from hdedge.runtime import SetPoint, Stuck, rewards

MODEL = Path(__file__).parent / {model!r}
TIP = {tip!r}  # a site in the model
TOLERANCE = {tolerance}  # m

# In the world's frame. The tip can reach all of this box, so train again if you move the site or widen the box.
SET_POINTS = [
{set_points}]

# What the policy reads. The real robot must measure all of it.
{observe}

{spans}

{safe}

# The robot stops if a reading stays still while its motor is driven hard, as when the arm is blocked.
TRIPS = [
{trips}]

# How the real robot may differ from the model. Each episode draws its own values.
PERTURBATIONS = {{
    "mass_scale": "0.8..1.2",
    "friction_scale": "0.7..1.3",
    "action_delay": "0..1",
    "push": 0.2,
    "sensor_noise": 0.002,
    "jerk_penalty": 0.5,
}}


def distance(observation):
    """Each value is an array, with an entry for each simulated copy of the robot, so use NumPy and no `if`."""
    return np.sqrt(sum((observation[each.name] - observation[each.tracks]) ** 2 for each in SET_POINTS))


def reward(observation, action):
    return {{
        "near": 1 / (1 + distance(observation) / (4 * TOLERANCE)),
        "there": rewards.closeness(distance(observation), width=TOLERANCE),
    }}


def succeeded(observation):
    """Whether the episode ends with the tip at its place."""
    return distance(observation) < TOLERANCE


def make(render_mode=None):
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        batched=True,
        hz={hz},
        max_episode_steps=250,
        observe=OBSERVE,
        set_points=SET_POINTS,
        action_span=ACTION_SPAN,
        safe_action=SAFE_ACTION,
        trips=TRIPS,
        perturbations=PERTURBATIONS,
        succeeded=succeeded,
        render_mode=render_mode,
    )
'''


def _set_point_lines(space: Workspace, names: list[str], length: float) -> list[str]:
    lines = []
    for axis, name in zip(space.axes, names, strict=True):
        low = math.ceil(space.low[axis] * 1000) / 1000 + 0.0
        high = math.floor(space.high[axis] * 1000) / 1000 + 0.0
        rest = min(max(round(float(space.home[axis]), 3), low), high) + 0.0
        tracks = f'TIP + ".pos.{"xyz"[axis]}"'
        settings = f'unit="m", rest={rest}, tracks={tracks}, stale="hold", rate={rounded(length, 1)}'
        lines.append(f"SetPoint({name!r}, {low}, {high}, {settings}),")
    return lines


def _spans(model: Any, controls: list[Control], space: Workspace) -> dict[str, float]:
    spans = {}
    for control in controls:
        joint = joint_of(model, control.actuator)
        if control.rest is None or joint is None:
            continue
        travel = control.high - control.low
        gear = abs(model.actuator_gear[model.actuator_outadr[control.actuator], 0])
        needed = 1.2 * gear * space.swings.get(joint, 0.0)
        spans[control.name] = rounded(needed + _IDLE_SPAN * travel, 2)
    return spans


def reach_task(draft: Draft, model_path: str) -> TaskText:
    """Adds a site at the tip, and moves the start to the middle of the arm's reach."""
    anatomy = Anatomy(*draft.compile())
    model = anatomy.model
    arm = anatomy.arm(driven_joints(model))
    floor = floor_height(model, anatomy.data)
    floor = -math.inf if floor is None else floor
    if not anatomy.hangs():
        floor = max(floor, anatomy.base_bottom)
    space = arm and workspace(anatomy, arm, floor=floor, may_move_home=draft.may_move_start)
    if not arm or not space:
        raise InputError(f"{draft.source} has no driven joints that carry a tip around. Use --task hold.")
    length = anatomy.length_of(arm)
    tip = add_site(draft, anatomy, "tip", arm.body, arm.end)
    notes = [f"The tip is the site {tip!r}, beyond {joint_name(model, arm.joints[-1])!r}. Move it to your tool."]
    if not np.allclose(space.qpos, anatomy.data.qpos):
        draft.set_start(with_followers(model, space.qpos))
        notes.append("The arm starts with its tip among the targets: see the first keyframe.")

    model, _ = draft.compile()
    controls = controls_of(model)
    moving = [control for control in controls if joint_of(model, control.actuator) in arm.joints]
    observed = [position_source(model, joint) for joint in arm.joints]
    if any(control.rest is None for control in controls):  # a servo sees to its own speed
        observed += [speed_source(model, joint) for joint in arm.joints]
    names = [draft.new_name("xyz"[axis]) for axis in space.axes]
    text = _TEMPLATE.format(
        model=model_path,
        train_options=_TRAIN_OPTIONS,
        hz=HZ,
        tip=tip,
        tolerance=max(rounded(_TOLERANCE * length, 1), 0.002),
        set_points=indented(_set_point_lines(space, names, length)),
        observe=observe_block(observed),
        spans=span_block(_spans(model, controls, space)),
        safe=safe_action_block(controls),
        trips=indented(stuck_lines(model, moving)),
    )
    return TaskText(text, observed, notes=notes, set_points=tuple(names), train_options=_TRAIN_OPTIONS)

"""What a MuJoCo model tells of an environment's actions: their names, and where its position servos rest."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.interface.channels import ActionChannel, Channel
from ..mjcf.controls import Control, check_control, controls_of, joint_gear, joint_of
from ..mjcf.model import position_channels_of
from ..mjcf.names import mujoco_parts
from .layers import mujoco_task_setting, own_wrappers


def _has_range_of(space: Any, index: int, control: Control) -> bool:
    control_range = np.array([control.low, control.high]).astype(space.dtype)
    return bool(np.allclose([space.low[index], space.high[index]], control_range, rtol=1e-6, atol=0))


def _is_box_of(space: gym.Space, count: int) -> bool:
    return isinstance(space, gym.spaces.Box) and space.shape == (count,)


def controls_behind(env: gym.Env) -> list[Control] | None:
    """The model's controls, if the environment has one action for each."""
    model, _ = mujoco_parts(env)
    if model is None or not _is_box_of(env.action_space, model.nu):
        return None
    controls = controls_of(model)
    for index, control in enumerate(controls):
        if _has_range_of(env.action_space, index, control):
            check_control(model, control)
    return controls


def _rescaled(rest: float, index: int, inner: Any, outer: Any) -> float:
    share = (rest - float(inner.low[index])) / (float(inner.high[index]) - float(inner.low[index]))
    return float(outer.low[index]) + share * (float(outer.high[index]) - float(outer.low[index]))


def changes_actions(wrapper: gym.Wrapper) -> bool:
    """Whether an action may come out of the wrapper as another number."""
    if isinstance(wrapper, gym.wrappers.StickyAction):  # it only repeats earlier ones
        return False
    return isinstance(wrapper, gym.ActionWrapper) or wrapper.action_space != wrapper.env.action_space


def rest_of(env: gym.Env, index: int, control: Control) -> float | None:
    """The action that keeps a position servo at its rest, or None where the action is not known to be the control.

    An action of another range is scaled or offset by the environment's own code, often around the rest pose.
    """
    space = env.unwrapped.action_space
    rest = control.rest
    if rest is None or space.shape != env.action_space.shape:
        return None
    # A span only narrows the control.
    if not _has_range_of(space, index, control) and not mujoco_task_setting(env, "action_span"):
        return None
    for wrapper in reversed(own_wrappers(env)):
        if isinstance(wrapper, gym.wrappers.RescaleAction):
            rest = _rescaled(rest, index, wrapper.env.action_space, wrapper.action_space)
        elif changes_actions(wrapper):
            return None
    return rest


def with_joint_reading(
    env: gym.Env, servo: ActionChannel, control: Control, observations: Sequence[Channel]
) -> ActionChannel:
    """The servo with the observation and the gear that tell its place, where NAME.pos would not or would mislead."""
    model, _ = mujoco_parts(env)
    joint = joint_of(model, control.actuator)
    gear = joint_gear(model, control)
    usual = servo.name.removesuffix(".pos") + ".pos"
    has_usual = any(channel.name == usual for channel in observations)
    if joint is None or not gear or any(map(changes_actions, own_wrappers(env))):
        return replace(servo, reading="") if has_usual else servo
    measuring = [channel.name for channel in position_channels_of(model, joint) if channel in observations]
    if measuring and usual not in measuring:
        return replace(servo, reading=measuring[0], gear=gear)
    return replace(servo, gear=gear)


def servo_places(env: gym.Env) -> list[float | None] | None:
    """For each position servo, the action that keeps it where it is now. None if no model tells."""
    model, data = mujoco_parts(env)
    if model is None or not _is_box_of(env.action_space, model.nu):
        return None
    now = copy(data)
    mujoco.mj_fwdPosition(model, now)
    return [rest_of(env, index, control) for index, control in enumerate(controls_of(model, now))]

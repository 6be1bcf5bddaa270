"""Channel names and units from a MuJoCo model."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import mujoco

from ...runtime.interface.channels import Channel

JOINT_UNITS = {int(mujoco.mjtJoint.mjJNT_HINGE): "rad", int(mujoco.mjtJoint.mjJNT_SLIDE): "m"}
_MAX_NAME = 48  # leaves room in a channel's name for a suffix such as ".pos"


def mujoco_parts(env: gym.Env) -> tuple[Any, Any]:
    """The environment's MjModel and MjData, or two Nones."""
    model = getattr(env.unwrapped, "model", None)
    data = getattr(env.unwrapped, "data", None)
    if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
        return model, data
    return None, None


def made_unique(names: list[str]) -> list[str]:
    """The names, with its index added to each that is repeated."""
    counts = Counter(names)
    return [f"{name}#{index}" if counts[name] > 1 else name for index, name in enumerate(names)]


def channels_under(name: str, channels: Collection[str]) -> list[str]:
    """The channel of that name, or else the axes of the sensor of that name."""
    if name in channels:
        return [name]
    axis = re.compile(re.escape(str(name)) + r"(\.[wxyz]|\[\d+\])")
    return [channel for channel in channels if axis.fullmatch(channel)]


def name_of(model: Any, kind: Any, index: int) -> str:
    """An element's name, cut to fit in a channel's. Empty if it has none."""
    return (mujoco.mj_id2name(model, kind, index) or "")[:_MAX_NAME]


def joint_name(model: Any, joint: int) -> str:
    return model.joint(joint).name.removesuffix("_joint")[:_MAX_NAME] or f"joint{joint}"


def joint_channels(env: gym.Env) -> list[Channel] | None:
    """For an environment that says it observes just its hinges and slides, as many of Gymnasium's do."""
    model, _ = mujoco_parts(env)
    structure = getattr(env.unwrapped, "observation_structure", {})
    if model is None or not all(int(kind) in JOINT_UNITS for kind in model.jnt_type):
        return None
    skipped = structure.get("skipped_qpos", 0)
    counts = (structure.get("qpos"), structure.get("qvel"), env.observation_space.shape)
    if counts != (model.njnt - skipped, model.njnt, (2 * model.njnt - skipped,)):
        return None
    names = made_unique([joint_name(model, joint) for joint in range(model.njnt)])
    joints = [(name, JOINT_UNITS[int(kind)]) for name, kind in zip(names, model.jnt_type, strict=True)]
    positions = [Channel(f"{name}.pos", unit) for name, unit in joints[skipped:]]
    return positions + [Channel(f"{name}.vel", f"{unit}/s") for name, unit in joints]

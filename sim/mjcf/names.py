"""Channel names and units from a MuJoCo model, and faults in its actuators."""

import math
from typing import Any

import gymnasium as gym
import mujoco

from ...runtime.errors import InputError
from ...runtime.interface.channels import Channel

JOINT_UNITS = {int(mujoco.mjtJoint.mjJNT_HINGE): "rad", int(mujoco.mjtJoint.mjJNT_SLIDE): "m"}


def mujoco_parts(env: gym.Env) -> tuple[Any, Any]:
    """The environment's MjModel and MjData, or two Nones."""
    model, data = getattr(env.unwrapped, "model", None), getattr(env.unwrapped, "data", None)
    return (model, data) if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData) else (None, None)


def joint_name(model: Any, joint: int) -> str:
    return model.joint(joint).name.removesuffix("_joint")[:48] or f"joint{joint}"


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
    joints = [(joint_name(model, joint), JOINT_UNITS[int(kind)]) for joint, kind in enumerate(model.jnt_type)]
    positions = [Channel(f"{name}.pos", unit) for name, unit in joints[skipped:]]
    return positions + [Channel(f"{name}.vel", f"{unit}/s") for name, unit in joints]


def _driven_joint(model: Any, actuator: int) -> int | None:
    drives_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return int(model.actuator_trnid[actuator, 0]) if drives_joint else None


def actuator_name(model: Any, actuator: int) -> str:
    joint = _driven_joint(model, actuator)
    return model.actuator(actuator).name[:48] or (f"actuator{actuator}" if joint is None else joint_name(model, joint))


def sets_position(model: Any, actuator: int) -> bool:
    gain = model.actuator_gainprm[actuator, 0]
    return gain > 0 and model.actuator_biasprm[actuator, 1] == -gain


def check_actuator(model: Any, actuator: int) -> None:
    name, (low, high) = actuator_name(model, actuator), model.actuator_ctrlrange[actuator]
    if low >= high:
        raise InputError(f"Actuator '{name}' has no ctrlrange. Give it one in the MJCF, such as ctrlrange=\"-1 1\".")
    joint = _driven_joint(model, actuator)
    on_hinge = joint is not None and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
    sets_angle = on_hinge and sets_position(model, actuator) and model.actuator_gear[actuator, 0] == 1
    if sets_angle and max(-low, high) > 4 * math.pi:
        raise InputError(
            f"Position actuator '{name}' has the ctrlrange [{low:g}, {high:g}], which looks like degrees. MuJoCo reads "
            f"it in radians, whatever the compiler's angle: write ctrlrange=\"{math.radians(low):.4f} "
            f'{math.radians(high):.4f}".'
        )


def actuator_channels(env: gym.Env) -> list[Channel] | None:
    """For an environment whose actions are its model's controls."""
    model, _ = mujoco_parts(env)
    space = env.action_space
    if model is None or not isinstance(space, gym.spaces.Box) or space.shape != (model.nu,):
        return None
    for actuator, control_range in enumerate(model.actuator_ctrlrange):
        if all(map(math.isclose, (space.low[actuator], space.high[actuator]), control_range.astype(space.dtype))):
            check_actuator(model, actuator)
    return [Channel(actuator_name(model, actuator)) for actuator in range(model.nu)]

"""The ways in which a real robot differs from its simulation, and how much of each a task asks for."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ..mjcf.names import mujoco_parts
from .actuators import motors_without_gears
from .amounts import Amount
from .imu import gyro_scales
from .physics import has_friction

MAX_DELAY_STEPS = 1000


class Setting(NamedTuple):
    parts: Literal["task", "sensors", "motors", "bodies"]  # what it has one value for each of
    neutral: float = 0.0
    lowest: float = 0.0
    highest: float = 1e30
    needs_mujoco: bool = False


# Each episode draws them in this order, so a new one goes last.
SETTINGS = {
    "action_delay": Setting("task", highest=MAX_DELAY_STEPS),  # whole control steps
    "sensor_delay": Setting("task", highest=MAX_DELAY_STEPS),
    "sensor_noise": Setting("sensors"),  # a standard deviation, in the channel's own units
    "sensor_offset": Setting("sensors", lowest=-1e30),
    "sensor_resolution": Setting("sensors"),  # a step to round to
    "motor_gain": Setting("motors", neutral=1.0, lowest=-100, highest=100),
    "motor_offset": Setting("motors", lowest=-2, highest=2),  # as a share of half the range
    "motor_deadband": Setting("motors", highest=1),
    "jerk_penalty": Setting("task"),  # times the mean squared change of effort
    "mass_scale": Setting("bodies", neutral=1.0, lowest=0.01, highest=100, needs_mujoco=True),
    "friction_scale": Setting("task", neutral=1.0, highest=100, needs_mujoco=True),
    "push": Setting("task", highest=100, needs_mujoco=True),  # as a share of the pushed body's weight
    "lost_samples": Setting("task", highest=0.5),  # the share that never reach the policy
    "gyro_bias": Setting("task", highest=100),  # rad/s; each axis of each gyro draws its own, within ± this
    "motor_backlash": Setting("motors", highest=1),  # the whole play of its gears, in rad or m
    "battery_sag": Setting(
        "task", highest=0.9
    ),  # the share of the voltage that is lost with every motor at full effort
}
DELAYS = ("action_delay", "sensor_delay")


def _settings_in_force(env: gym.Env, args: Mapping[str, Any]) -> dict[str, Any]:
    declared = env.get_wrapper_attr("perturbations") if env.has_wrapper_attr("perturbations") else None
    declared = declared if isinstance(declared, Mapping) else {}
    for name in declared.keys() - SETTINGS.keys():
        raise InputError(f"There is no perturbation '{name}'. {suggest(name, SETTINGS)}")
    return {name: value for name in SETTINGS if (value := args.get(name, declared.get(name))) is not None}


def amounts_for(env: gym.Env, interface: Interface, args: Mapping[str, Any]) -> dict[str, Amount]:
    """From the environment's `perturbations` attribute, with the arguments on top. Neutral ones are left out."""
    model, _ = mujoco_parts(env)
    parts = {
        "task": ["all"],
        "sensors": [channel.name for channel in interface.sensors],
        "motors": [channel.name for channel in interface.actions if not channel.discrete],
        "bodies": [model.body(body).name for body in range(1, model.nbody)] if model else [],
    }
    amounts = {}
    for name, value in _settings_in_force(env, args).items():
        setting = SETTINGS[name]
        if (setting.needs_mujoco and not model) or not parts[setting.parts]:
            lacking = "a MuJoCo environment" if setting.needs_mujoco else "a continuous action"
            raise InputError(f"{name} needs {lacking}. Leave it out.")
        amount = Amount(name, value, parts[setting.parts], setting.neutral, setting.lowest, setting.highest)
        if name in DELAYS and (amount.low[0] % 1 or amount.high[0] % 1):
            raise InputError(f"{name} counts whole control steps, so it cannot be {value}.")
        if not amount.is_neutral:
            amounts[name] = amount
    if "gyro_bias" in amounts and not gyro_scales(env, interface).any():
        raise InputError("gyro_bias needs an observed <gyro>, or a Tilt or a Gravity in the front end. Leave it out.")
    if "motor_backlash" in amounts:
        for motor in np.flatnonzero(motors_without_gears(env, interface) & (amounts["motor_backlash"].high > 0)):
            raise InputError(
                f"motor_backlash needs a position servo, or a motor on a joint of a MuJoCo model, and "
                f"'{parts['motors'][motor]}' is neither. Leave it out, or give it by name to the other motors."
            )
    if "battery_sag" in amounts and not parts["motors"]:
        raise InputError("battery_sag needs a continuous action. Leave it out.")
    if "friction_scale" in amounts and not has_friction(model):
        warnings.warn(
            "friction_scale changes nothing in this model, which has no rubbing contacts, damping or frictionloss. "
            "Give its joints the damping that the real ones have.",
            stacklevel=1,
        )
    if "jerk_penalty" in amounts and not parts["motors"]:
        warnings.warn("jerk_penalty changes nothing in this task, whose actions are all discrete.", stacklevel=1)
    return amounts

"""The robot as its user describes it: an MJCF model, and what a task says of its sensors and its delay."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import ActionChannel, Channel
from ...sim.envs.layers import mujoco_task_setting
from ...sim.envs.make import is_callable, make_env, quieten_mujoco
from ...sim.envs.spaces import interface_of
from ...sim.envs.spec import EnvSpec
from ...sim.mjcf.controls import controls_of, driven_joints
from ...sim.mjcf.model import Source, all_sources, load_model
from ...sim.mjcf.names import mujoco_parts
from ...sim.perturbations.amounts import Amount
from ...sim.perturbations.settings import DELAYS, amounts_for

SensorKind = Literal["position", "speed", "gyro", "accelerometer", "orientation", "world", "other"]
_KINDS: dict[str, SensorKind] = {
    "JOINTPOS": "position",
    "JOINTVEL": "speed",
    "GYRO": "gyro",
    "ACCELEROMETER": "accelerometer",
    "FRAMEQUAT": "orientation",
    **dict.fromkeys(("MAGNETOMETER", "SUBTREECOM", "SUBTREELINVEL", "SUBTREEANGMOM", "CLOCK"), "world"),
}


class Sensor(NamedTuple):
    """A channel that a log may have. One of the kind "world" depends on where the robot is, or on its heading."""

    logged_as: Channel
    source: Source  # in SI units
    scale: float  # the log's units in an SI unit
    kind: SensorKind
    element: int  # the id of its joint, site or body
    element_type: int
    axis: int

    @property
    def name(self) -> str:
        return self.logged_as.name

    @property
    def unit(self) -> str:
        return self.source.channel.unit


@dataclass(frozen=True)
class DescribedRobot:
    """What `identify` starts from, and what `replay` judges."""

    path: Path
    model: Any  # compiled
    sensors: list[Sensor]
    actions: list[ActionChannel]
    spec: EnvSpec | None = None
    period_s: float = 0.0
    delay_s: float = 0.0
    offsets: dict[str, float] = field(default_factory=dict)  # by sensor, in SI units
    perturbations: dict[str, Amount] = field(default_factory=dict)
    takes_a_model: bool = False  # whether `fitted_task` can give its task another one


def _sensor(model: Any, source: Source, logged_as: Channel, scale: float) -> Sensor:
    joint_type = int(mujoco.mjtObj.mjOBJ_JOINT)
    if source.array == "qpos":
        joint = model.jnt_qposadr.tolist().index(source.address)
        return Sensor(logged_as, source, scale, "position", joint, joint_type, axis=0)
    if source.array == "qvel":
        return Sensor(logged_as, source, scale, "speed", int(model.dof_jntid[source.address]), joint_type, axis=0)
    index = int(np.searchsorted(model.sensor_adr, source.address, side="right")) - 1
    type_name = mujoco.mjtSensor(model.sensor_type[index]).name.removeprefix("mjSENS_")
    kind = _KINDS.get(type_name, "other")
    if type_name.startswith("FRAME") and kind == "other" and model.sensor_refid[index] < 0:
        kind = "world"
    return Sensor(
        logged_as=logged_as,
        source=source,
        scale=scale,
        kind=kind,
        element=int(model.sensor_objid[index]),
        element_type=int(model.sensor_objtype[index]),
        axis=source.address - int(model.sensor_adr[index]),
    )


def _of_model(path: Path) -> DescribedRobot:
    model = load_model(path)
    sensors = [_sensor(model, source, source.channel, 1.0) for source in all_sources(model)]
    actions = [ActionChannel(each.name, low=each.low, high=each.high, rest=each.rest) for each in controls_of(model)]
    return DescribedRobot(path, model, sensors, actions)


def _scales(env: gym.Env) -> dict[str, float]:
    readout = mujoco_task_setting(env, "readout")
    if readout is None:
        return {}
    return readout.counts | {name: counts / math.tau for name, counts in readout.encoders.items()}


def _middle(amount: Amount) -> np.ndarray:
    return (amount.low + amount.high) / 2


def _of_task(spec: EnvSpec, env: gym.Env) -> DescribedRobot:
    model, _ = mujoco_parts(env)
    task_path = mujoco_task_setting(env, "model_path")
    path = task_path or getattr(env.unwrapped, "fullpath", None)  # as Gymnasium's own environments call it
    if model is None or path is None:
        raise InputError(f"{spec.name} is not made from an MJCF file. Name a MujocoTask, or the MJCF with --model.")
    interface = interface_of(env)
    sources = {source.channel.name: source for source in all_sources(model)}
    unknown = [channel.name for channel in interface.sensors if channel.name not in sources]
    if unknown or len(interface.actions) != model.nu:
        raise InputError(
            f"The channels of {spec.name} are not its model's sensors, joints and actuators, so a log of them cannot "
            f"be simulated. Name a task with no wrapper that changes them, or use --model {path} with --column."
        )
    scales = _scales(env)
    sensors = [_sensor(model, sources[each.name], each, scales.get(each.name, 1.0)) for each in interface.sensors]
    amounts = amounts_for(env, interface, spec.args)
    period_s = interface.period_us / 1e6
    delay_s = period_s * sum(float(_middle(amounts[name])[0]) for name in DELAYS if name in amounts)
    if (fit := mujoco_task_setting(env, "fit")) and not spec.args.keys() & DELAYS:
        delay_s = fit.action_delay_s
    offsets = _middle(amounts["sensor_offset"]) if "sensor_offset" in amounts else np.zeros(len(sensors))
    return DescribedRobot(
        path=Path(path).resolve(),
        model=copy.copy(model),
        sensors=sensors,
        actions=list(interface.actions),
        spec=spec,
        period_s=period_s,
        delay_s=delay_s,
        offsets={sensor.name: float(offset) / sensor.scale for sensor, offset in zip(sensors, offsets, strict=True)},
        perturbations=amounts,
        takes_a_model=task_path is not None or not is_callable(spec.name),
    )


def describe_robot(env: str | None, env_args: Mapping[str, Any] | None, model: StrPath | None) -> DescribedRobot:
    quieten_mujoco()
    if env is not None and model is None:
        spec = EnvSpec.named_by_user(env, env_args)
        with make_env(spec) as made:
            return _of_task(spec, made)
    if model is None or env is not None:
        raise InputError("Name either the robot's task with --env task.py:make, or its MJCF with --model FILE.")
    if env_args:
        raise InputError("--env-arg is for a task. Leave it out, or name the task with --env in place of --model.")
    return _of_model(Path(model).resolve())


def floating_base(model: Any) -> int | None:
    """The free joint of the robot itself, and not of a thing that lies beside it."""
    free = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).tolist()
    motors = {int(model.body_rootid[model.jnt_bodyid[joint]]) for joint in driven_joints(model)}
    own = [joint for joint in free if not motors or int(model.jnt_bodyid[joint]) in motors]
    return own[0] if own else None

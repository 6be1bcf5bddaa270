"""An MJCF model as a robot: what it can measure, and the faults that keep it from being one."""

import math
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...runtime.files import check_readable
from ...runtime.interface.channels import Channel
from .controls import check_control, controls_of
from .files import MAX_MODEL_BYTES, advice_to_convert, is_urdf, refuse_cycles
from .names import JOINT_UNITS, joint_name, made_unique, name_of

_SENSOR_UNITS = {
    **dict.fromkeys(("GYRO", "BALLANGVEL", "FRAMEANGVEL"), "rad/s"),
    **dict.fromkeys(("ACCELEROMETER", "FRAMELINACC"), "m/s^2"),
    **dict.fromkeys(("VELOCIMETER", "FRAMELINVEL", "TENDONVEL", "SUBTREELINVEL"), "m/s"),
    **dict.fromkeys(("RANGEFINDER", "FRAMEPOS", "TENDONPOS", "SUBTREECOM"), "m"),
    **dict.fromkeys(("TOUCH", "FORCE"), "N"),
    "TORQUE": "N m",
}
_AXES = {1: [""], 3: [".x", ".y", ".z"], 4: [".w", ".x", ".y", ".z"]}  # by the size of a sensor


class Source(NamedTuple):
    """A channel, and where in MjData its value is."""

    channel: Channel
    array: str  # "sensordata", "qpos" or "qvel"
    address: int


def _sensor_unit(model: Any, sensor: int) -> str:
    kind = mujoco.mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_")
    if kind not in ("JOINTPOS", "JOINTVEL"):
        return _SENSOR_UNITS.get(kind, "")
    unit = JOINT_UNITS[int(model.jnt_type[model.sensor_objid[sensor]])]
    return unit if kind == "JOINTPOS" else f"{unit}/s"


def sensor_names(model: Any) -> list[str]:
    names = [name_of(model, mujoco.mjtObj.mjOBJ_SENSOR, sensor) or f"sensor{sensor}" for sensor in range(model.nsensor)]
    return made_unique(names)


def sensor_sources(model: Any) -> list[Source]:
    """A channel for each number of each sensor."""
    sources = []
    for sensor, name in enumerate(sensor_names(model)):
        size = int(model.sensor_dim[sensor])
        unit = _sensor_unit(model, sensor)
        axes = _AXES.get(size) or [f"[{index}]" for index in range(size)]
        for address, axis in enumerate(axes, start=int(model.sensor_adr[sensor])):
            sources.append(Source(Channel(name + axis, unit), "sensordata", address))
    return _with_other_names(sources, taken=set())


def _with_other_names(sources: list[Source], taken: set[str]) -> list[Source]:
    """A source whose name is taken, by an earlier one too, gets its address added to it."""
    taken = set(taken)
    renamed = []
    for source in sources:
        name = source.channel.name
        if name in taken:
            name = f"{name}#{source.address}"
        taken.add(name)
        renamed.append(source._replace(channel=Channel(name, source.channel.unit)))
    return renamed


def joint_sources(model: Any) -> list[Source]:
    """The positions of the hinges and slides, and then their speeds, under names that no sensor has."""
    joints = [joint for joint in range(model.njnt) if int(model.jnt_type[joint]) in JOINT_UNITS]
    names = made_unique([joint_name(model, joint) for joint in joints])
    positions, speeds = [], []
    for joint, name in zip(joints, names, strict=True):
        unit = JOINT_UNITS[int(model.jnt_type[joint])]
        positions.append(Source(Channel(f"{name}.pos", unit), "qpos", int(model.jnt_qposadr[joint])))
        speeds.append(Source(Channel(f"{name}.vel", f"{unit}/s"), "qvel", int(model.jnt_dofadr[joint])))
    return _with_other_names(positions + speeds, taken={source.channel.name for source in sensor_sources(model)})


def sources_of(model: Any) -> list[Source]:
    """What a task observes by default: the model's sensors, or else its hinges and slides."""
    return sensor_sources(model) or joint_sources(model)


def all_sources(model: Any) -> list[Source]:
    """Every channel that a task may name: the model's sensors, and its hinges and slides."""
    return sensor_sources(model) + joint_sources(model)


def position_channels_of(model: Any, joint: int) -> list[Channel]:
    """Those that measure where a hinge or a slide is: its own, and then its sensors'."""
    is_its_sensor = (model.sensor_type == int(mujoco.mjtSensor.mjSENS_JOINTPOS)) & (model.sensor_objid == joint)
    places = {("sensordata", address) for address in model.sensor_adr[is_its_sensor].tolist()}
    places.add(("qpos", int(model.jnt_qposadr[joint])))
    sources = joint_sources(model) + sensor_sources(model)
    return [source.channel for source in sources if (source.array, source.address) in places]


def action_names(model: Any) -> list[str]:
    """One for each entry of MjData.ctrl."""
    return [control.name for control in controls_of(model)]


def _compile(path: Path) -> Any:
    """`from_xml_path` and MuJoCo's cache would each keep the meshes for good, which can treble a worker's memory."""
    cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(cache)
    mujoco.mj_setCacheCapacity(cache, 0)
    try:
        with warnings.catch_warnings(action="ignore"):  # of deprecated attributes, which each worker would repeat
            return mujoco.MjSpec.from_file(str(path)).compile()
    finally:
        mujoco.mj_setCacheCapacity(cache, capacity)


def load_model(path: Path) -> Any:
    """The compiled model, once it is checked."""
    check_readable(path, MAX_MODEL_BYTES)
    if is_urdf(path):
        raise InputError(f"{path} is a URDF, and a task needs MJCF with actuators. {advice_to_convert(path)}")
    refuse_cycles(path)
    try:
        model = _compile(path)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
    check_model(model, path)
    return model


def check_model(model: Any, path: Path) -> None:
    """Refuses one that has nothing to drive or to measure."""
    if not model.nu:
        raise InputError(
            f'{path} has no <actuator>. Add one for each motor, such as <motor joint="…" ctrlrange="-1 1"/>.'
        )
    for control in controls_of(model):
        check_control(model, control)
    if not sources_of(model):
        raise InputError(f"{path} has no <sensor>, hinge or slide, so nothing can be measured. Add a <gyro>, for one.")


def substeps_for(model: Any, hz: float) -> int:
    """Shortens the model's time step, if need be, so that a whole number of them makes a control period."""
    if not 0.01 <= hz <= 100_000:
        raise InputError(f"hz must be from 0.01 to 100,000, not {hz}.")
    substeps = math.ceil(np.round(1 / hz / model.opt.timestep, 6))
    model.opt.timestep = 1 / hz / substeps
    return substeps

"""An MJCF model as a robot: what it can measure, and the faults that keep it from being one."""

import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...runtime.files import check_readable
from ...runtime.interface.channels import Channel
from .files import MAX_MODEL_BYTES
from .names import JOINT_UNITS, actuator_name, check_actuator, joint_name

_SENSOR_UNITS = {
    **dict.fromkeys(("GYRO", "BALLANGVEL", "FRAMEANGVEL"), "rad/s"),
    **dict.fromkeys(("ACCELEROMETER", "FRAMELINACC"), "m/s^2"),
    **dict.fromkeys(("VELOCIMETER", "FRAMELINVEL", "TENDONVEL", "SUBTREELINVEL"), "m/s"),
    **dict.fromkeys(("RANGEFINDER", "FRAMEPOS", "TENDONPOS", "SUBTREECOM"), "m"),
    **dict.fromkeys(("TOUCH", "FORCE"), "N"),
    "TORQUE": "N m",
}


class Source(NamedTuple):
    """A channel, and where in MjData its value is."""

    channel: Channel
    array: str
    address: int


def _made_unique(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{name}#{index}" if counts[name] > 1 else name for index, name in enumerate(names)]


def _sensor_unit(model: Any, sensor: int) -> str:
    kind = mujoco.mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_")
    if kind in ("JOINTPOS", "JOINTVEL"):
        return JOINT_UNITS[int(model.jnt_type[model.sensor_objid[sensor]])] + "/s" * (kind == "JOINTVEL")
    return _SENSOR_UNITS.get(kind, "")


def _sensor_sources(model: Any) -> list[Source]:
    sources = []
    names = _made_unique([model.sensor(index).name[:48] or f"sensor{index}" for index in range(model.nsensor)])
    for sensor, name in enumerate(names):
        size, unit = int(model.sensor_dim[sensor]), _sensor_unit(model, sensor)
        axes = {1: [""], 3: [".x", ".y", ".z"], 4: [".w", ".x", ".y", ".z"]}.get(size) or [
            f"[{i}]" for i in range(size)
        ]
        start = int(model.sensor_adr[sensor])
        sources += [Source(Channel(name + axis, unit), "sensordata", start + at) for at, axis in enumerate(axes)]
    return sources


def _joint_sources(model: Any) -> list[Source]:
    joints = [joint for joint in range(model.njnt) if int(model.jnt_type[joint]) in JOINT_UNITS]
    named = list(zip(joints, _made_unique([joint_name(model, joint) for joint in joints]), strict=True))
    parts = (("pos", "", "qpos", model.jnt_qposadr), ("vel", "/s", "qvel", model.jnt_dofadr))
    return [
        Source(Channel(f"{name}.{part}", JOINT_UNITS[int(model.jnt_type[joint])] + per), array, int(addresses[joint]))
        for part, per, array, addresses in parts
        for joint, name in named
    ]


def sources_of(model: Any) -> list[Source]:
    """The model's sensors, or else the positions and speeds of its hinges and slides."""
    return _sensor_sources(model) or _joint_sources(model)


def unmeasured_joints(model: Any) -> list[str]:
    """Free and ball joints, which have no encoder, in a model with no sensor to tell of them."""
    joints = (joint for joint in range(model.njnt) if int(model.jnt_type[joint]) not in JOINT_UNITS)
    return [] if model.nsensor else [joint_name(model, joint) for joint in joints]


def action_names(model: Any) -> list[str]:
    return _made_unique([actuator_name(model, actuator) for actuator in range(model.nu)])


def load_model(path: Path) -> Any:
    check_readable(path, MAX_MODEL_BYTES)
    try:
        model = mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
    if not model.nu:
        raise InputError(
            f'{path} has no <actuator>. Add one for each motor, such as <motor joint="…" ctrlrange="-1 1"/>.'
        )
    for actuator in range(model.nu):
        check_actuator(model, actuator)
    if not sources_of(model):
        raise InputError(f"{path} has no <sensor>, hinge or slide, so nothing can be measured. Add a <gyro>, for one.")
    return model


def substeps_for(model: Any, hz: float) -> int:
    """Shortens the model's time step, if need be, so that a whole number of them makes a control period."""
    if not 0.01 <= hz <= 100_000:
        raise InputError(f"hz must be from 0.01 to 100,000, not {hz}.")
    substeps = math.ceil(np.round(1 / hz / model.opt.timestep, 6))
    model.opt.timestep = 1 / hz / substeps
    return substeps

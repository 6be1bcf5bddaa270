"""Which of a model's channels a new task observes, and what it cannot."""

from typing import Any

import mujoco

from ...sim.mjcf.controls import driven_joints
from ...sim.mjcf.model import Source, joint_sources, sensor_sources
from ...sim.mjcf.names import JOINT_UNITS, joint_name

_SENSOR_OF = {"qpos": mujoco.mjtSensor.mjSENS_JOINTPOS, "qvel": mujoco.mjtSensor.mjSENS_JOINTVEL}


def _own_source(model: Any, joint: int, array: str) -> Source:
    """A hinge's or a slide's position ("qpos") or speed ("qvel")."""
    address = model.jnt_qposadr[joint] if array == "qpos" else model.jnt_dofadr[joint]
    return next(source for source in joint_sources(model) if (source.array, source.address) == (array, address))


def _sensor_source(model: Any, joint: int, array: str) -> Source | None:
    """The first sensor that measures the same."""
    for sensor in range(model.nsensor):
        if model.sensor_type[sensor] == _SENSOR_OF[array] and model.sensor_objid[sensor] == joint:
            return sensor_sources(model)[model.sensor_adr[sensor]]
    return None


def has_encoder(model: Any, joint: int) -> bool:
    """Whether it could have one: a free or a ball joint cannot."""
    return int(model.jnt_type[joint]) in JOINT_UNITS


def position_source(model: Any, joint: int) -> Source:
    return _sensor_source(model, joint, "qpos") or _own_source(model, joint, "qpos")


def speed_source(model: Any, joint: int) -> Source:
    return _sensor_source(model, joint, "qvel") or _own_source(model, joint, "qvel")


def observed_sources(model: Any) -> list[Source]:
    """Its sensors, and each driven joint whose position they leave out. With no sensors, all hinges and slides."""
    if not model.nsensor:
        return joint_sources(model)
    joints = [
        joint
        for joint in driven_joints(model)
        if has_encoder(model, joint) and not _sensor_source(model, joint, "qpos")
    ]
    positions = [_own_source(model, joint, "qpos") for joint in joints]
    speeds = [_own_source(model, joint, "qvel") for joint in joints if not _sensor_source(model, joint, "qvel")]
    return sensor_sources(model) + positions + speeds


def notes_on(model: Any, observed: list[Source]) -> list[str]:
    """A sentence for each joint that the policy will know nothing of."""
    notes = []
    followers = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    for joint in range(model.njnt):
        name = joint_name(model, joint)
        if not has_encoder(model, joint):
            if not model.nsensor:
                notes.append(
                    f"The joint '{name}' is free or a ball, and no sensor measures it, so the policy cannot tell how "
                    "that body lies. Add a <site> to it, with a <gyro> and an <accelerometer>."
                )
        elif joint in followers:
            continue
        elif position_source(model, joint) not in observed and not _sensor_source(model, joint, "qvel"):
            position = _own_source(model, joint, "qpos").channel.name
            speed = _own_source(model, joint, "qvel").channel.name
            notes.append(
                f"The joint '{name}' has no motor or sensor of its own, so it is not observed. If the robot has an "
                f"encoder there, add {position!r} and {speed!r} to OBSERVE."
            )
    return notes

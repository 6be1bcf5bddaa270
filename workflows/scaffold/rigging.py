"""What a task needs around a robot: a base, a floor, an IMU, and sites to measure at."""

import re
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...sim.mjcf.controls import controls_of
from ...sim.mjcf.model import sensor_names
from .anatomy import UP, Anatomy
from .draft import Draft, rounded, unused_name
from .shapes import in_frame_of

_IMU = re.compile("(^|[^a-z])imu", re.IGNORECASE)
_SITE_GROUP = 4  # which MuJoCo does not draw at first
_FREE_QPOS = 7


class Imu(NamedTuple):
    """The names of its sensors."""

    gyro: str
    accel: str


def set_base(draft: Draft, *, is_free: bool) -> None:
    """Adds or removes the robot's free joint. Only the first keyframe's pose is kept then."""
    anatomy = Anatomy(*draft.compile())
    model, qpos = anatomy.model, anatomy.data.qpos
    if is_free == (anatomy.free_joint is not None):
        return
    root = draft.spec.bodies[anatomy.root]
    if is_free and root.joints:
        raise InputError(
            f"The base of {draft.source} has joints of its own, so it cannot be free. Replace them by a <freejoint/>."
        )
    for key in list(draft.spec.keys):
        draft.spec.delete(key)
    if is_free:
        first = int(model.jnt_qposadr[model.jnt_bodyid >= anatomy.root].min())
        root.add_freejoint(name=draft.new_name("root"))
        qpos = np.insert(qpos, first, [*anatomy.data.xpos[anatomy.root], *anatomy.data.xquat[anatomy.root]])
    else:
        first = int(model.jnt_qposadr[anatomy.free_joint])
        root.pos = qpos[first : first + 3]
        root.quat = qpos[first + 3 : first + _FREE_QPOS]
        root.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        draft.spec.delete(root.joints[0])
        qpos = np.delete(qpos, np.s_[first : first + _FREE_QPOS])
    draft.set_start(qpos)


def floor_height(model: Any, data: Any) -> float | None:
    """That of the highest level plane or height field, if there is one."""
    fixed = model.body_weldid[model.geom_bodyid] == 0
    grounds = np.isin(model.geom_type, (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD))
    heights = data.geom_xpos[fixed & grounds & (data.geom_xmat[:, 8] > 0.99), 2]
    return float(heights.max()) if len(heights) else None


def add_floor(draft: Draft) -> None:
    """Stands a free robot on it. It lies under a fixed robot's base, or well below whatever hangs from that."""
    anatomy = Anatomy(*draft.compile())
    spec = draft.spec
    height = min(anatomy.base_bottom, anatomy.limbs_bottom - anatomy.size / 50)
    if anatomy.free_joint is not None:
        height = 0.0
        qpos = anatomy.data.qpos.copy()
        place = qpos[anatomy.model.jnt_qposadr[anatomy.free_joint] :][:3]
        place[2] -= anatomy.lowest
        draft.spec.bodies[anatomy.root].pos = np.round(place, 5)
        draft.set_start(qpos)
    elif anatomy.hangs():
        height -= anatomy.size
    squares = draft.spec.add_texture(
        name=_unused_look(spec),
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.8, 0.8, 0.8],
        rgb2=[0.65, 0.68, 0.7],
        width=64,
        height=64,
    )
    material = spec.add_material(name=squares.name, texuniform=True, texrepeat=[rounded(2 / anatomy.size, 1)] * 2)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = squares.name
    spec.worldbody.add_geom(
        name=draft.new_name("floor"),
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 0.1],
        pos=[0, 0, round(height, 4) + 0.0],
        material=material.name,
        contype=1,
        conaffinity=1,
    )
    spec.worldbody.add_light(pos=[0, 0, 3], dir=[0.2, 0.3, -1], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)


def _unused_look(spec: Any) -> str:
    return unused_name("floor", (each.name for each in [*spec.textures, *spec.materials]))


def add_camera(draft: Draft) -> None:
    """One that follows the robot, for videos."""
    anatomy = Anatomy(*draft.compile())
    offset = anatomy.size * np.array([1.0, -1.7, 0.8])
    right = np.cross(UP, offset) / np.linalg.norm(offset[:2])
    back = offset / np.linalg.norm(offset)
    draft.spec.bodies[anatomy.root].add_camera(
        name="follow",
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACK,
        pos=np.round(in_frame_of(anatomy.data, anatomy.root, anatomy.centre + offset), 3),
        quat=_turn_in(anatomy, anatomy.root, np.array([right, np.cross(back, right), back]).T),
    )


def _turn_in(anatomy: Anatomy, body: int, axes: np.ndarray) -> np.ndarray:
    """The quaternion, in a body's frame, of a frame whose axes are these columns."""
    turn = np.zeros(4)
    mujoco.mju_mat2Quat(turn, (anatomy.data.xmat[body].reshape(3, 3).T @ axes).ravel())
    return np.round(turn, 6) + 0.0


def add_site(draft: Draft, anatomy: Anatomy, name: str, body: int, place: np.ndarray) -> str:
    """At a place in the world, with x forward and z up. Returns its name."""
    forward = anatomy.forward()
    site = draft.spec.bodies[body].add_site(
        name=draft.new_name(name),
        pos=np.round(in_frame_of(anatomy.data, body, place), 5) + 0.0,
        quat=_turn_in(anatomy, body, np.array([forward, np.cross(UP, forward), UP]).T),
        group=_SITE_GROUP,
    )
    return site.name


def keep_frames_as_sites(draft: Draft) -> None:
    """A fixed link at the end of a branch with no shape marks a place, such as a tool's. So does an IMU's link."""
    for link in draft.spec.bodies[2:]:
        if not link.joints and (_IMU.search(link.name) or not (link.geoms or link.bodies)):
            link.add_site(name=link.name, group=_SITE_GROUP)


def ensure_imu(draft: Draft) -> Imu:
    """The base's gyro and accelerometer, which are added unless it has both at one site."""
    anatomy = Anatomy(*draft.compile())
    model = anatomy.model
    sites = [site for site in range(model.nsite) if model.site_bodyid[site] in anatomy.part_of(anatomy.root)]
    kinds = (mujoco.mjtSensor.mjSENS_GYRO, mujoco.mjtSensor.mjSENS_ACCELEROMETER)
    for site in sites:
        found = [np.flatnonzero((model.sensor_type == kind) & (model.sensor_objid == site)) for kind in kinds]
        if all(len(sensors) for sensors in found):
            return Imu(*(sensor_names(model)[sensors[0]] for sensors in found))

    name = next((model.site(site).name for site in sites if _IMU.search(model.site(site).name)), None)
    if name:
        draft.notes.append(f"A gyro and an accelerometer sit at {name!r}, with its axes.")
    else:
        name = add_site(draft, anatomy, "imu", anatomy.root, anatomy.data.xipos[anatomy.root])
        draft.notes.append(
            f"A gyro and an accelerometer sit in the middle of the base, with x forward and z up. Move and turn the "
            f"site {name!r} to match yours."
        )
    imu = Imu(draft.new_name("gyro"), draft.new_name("accel"))
    for sensor, kind in zip(imu, kinds, strict=True):
        draft.spec.add_sensor(name=sensor, type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=name)
    return imu


def rest_servos(draft: Draft) -> None:
    """Sets the first keyframe's controls if it has none, so that the robot holds its pose in MuJoCo's viewer too."""
    model, _ = draft.compile()
    if model.nkey and not model.key_ctrl[0].any():
        draft.spec.keys[0].ctrl = [round(control.rest or 0.0, 5) for control in controls_of(model)]

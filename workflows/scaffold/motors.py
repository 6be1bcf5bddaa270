"""Gives a URDF's joints their limits and their servos."""

import math
from typing import Any

import mujoco
import numpy as np

from .anatomy import Anatomy, Wheel
from .draft import Draft, listed, rounded
from .urdf import Urdf

GRAVITY = 9.81
TIMESTEP = 0.005  # s
_FULL_EFFORT_ERROR = 0.25  # rad at which a servo gives all its torque. A hobby servo's is about 0.2.
_MOST_SAG = 0.03  # rad, of an arm under its own weight
_MOST_EFFORT = 8  # times the robot's largest load. An effort above that is a placeholder, and sets no stiffness.
_FASTEST_SERVO = 50.0  # rad/s: a geared motor's own inertia keeps its natural frequency below this
_DAMPING_RATIO = 0.8
_TOP_SPEED = 8.0  # rad/s, where the URDF gives none
_WHEEL_LAG = 0.02  # s in which a wheel's speed loop brings the robot up to speed
_BALANCER_LAG = 0.1
_WHEEL_RESERVE = 3  # times the cruising speed


def cruising_speed(anatomy: Anatomy) -> float:
    """An easy pace in m/s, which grows with the root of a robot's size."""
    return 0.2 * math.sqrt(GRAVITY * anatomy.size)


def _followers(spec: Any) -> dict[str, Any]:
    """The equality of each mimic joint."""
    return {equality.name1: equality for equality in spec.equalities}


def start_within_limits(draft: Draft) -> None:
    """Every joint starts at zero, or as near to that as it may, and a mimic joint where its leader puts it."""
    model, _ = draft.compile()
    qpos = model.qpos0.copy()
    for joint in np.flatnonzero(model.jnt_limited & (model.jnt_type != mujoco.mjtJoint.mjJNT_BALL)):
        qpos[model.jnt_qposadr[joint]] = np.clip(0, *model.jnt_range[joint])
    draft.set_start(with_followers(model, qpos))


def with_followers(model: Any, qpos: np.ndarray) -> np.ndarray:
    """With each joint that an equality ties to another in its place."""
    qpos = qpos.copy()
    for equality in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)):
        follower, leader = model.jnt_qposadr[[model.eq_obj1id[equality], model.eq_obj2id[equality]]]
        moved = qpos[leader] - model.qpos0[leader]
        qpos[follower] = model.qpos0[follower] + np.polynomial.polynomial.polyval(moved, model.eq_data[equality, :5])
    return qpos


def _loads(anatomy: Anatomy, is_free: bool) -> dict[int, float]:
    """The most that gravity asks of each joint, in N m or N."""
    model, data = anatomy.model, anatomy.data
    loads = {}
    for joint in anatomy.joints:
        moved = [body for body in anatomy.bodies if joint in anatomy.chain_to(body)]
        levers = np.linalg.norm(data.xipos[moved] - data.xanchor[joint], axis=1) + anatomy.size / 20
        is_slide = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        loads[joint] = GRAVITY * float((model.body_mass[moved] * (1 if is_slide else levers)).sum())
    legs = anatomy.legs(may_be_splayed=True) if is_free else []
    for leg in legs:  # half of them carry the robot
        loads |= dict.fromkeys(leg.joints, GRAVITY * anatomy.mass / (len(legs) / 2) * anatomy.length_of(leg) * 0.7)
    for wheel in anatomy.wheels if is_free else []:
        load = GRAVITY * anatomy.mass / len(anatomy.wheels)
        loads |= {joint: max(loads[joint], load * anatomy.size / 4) for joint in anatomy.chain_to(wheel.body)}
        loads[wheel.joint] = load * wheel.radius / 2
    return loads


def _passive_joints(urdf: Urdf, anatomy: Anatomy, is_free: bool) -> list[int]:
    """Casters, and the joints with no sign of a motor where others of their kind have one."""
    model = anatomy.model
    wheels = anatomy.wheels if is_free else []
    casters = [joint for wheel in wheels if wheel.swivel is not None for joint in (wheel.joint, wheel.swivel)]
    driving = [wheel.joint for wheel in wheels if wheel.swivel is None]
    passive = list(casters)
    for kind in (driving, [joint for joint in anatomy.joints if joint not in driving + casters]):
        powered = [
            joint for joint in kind if model.jnt_actfrclimited[joint] or model.joint(joint).name in urdf.transmitted
        ]
        passive += [joint for joint in kind if powered and joint not in powered]
    return passive


def _add_actuator(spec: Any, joint: Any, low: float, high: float) -> Any:
    return spec.add_actuator(
        name=joint.name.removesuffix("_joint") if not spec.joint(joint.name.removesuffix("_joint")) else joint.name,
        target=joint.name,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        ctrlrange=[low, high],
    )


def _add_wheel_motor(urdf: Urdf, anatomy: Anatomy, joint: Any, wheel: Wheel) -> None:
    """It is told a speed, as most wheel drivers are."""
    wanted = _WHEEL_RESERVE * cruising_speed(anatomy) / wheel.radius
    top_speed = rounded(min(urdf.top_speeds.get(joint.name, wanted), wanted), 2)
    carried = anatomy.mass / len(anatomy.driven_wheels) * wheel.radius**2
    gain = rounded(carried / (_BALANCER_LAG if anatomy.balances() else _WHEEL_LAG), 2)
    joint.armature = rounded(gain * TIMESTEP, 2)
    joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE
    _add_actuator(urdf.draft.spec, joint, -top_speed, top_speed).set_to_velocity(kv=gain)


def _add_servo(urdf: Urdf, anatomy: Anatomy, index: int, *, effort: float, held: float) -> None:
    """`held` is the load that it must not sag under. As in a motor, damping takes all its effort at top speed."""
    joint = urdf.draft.spec.joint(anatomy.model.joint(index).name)
    # A slide's lengths stand to its travel as a hinge's do to two radians.
    scale = np.ptp(joint.range) / 2 if joint.type == mujoco.mjtJoint.mjJNT_SLIDE else 1.0
    stiffness = rounded(max(effort / _FULL_EFFORT_ERROR, held / _MOST_SAG) / scale, 2)
    joint.armature = rounded(stiffness / _FASTEST_SERVO**2, 2)
    inertia = anatomy.model.dof_M0[anatomy.model.jnt_dofadr[index]]
    critical = 2 * math.sqrt(stiffness * (inertia + joint.armature))
    if not joint.damping[0]:
        joint.damping[0] = rounded(min(effort / urdf.top_speeds.get(joint.name, _TOP_SPEED * scale), critical), 2)
    damping = rounded(max(_DAMPING_RATIO * critical - joint.damping[0], 0), 2)
    low, high = (-math.pi, math.pi) if anatomy.spins(index) else joint.range
    _add_actuator(urdf.draft.spec, joint, low, high).set_to_position(kp=stiffness, kv=damping)


def add_motors(urdf: Urdf, *, is_free: bool) -> None:
    """A speed servo for each driven wheel, and a position servo for each other joint that has a motor."""
    draft = urdf.draft
    anatomy = Anatomy(*draft.compile())
    model = anatomy.model
    loads = _loads(anatomy, is_free)
    passive = _passive_joints(urdf, anatomy, is_free)
    followers = _followers(draft.spec)
    wheels = {wheel.joint: wheel for wheel in anatomy.driven_wheels if is_free}
    groups: dict[str, list[str]] = {note: [] for note in _NOTES}
    for index in anatomy.joints:
        joint = draft.spec.joint(model.joint(index).name)
        if joint.name in followers or index in passive:
            groups["mimic" if joint.name in followers else "passive"].append(joint.name)
            continue
        if not model.jnt_actfrclimited[index]:
            effort = rounded(2 * loads[index], 2)
            joint.actfrcrange = [-effort, effort]
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_AUTO
            groups["effort"].append(joint.name)
        if index in wheels:
            _add_wheel_motor(urdf, anatomy, joint, wheels[index])
            groups["wheel"].append(joint.name)
            continue
        if anatomy.spins(index):
            groups["endless"].append(joint.name)
        elif not model.jnt_limited[index]:
            joint.range = [-rounded(anatomy.size / 2), rounded(anatomy.size / 2)]
            joint.limited = mujoco.mjtLimited.mjLIMITED_AUTO
            groups["travel"].append(joint.name)
        largest = max(load for other, load in loads.items() if model.jnt_type[other] == model.jnt_type[index])
        effort = min(joint.actfrcrange[1], _MOST_EFFORT * largest)
        _add_servo(urdf, anatomy, index, effort=effort, held=0 if is_free else loads[index])
        groups["servo"].append(joint.name)
    groups["ball"] = [joint.name for joint in draft.spec.joints if joint.type == mujoco.mjtJoint.mjJNT_BALL]
    draft.notes += [_NOTES[group].format(listed(names)) for group, names in groups.items() if names]


GUESSED_SERVOS = " Their stiffness, damping and armature are guessed from the joints' limits."
_NOTES = {
    "servo": "Position servos drive {}." + GUESSED_SERVOS,
    "wheel": "Speed servos drive the wheels {}, in rad/s.",
    "effort": "The URDF gives no effort for {}. Their actuatorfrcrange is twice what the robot's weight asks.",
    "endless": "The URDF gives no range for {}. Their servos go half a turn each way.",
    "travel": "The URDF gives no range for {}. They slide half the robot's size each way.",
    "ball": "These are ball joints, which swing freely: {}.",
    "mimic": "These mimic other joints, and have no motors: {}.",
    "passive": "These are casters, or have no effort or transmission where others do, so they have no motors: {}.",
}

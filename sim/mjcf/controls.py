"""A model's controls. An actuator takes none, one or several: a <pid> takes a position and a speed."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...runtime.errors import InputError
from .names import JOINT_UNITS, joint_name, made_unique, name_of

# The dynamics that only smooth a control. An integrator, in contrast, makes it a speed.
_SMOOTHING = (mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
_KEEPING_A_TARGET = (mujoco.mjtDyn.mjDYN_INTEGRATOR, mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)
_SLEW_SETTING = {mujoco.mjtDyn.mjDYN_PID: 1, mujoco.mjtDyn.mjDYN_DCMOTOR: 7}  # the place of slewmax in dynprm
_CONTROLLERS = (mujoco.mjtGain.mjGAIN_PID, mujoco.mjtGain.mjGAIN_DCMOTOR)
_ON_JOINT = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
_ONLY_PID_PLUGIN = """<mujoco><extension><plugin plugin="mujoco.pid"/></extension>
<worldbody><body><joint name="a"/><geom size="1"/></body></worldbody>
<actuator><plugin plugin="mujoco.pid" joint="a"/></actuator></mujoco>"""


class Control(NamedTuple):
    """One entry of MjData.ctrl."""

    name: str
    actuator: int
    input: str  # MuJoCo's word for it, such as "pos", "vel" or "ff"; empty for a plain command
    low: float
    high: float
    rest: float | None  # for a position servo, the value that keeps it where the model starts


def start_state(model: Any) -> Any:
    """An MjData at the first keyframe, or else at the model's start."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    mujoco.mj_forward(model, data)
    return data


def joint_of(model: Any, actuator: int) -> int | None:
    """The joint that it drives directly, if there is one."""
    on_joint = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT
    return int(model.actuator_trnid[actuator, 0]) if on_joint else None


def actuator_name(model: Any, actuator: int) -> str:
    if name := name_of(model, mujoco.mjtObj.mjOBJ_ACTUATOR, actuator):
        return name
    joint = joint_of(model, actuator)
    return f"actuator{actuator}" if joint is None else joint_name(model, joint)


def _inputs(model: Any, actuator: int) -> list[str]:
    count = int(model.actuator_ctrlnum[actuator])
    return [mujoco.mj_actuatorInputName(model, actuator, index) or "" for index in range(count)]


def _orientation(rotation_vector: np.ndarray, count: int) -> list[float | None]:
    """The three or four controls of an <orientation> servo."""
    if count == 3:
        return rotation_vector.tolist()
    quaternion = np.array([1.0, 0.0, 0.0, 0.0])
    mujoco.mju_quatIntegrate(quaternion, rotation_vector, 1.0)
    return quaternion.tolist()


def _pulls_to_a_place(model: Any, actuator: int) -> bool:
    return bool(
        model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_FIXED
        and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
        and model.actuator_gainprm[actuator, 0] != 0
        and model.actuator_biasprm[actuator, 1] < 0
    )


def _is_spring(model: Any, actuator: int) -> bool:
    """Whether the force pulls toward a place that the control sets, as a <position>'s does."""
    return (
        _pulls_to_a_place(model, actuator)
        and mujoco.mjtDyn(model.actuator_dyntype[actuator]) in _SMOOTHING
        and _inputs(model, actuator) in ([""], ["pos"])
    )


def _spring_target(model: Any, actuator: int, length: float) -> float:
    """The target at which it has no force at this length."""
    offset, stiffness = model.actuator_biasprm[actuator, :2]
    return float(-(offset + stiffness * length) / model.actuator_gainprm[actuator, 0])


def _is_pid_plugin(model: Any, actuator: int) -> bool:
    instance = int(model.actuator_plugin[actuator])
    if instance < 0 or mujoco.mjtDyn(model.actuator_dyntype[actuator]) not in _SMOOTHING:
        return False
    # A compiled model keeps a plugin's number, and not its name.
    return bool(model.plugin[instance] == mujoco.MjModel.from_xml_string(_ONLY_PID_PLUGIN).plugin[0])


def _rests(model: Any, start: Any, actuator: int) -> list[float | None]:
    """For each of its controls, the value that asks for its place at `start`, or None if it sets no place."""
    inputs = _inputs(model, actuator)
    output = int(model.actuator_outadr[actuator])
    length = float(start.actuator_length[output])  # the gear, or a tendon's coefficients, are in it
    gain_type = mujoco.mjtGain(model.actuator_gaintype[actuator])
    if gain_type == mujoco.mjtGain.mjGAIN_SO3 and mujoco.mjtDyn(model.actuator_dyntype[actuator]) in _SMOOTHING:
        return _orientation(start.actuator_length[output : output + 3].copy(), len(inputs))
    if gain_type in _CONTROLLERS:
        return [length if name == "pos" else None for name in inputs]
    if _is_pid_plugin(model, actuator):
        return [length]
    if _is_spring(model, actuator):
        return [_spring_target(model, actuator, length)]
    return [None] * len(inputs)


def remembered_target(model: Any, data: Any, actuator: int) -> float | None:
    """For a servo whose first activation is its target, as behind a filter or a slew limit: the one that holds it."""
    dynamics = mujoco.mjtDyn(model.actuator_dyntype[actuator])
    length = float(data.actuator_length[model.actuator_outadr[actuator]])
    if dynamics in _SLEW_SETTING:
        has_slew = model.actuator_dynprm[actuator, _SLEW_SETTING[dynamics]] > 0
        return length if has_slew and "pos" in _inputs(model, actuator) else None
    if dynamics in _KEEPING_A_TARGET and _pulls_to_a_place(model, actuator):
        return _spring_target(model, actuator, length)
    return None


def joint_gear(model: Any, control: Control) -> float | None:
    """A position servo's control for each radian or metre of its own joint. None if they are not in proportion."""
    actuator = control.actuator
    joint = joint_of(model, actuator)
    if control.rest is None or joint is None or int(model.jnt_type[joint]) not in JOINT_UNITS:
        return None
    gear = float(model.actuator_gear[model.actuator_outadr[actuator], 0])
    if not _is_spring(model, actuator):
        return gear
    return None if model.actuator_biasprm[actuator, 0] else _spring_target(model, actuator, gear)


def controls_of(model: Any, start: Any = None) -> list[Control]:
    """In the order of MjData.ctrl. Each has its actuator's name, and then its input's where there are several.

    With `start`, an MjData whose positions have been computed, the rests are the servos' places in that.
    """
    start = start or start_state(model)
    controls = []
    for actuator in range(model.nactuator):
        name = actuator_name(model, actuator)
        inputs = _inputs(model, actuator)
        for index, rest in enumerate(_rests(model, start, actuator)):
            low, high = model.actuator_ctrlrange[model.actuator_ctrladr[actuator] + index].tolist()
            if rest is not None:
                rest = min(max(rest, low), high) + 0.0  # + 0.0 turns -0.0 into 0.0
            controls.append(
                Control(
                    name=name if len(inputs) == 1 else f"{name}.{inputs[index] or index}",
                    actuator=actuator,
                    input=inputs[index],
                    low=low,
                    high=high,
                    rest=rest,
                )
            )
    names = made_unique([control.name for control in controls])
    return [control._replace(name=name) for control, name in zip(controls, names, strict=True)]


def driven_joints(model: Any) -> list[int]:
    """The joints that controls move, directly or through a fixed tendon."""
    joints = set()
    for actuator in range(model.nactuator):
        if not model.actuator_ctrlnum[actuator]:
            continue
        transmission = mujoco.mjtTrn(model.actuator_trntype[actuator])
        target = int(model.actuator_trnid[actuator, 0])
        if transmission in _ON_JOINT:
            joints.add(target)
        elif transmission == mujoco.mjtTrn.mjTRN_TENDON:
            first = int(model.tendon_adr[target])
            for part in range(first, first + int(model.tendon_num[target])):
                if model.wrap_type[part] == mujoco.mjtWrap.mjWRAP_JOINT:
                    joints.add(int(model.wrap_objid[part]))
    return sorted(joints)


def _is_hinge_angle(model: Any, control: Control) -> bool:
    """Whether the control is the angle of a hinge, with nothing to scale it."""
    actuator = control.actuator
    joint = joint_of(model, actuator)
    if control.rest is None or joint is None or model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE:
        return False
    if _is_spring(model, actuator):
        if model.actuator_gainprm[actuator, 0] != -model.actuator_biasprm[actuator, 1]:
            return False
    elif not model.jnt_limited[joint]:  # a controller on a wheel or a winch may ask for many turns
        return False
    return bool(model.actuator_gear[model.actuator_outadr[actuator], 0] == 1)


def _range_advice(model: Any, control: Control) -> str:
    takes_several = model.actuator_ctrlnum[control.actuator] > 1
    gain_type = mujoco.mjtGain(model.actuator_gaintype[control.actuator])
    if takes_several and gain_type in _CONTROLLERS:
        drop = "leave that input out of its `input` attribute"
        if gain_type == mujoco.mjtGain.mjGAIN_PID:
            return f'Give it one in the MJCF, such as {control.input}range="-1 1", or {drop}.'
        return f'Give it one in the MJCF, such as ctrlrange="-1 1", or {drop}.'
    return 'Give it one in the MJCF, such as ctrlrange="-1 1".'


def check_control(model: Any, control: Control) -> None:
    """Refuses a control with no range, or with an angle's range in degrees."""
    name, low, high = control.name, control.low, control.high
    if low >= high:
        raise InputError(f"Actuator '{name}' has no ctrlrange. {_range_advice(model, control)}")
    if _is_hinge_angle(model, control) and max(-low, high) > 4 * math.pi:
        raise InputError(
            f"Position actuator '{name}' has the ctrlrange [{low:g}, {high:g}], which looks like degrees. MuJoCo reads "
            f"it in radians, whatever the compiler's angle: write ctrlrange=\"{math.radians(low):.4f} "
            f'{math.radians(high):.4f}".'
        )

"""Bus servos as measured on a test bench.

The figures are those of the model m1 in Rhoban's BAM, Better Actuator Models: https://github.com/Rhoban/bam
The duty is the error times the firmware's P times `duty_gain`, and it drives a DC motor. All is in SI units, at the
output shaft.
"""

from typing import Any, NamedTuple

import mujoco

from ...runtime.errors import InputError, suggest
from ...sim.mjcf.controls import controls_of, joint_gear, joint_of
from .draft import Draft, listed, rounded
from .motors import GUESSED_SERVOS


class ServoPreset(NamedTuple):
    title: str
    torque_constant: float
    resistance: float
    armature: float
    dry_friction: float
    viscous_friction: float
    volts: float
    firmware_p: int
    duty_gain: float

    @property
    def stall_torque(self) -> float:
        return self.torque_constant * self.volts / self.resistance

    @property
    def stiffness(self) -> float:
        return self.stall_torque * self.firmware_p * self.duty_gain

    @property
    def damping(self) -> float:
        """With the back-EMF, which must act outside the torque's limit to give the servo its top speed."""
        return self.viscous_friction + self.torque_constant**2 / self.resistance


PRESETS = {
    "sts3215": ServoPreset(
        title="Feetech STS3215",
        torque_constant=1.212,
        resistance=2.676,
        armature=0.0284,
        dry_friction=0.0524,
        viscous_friction=0.0591,
        volts=7.4,
        firmware_p=32,
        duty_gain=0.166,
    ),
    "xl330": ServoPreset(
        title="Dynamixel XL330",
        torque_constant=0.387,
        resistance=4.017,
        armature=0.00181,
        dry_friction=0.0128,
        viscous_friction=0.00366,
        volts=5.0,  # a usual supply. BAM's bench had 7.5, which is above its limit
        firmware_p=400,
        duty_gain=0.00288,
    ),
}


def preset_named(name: str) -> ServoPreset:
    if name.lower() not in PRESETS:
        raise InputError(f"There is no servo preset '{name}'. {suggest(name, PRESETS)}")
    return PRESETS[name.lower()]


def _fit(preset: ServoPreset, actuator: Any, joint: Any) -> None:
    torque = rounded(preset.stall_torque, 4)
    actuator.gainprm[0] = rounded(preset.stiffness, 4)
    actuator.biasprm[:3] = 0, -actuator.gainprm[0], 0
    actuator.forcerange = [-torque, torque]
    actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
    joint.actfrcrange = [-torque, torque]
    joint.armature = preset.armature
    joint.damping[0] = rounded(preset.damping, 4)
    joint.frictionloss = preset.dry_friction


def fit_servos(draft: Draft, preset: ServoPreset) -> None:
    """Makes each position servo that turns a hinge directly one of this kind."""
    model, _ = draft.compile()
    fitted = []
    others = []
    for control in controls_of(model):
        joint = joint_of(model, control.actuator)
        is_hinge = joint is not None and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
        is_plain = model.actuator_gaintype[control.actuator] == mujoco.mjtGain.mjGAIN_FIXED
        if is_hinge and is_plain and joint_gear(model, control) == 1:
            _fit(preset, draft.spec.actuators[control.actuator], draft.spec.joints[joint])
            fitted.append(control.name)
        else:
            others.append(control.name)
    if not fitted:
        raise InputError(f"--servo is for position servos on hinges, and {draft.source} has none. Leave it out.")
    draft.notes[:] = [note.removesuffix(GUESSED_SERVOS) for note in draft.notes]
    draft.notes.append(
        f"These are {preset.title} servos, at {preset.volts:g} V with P={preset.firmware_p}, as Rhoban's BAM measured "
        f"them: {listed(fitted)}. Their gain and force range grow with the voltage, and their gain with P."
    )
    if others:
        draft.notes.append(f"These are no position servos on hinges, so --servo leaves them alone: {listed(others)}.")

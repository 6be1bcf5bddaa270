"""What real motors do that a model leaves out: play in their gears, and a battery that sags under their load."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.interface.channels import ActionChannel, Interface
from ..envs.actions import changes_actions, controls_behind
from ..envs.layers import own_wrappers
from ..mjcf.controls import Control, joint_of
from ..mjcf.names import JOINT_UNITS, mujoco_parts

_ROTOR_SHARE = 0.1  # of a joint's inertia, where the model gives no armature

JointStates = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # rows of qpos and of qvel, for these copies


class _JointMotor(NamedTuple):
    """A motor whose torque on one joint is gain × action - stiffness × place - drag × speed."""

    position: int  # in qpos
    dof: int
    gain: float
    stiffness: float
    drag: float
    rotor: float  # its inertia, as the joint feels it
    most_torque: float


_UNKNOWN = _JointMotor(position=0, dof=0, gain=1.0, stiffness=0.0, drag=0.0, rotor=1.0, most_torque=np.inf)


def _joint_motor(model: Any, control: Control, channel: ActionChannel) -> _JointMotor | None:
    actuator = control.actuator
    joint = joint_of(model, actuator)
    if joint is None or int(model.jnt_type[joint]) not in JOINT_UNITS:
        return None
    gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
    gain = gear * model.actuator_gainprm[actuator, 0]
    is_the_control = channel.rest is not None or np.allclose([channel.low, channel.high], [control.low, control.high])
    if model.actuator_gaintype[actuator] != mujoco.mjtGain.mjGAIN_FIXED or not gain or not is_the_control:
        return None
    is_affine = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    stiffness, drag = -(gear**2) * model.actuator_biasprm[actuator, 1:3] if is_affine else (0.0, 0.0)
    torques = [abs(gain) * (channel.high - channel.low) / 2]
    if model.actuator_forcelimited[actuator]:
        torques.append(np.abs(gear * model.actuator_forcerange[actuator]).max())
    if model.jnt_actfrclimited[joint]:
        torques.append(np.abs(model.jnt_actfrcrange[joint]).max())
    dof = int(model.jnt_dofadr[joint])
    return _JointMotor(
        position=int(model.jnt_qposadr[joint]),
        dof=dof,
        gain=gain,
        stiffness=stiffness,
        drag=drag,
        rotor=model.dof_armature[dof] or _ROTOR_SHARE * model.dof_M0[dof],
        most_torque=min(torques),
    )


def _joint_motors(env: gym.Env, interface: Interface) -> list[_JointMotor | None]:
    """For each continuous action."""
    controls = None if any(map(changes_actions, own_wrappers(env))) else controls_behind(env)
    if controls is None:
        return [None for channel in interface.actions if not channel.discrete]
    model, _ = mujoco_parts(env)
    return [_joint_motor(model, *pair) for pair in zip(controls, interface.actions, strict=True)]


def motors_without_gears(env: gym.Env, interface: Interface) -> np.ndarray:
    """For each continuous action, whether too little is known of it to give it backlash."""
    channels = [channel for channel in interface.actions if not channel.discrete]
    pairs = zip(channels, _joint_motors(env, interface), strict=True)
    return np.array([channel.rest is None and not (motor and interface.period_us) for channel, motor in pairs], bool)


class Drivetrain:
    """Changes the continuous actions of some copies, with a row for each, before the simulation gets them."""

    def __init__(self, env: gym.Env, interface: Interface, joint_states: JointStates, copies: int) -> None:
        channels: Sequence[ActionChannel] = [channel for channel in interface.actions if not channel.discrete]
        motors = _joint_motors(env, interface)
        self._motors = SimpleNamespace()  # each field of a _JointMotor, as an array
        for field in _JointMotor._fields:
            setattr(self._motors, field, np.array([getattr(motor or _UNKNOWN, field) for motor in motors]))
        self._joint_states = joint_states if any(motors) else None
        self._is_servo = np.array([channel.rest is not None for channel in channels])
        self._neutral = np.array([channel.neutral for channel in channels])
        self._half_range = np.array([(channel.high - channel.low) / 2 for channel in channels])
        self._period_s = interface.period_us / 1e6 or 1.0  # without one, only servos have backlash
        self._targets = np.zeros((copies, len(channels)))  # where a servo's gears put its joint
        self._rotor_places = np.zeros_like(self._targets)  # within the play, from its middle
        self._rotor_speeds = np.zeros_like(self._targets)  # against the joint

    def begin_episode(self, copy: int) -> None:
        self._targets[copy] = np.nan
        self._rotor_places[copy] = 0
        self._rotor_speeds[copy] = 0

    def _places_and_speeds(self, copies: np.ndarray) -> tuple[Any, Any]:
        if self._joint_states is None:
            return 0.0, 0.0
        qpos, qvel = self._joint_states(copies)
        return qpos[:, self._motors.position], qvel[:, self._motors.dof]

    def sagged(self, copies: np.ndarray, actions: np.ndarray, sag: np.ndarray) -> np.ndarray:
        """The voltage falls by `sag` times the motors' mean effort. That weakens a motor, and softens a servo."""
        motors = self._motors
        places, _ = self._places_and_speeds(copies)
        servo_idle = np.where(motors.stiffness > 0, motors.stiffness * places / motors.gain, actions)
        drive = actions - np.where(self._is_servo, servo_idle, self._neutral)
        full_drive = np.where(self._is_servo, motors.most_torque / np.abs(motors.gain), self._half_range)
        load = np.minimum(np.abs(drive) / full_drive, 1).mean(axis=1, keepdims=True)
        return actions - sag * load * drive

    def through_gears(self, copies: np.ndarray, actions: np.ndarray, play: np.ndarray) -> np.ndarray:
        """A servo's target trails by half the play. Any other motor has to cross it before it can push."""
        targets = np.where(np.isnan(self._targets[copies]), actions, self._targets[copies])
        targets = targets.clip(actions - play / 2, actions + play / 2)
        self._targets[copies] = targets
        if self._is_servo.all():
            return targets
        return np.where(self._is_servo, targets, self._cross_play(copies, actions, play))

    def _cross_play(self, copies: np.ndarray, actions: np.ndarray, play: np.ndarray) -> np.ndarray:
        """A free rotor keeps its torque to itself, and hands over all its momentum when the teeth meet."""
        motors = self._motors
        period_s = self._period_s
        _, joint_speeds = self._places_and_speeds(copies)
        coasting = motors.drag * joint_speeds / motors.gain  # the action that gives no torque
        speed_per_action = motors.gain / motors.rotor * period_s
        before = self._rotor_speeds[copies]
        speeds = before + (actions - coasting) * speed_per_action
        places = self._rotor_places[copies] + (before + speeds) / 2 * period_s
        is_meshed = np.abs(places) >= play / 2
        self._rotor_places[copies] = places.clip(-play / 2, play / 2)
        self._rotor_speeds[copies] = np.where(is_meshed, 0, speeds)
        return coasting + np.where(is_meshed, speeds / speed_per_action, 0)

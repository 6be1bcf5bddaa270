"""The simulation behind simulated servos: their goals are its actions, and its joints are their shafts."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np

from ...runtime.errors import InputError, NotFiniteError
from ...sim.envs.actions import controls_behind
from ...sim.envs.task import Task
from ...sim.mjcf.controls import joint_of
from ...sim.mjcf.names import mujoco_parts
from ..buses.channels import servo_columns
from ..buses.fit import joint_columns
from ..buses.robot_file import RADIANS_PER_COUNT, Motor
from .servo_bus import VirtualServoBus
from .servo_chips import VirtualServo

_MAX_CATCH_UP_S = 1.0  # or a simulation that is slower than real time would fall ever further behind
_EARLY_PERIODS = 0.25  # a read this long before a period's end gets that period's sample
_OVERDUE_PERIODS = 0.5  # after this, a period passes though nobody has read it
_LEFT_ALONE_PERIODS = 5  # with no goal, after which a robot that has fallen is picked up


class _Shaft:
    """One servo and its joint. It reads the task's own channels where there are some, so it has their noise."""

    def __init__(self, task: Task, index: int, motor: Motor, servo: VirtualServo) -> None:
        action = task.interface.actions[index]
        self.servo = servo
        self.columns = joint_columns(task.interface, action)
        self._motor = motor
        self._gear = action.gear
        self._joint = None
        model, data = mujoco_parts(task.env)
        if controls := controls_behind(task.env):
            joint = joint_of(model, controls[index].actuator)
            if joint is not None and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE:
                self._joint = data.joint(joint)
        if self._joint is None and self.columns.position is None:
            raise InputError(
                f"A bus servo turns one hinge, and '{action.name}' does not. Put its actuator on a hinge, "
                f"or give the task the reading '{action.name}.pos'."
            )
        servo["homing_offset"] = motor.homing_offset or 0

    def follow(self, observation: Sequence[float]) -> None:
        position, velocity = self.columns
        joint = self._joint
        angle = 0.0
        speed = 0.0
        if joint is not None:
            angle = float(joint.qpos[0])
            speed = float(joint.qvel[0])
        if position is not None:
            angle = observation[position]
        if velocity is not None:
            speed = observation[velocity]
        self.servo.count = self._motor.count(angle) - self.servo.offset
        self.servo.velocity = self._motor.sign * speed / RADIANS_PER_COUNT

    @property
    def place(self) -> float:
        """The action that keeps it where it is."""
        return self._gear * self._motor.angle(self.servo.count + self.servo.offset)

    @property
    def action(self) -> float:
        """With no torque, it gives way to whatever moves it."""
        if not self.servo.torque:
            return self.place
        return self._gear * self._motor.angle(self.servo.target + self.servo.offset)


class ServoBody:
    """It moves in real time while any servo has torque, and is put back at a start when none has.

    So is one that has fallen, once the goals stop. `publish` is given the readings that no servo carries.
    """

    def __init__(
        self,
        task: Task,
        motors: Sequence[Motor],
        bus: VirtualServoBus,
        seed: int,
        publish: Callable[[Mapping[str, float]], None],
    ) -> None:
        self.steps = 0
        self.returns: list[float] = []
        self.first_powered_at = math.inf
        self._task = task
        self._seed = seed
        self._publish = publish
        self._period_s = task.interface.period_us / 1e6
        self._shafts = [_Shaft(task, index, motor, bus.servos[motor.id]) for index, motor in enumerate(motors)]
        carried = servo_columns(task.interface)
        self._others = {each.name: at for at, each in enumerate(task.interface.sensors) if at not in carried}
        self._stepped_at: float | None = None  # None while no servo has torque
        self._is_in_phase = False
        self._restart()
        for shaft in self._shafts:
            shaft.servo["goal"] = shaft.servo.position
        bus.before_sample = self._sample

    def keep_up(self) -> None:
        """Call it often."""
        self._advance(-_OVERDUE_PERIODS)
        if self._is_left_alone(time.monotonic()):
            self._is_in_phase = False

    def _sample(self) -> None:
        """The simulation moves in whole periods. They are counted from a host's read, so each sample is on time."""
        self._advance(_EARLY_PERIODS)
        now = time.monotonic()
        if self._stepped_at is not None and not self._is_in_phase and not self._is_left_alone(now):
            self._stepped_at = now
            self._is_in_phase = True

    def _is_left_alone(self, now: float) -> bool:
        return now - max(shaft.servo.goal_written_at for shaft in self._shafts) > _LEFT_ALONE_PERIODS * self._period_s

    def _advance(self, ahead_periods: float) -> None:
        now = time.monotonic()
        servos = [shaft.servo for shaft in self._shafts]
        if not any(servo.torque for servo in servos):
            if self._has_moved:
                self._restart()
            self._stepped_at = None
            self._is_in_phase = False
            return
        self.first_powered_at = min(self.first_powered_at, now)
        if self._has_fallen and self._is_left_alone(now):
            self._restart()
            for servo in servos:
                servo["goal"] = servo.position
        self._stepped_at = max(self._stepped_at or now, now - _MAX_CATCH_UP_S)
        while (now - self._stepped_at) / self._period_s + ahead_periods >= 1:
            self._stepped_at += self._period_s
            self._step()

    def _restart(self) -> None:
        self._show(self._task.reset(self._seed))
        self._task.batched.hold_until_actions_arrive(0, {at: shaft.place for at, shaft in enumerate(self._shafts)})
        self._seed += 1
        self._return = 0.0
        self._has_moved = False
        self._has_ended = False
        self._has_fallen = False

    def _show(self, observation: np.ndarray) -> None:
        values = observation.tolist()
        for shaft in self._shafts:
            shaft.follow(values)
        self._publish({name: values[column] for name, column in self._others.items()})

    def _step(self) -> None:
        self.steps += 1
        self._has_moved = True
        try:
            outcome = self._task.step(np.array([shaft.action for shaft in self._shafts]))
        except NotFiniteError:
            outcome = None
        if outcome is None or outcome.unstable:
            for shaft in self._shafts:
                shaft.servo.faults.add("encoder")  # the host trips, as for a failed sensor
                shaft.servo["torque"] = 0
            return
        self._show(outcome.observation)
        self._return += outcome.reward
        self._has_fallen = self._has_fallen or outcome.terminated
        if outcome.ended and not self._has_ended:
            self._has_ended = True
            self.returns.append(self._return)

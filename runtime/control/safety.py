"""The rules that the host applies to any physical robot: the limit, a slow start, and the declared trips."""

import numpy as np

from ..errors import CheckError, InputError
from ..interface.channels import Interface
from ..interface.trip_checker import TripChecker
from .limit import Approach, Window, check_limit, is_position_servo, limit_window, widened_to
from .robot import Measurement, PhysicalRobot


class SafeRobot:
    """A physical robot behind the host's rules. It is a Robot itself.

    `limit` is a share of each motor's travel: from its neutral action, or for a position servo from where it is when
    it is first armed. That window then never moves. A trip disarms the robot, and stays until it is armed again.
    """

    def __init__(self, robot: PhysicalRobot, limit: float = 1.0) -> None:
        self.interface = robot.interface
        self.is_live = robot.is_live
        self.set_limit(limit)
        self.needs_pose = False  # set it to have `start_pose` read even where no rule needs it
        self.start_pose = np.empty(0)  # after an episode's first sample: a servo's place, or else the neutral action
        self.is_servo = np.empty(0, bool)  # as that sample shows
        self._robot = robot
        self._window: Window | None = None
        self._approach: Approach | None = None  # None until an episode's first sample
        self._trip: CheckError | None = None
        self.declare(robot.interface)

    def set_limit(self, limit: float) -> None:
        """Call it before the robot is first armed."""
        check_limit(limit, self.interface)
        self.limit = limit

    def declare(self, interface: Interface) -> None:
        """Take a matching policy's rest poses and trips, which a robot's own description lacks. Call it disarmed."""
        interface = interface.with_set_points(())
        self._declared = interface
        self._checker = TripChecker(interface) if interface.trips else None
        pairs = zip(self.interface.actions, interface.actions, strict=True)
        self._is_servo = np.array([is_position_servo(own) or is_position_servo(declared) for own, declared in pairs])

    @property
    def approaches_slowly(self) -> bool:
        return any(channel.rest is not None for channel in self._declared.actions)

    def arm(self) -> None:
        self._robot.arm()
        self._trip = None
        self._begin_episode()

    def resume(self) -> None:
        self._raise_trip()
        self._robot.resume()
        self._begin_episode()

    def pause(self) -> None:
        self._raise_trip()
        self._robot.pause()

    def disarm(self) -> None:
        self._robot.disarm()

    def read(self) -> np.ndarray:
        return self._robot.read()

    def observe(self) -> Measurement:
        self._raise_trip()
        measurement = self._robot.observe()
        if self._approach is None:
            self._start_from_pose(measurement.applied)
        if self._checker and measurement.applied is not None:
            violation = self._checker.check(measurement.readings, measurement.applied, measurement.elapsed)
            if violation:
                self._trip = self._robot.trip_error(violation)
                self._robot.disarm()
                raise self._trip
        return measurement

    def act(self, action: np.ndarray) -> None:
        self._raise_trip()
        approach = self._approach
        if approach is None:
            raise InputError("There is no observation to answer. Call observe() first.")
        # What is not finite must reach the robot, and trip it.
        if (self._window or approach.steps_left) and np.isfinite(action).all():
            if self._window:
                action = action.clip(*self._window)
            if approach.steps_left:
                action = approach.slowed(action)
        self._robot.act(action)

    def _begin_episode(self) -> None:
        self._approach = None
        if self._checker:
            self._checker.reset()

    def _raise_trip(self) -> None:
        if self._trip:
            raise self._trip

    def _start_from_pose(self, applied: np.ndarray | None) -> None:
        pose = np.array([channel.neutral for channel in self.interface.actions])
        if self.limit < 1 or self.approaches_slowly or self.needs_pose:
            servos = np.flatnonzero(self._is_servo)
            pose[servos] = self._robot.pose(servos, self._declared)
        is_servo = self._is_servo
        if applied is not None:
            # No policy may have said that a limp motor is a servo. Its board then shows it, by reporting its place.
            is_limp = np.array([channel.safe == "off" and not channel.discrete for channel in self.interface.actions])
            is_placed = is_limp & ~is_servo & (applied != pose.astype(np.float32))
            pose[is_placed] = applied[is_placed]
            is_servo = is_servo | is_placed
        self.start_pose = pose
        self.is_servo = is_servo
        if self.limit < 1 and self._window is None:
            self._window = limit_window(widened_to(self.interface.actions, pose), pose, is_servo, self.limit)
        self._approach = Approach(
            widened_to(self._declared.actions, pose),
            pose,
            is_servo=is_servo,
            window=self._window,
            period_us=self.interface.period_us,
        )


class DryRobot:
    """A physical robot that is read, and never armed or sent anything. It is a Robot itself."""

    def __init__(self, robot: PhysicalRobot) -> None:
        self.interface = robot.interface
        self._robot = robot

    def arm(self) -> None:
        self._robot.watch()

    def resume(self) -> None:
        self._robot.watch()

    def pause(self) -> None:
        pass

    def disarm(self) -> None:
        pass

    def observe(self) -> Measurement:
        return self._robot.observe()

    def act(self, action: np.ndarray) -> None:
        pass

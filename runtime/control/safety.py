"""The rules that the host applies to any physical robot: the limit on its motors' travel, and the declared trips."""

import numpy as np

from ..errors import InputError
from ..interface.channels import ActionChannel, Interface
from ..policy import Policy
from .robot import Measurement, PhysicalRobot


class _UnstatedLimit(float):
    """Full travel as a default, which can be told from a 1.0 that the user gives."""


UNSTATED_LIMIT: float = _UnstatedLimit(1.0)


def limit_to_apply(given: float, stored: float | None) -> float:
    """A limit that a run or a policy was made with stays in force, unless the user gives another."""
    return stored if given is UNSTATED_LIMIT and stored is not None else float(given)


def stored_limit(policy: Policy) -> float | None:
    """The limit under which the policy was adapted, if there was one."""
    limit = policy.model.meta.get("limit")
    if limit is not None and not (type(limit) in (int, float) and 0 < limit <= 1):
        raise InputError(f"The policy's stored limit, {limit!r:.40}, is not above 0 and up to 1. Export it again.")
    return limit


def _is_position_servo(channel: ActionChannel) -> bool:
    """A policy from before rest poses were kept shows its servos only by their safe action."""
    return channel.rest is not None or channel.safe == "hold"


class SafeRobot:
    """A physical robot behind the host's rules. It is a Robot itself.

    `limit` is a share of each motor's travel: from its neutral action, or for a position servo from where it is when
    it is first armed. That window then never moves.
    """

    def __init__(self, robot: PhysicalRobot, limit: float = 1.0) -> None:
        if not 0 < limit <= 1:
            raise InputError(f"The limit is a fraction of full travel, above 0 and up to 1, not {limit}.")
        discrete = [channel.name for channel in robot.interface.actions if channel.discrete]
        if discrete and limit < 1:
            raise InputError(f"'{discrete[0]}' is a discrete action, which cannot be limited. Cap it in robot_drive.")
        self.interface = robot.interface
        self.is_live = robot.is_live
        self.limit = limit
        self._robot = robot
        self._is_servo = np.array([_is_position_servo(channel) for channel in robot.interface.actions])
        self._window: tuple[np.ndarray, np.ndarray] | None = None

    def declare(self, interface: Interface) -> None:
        """Take from a matching policy's interface what a robot's own description lacks. Call it before arming."""
        self._is_servo |= [_is_position_servo(channel) for channel in interface.actions]

    def arm(self) -> None:
        self._robot.arm()

    def resume(self) -> None:
        self._robot.resume()

    def pause(self) -> None:
        self._robot.pause()

    def disarm(self) -> None:
        self._robot.disarm()

    def read(self) -> np.ndarray:
        return self._robot.read()

    def observe(self) -> Measurement:
        measurement = self._robot.observe()
        if self._window is None and self.limit < 1:
            self._window = self._place_window()
        return measurement

    def act(self, action: np.ndarray) -> None:
        if self.limit < 1:
            if self._window is None:
                raise InputError("There is no observation to answer. Call observe() first.")
            if np.isfinite(action).all():  # what is not finite must reach the robot, and trip it
                action = action.clip(*self._window)
        self._robot.act(action)

    def _place_window(self) -> tuple[np.ndarray, np.ndarray]:
        channels = self.interface.actions
        low = np.array([channel.low for channel in channels])
        high = np.array([channel.high for channel in channels])
        centre = np.array([channel.neutral for channel in channels])
        servos = np.flatnonzero(self._is_servo)
        centre[servos] = self._robot.pose(servos)
        centre = centre.clip(low, high)
        # A servo that starts at one end of its range must not get twice the room of one in the middle.
        reach = np.where(self._is_servo, (high - low) / 2, np.inf)
        lowest = centre - self.limit * np.minimum(centre - low, reach)
        highest = centre + self.limit * np.minimum(high - centre, reach)
        return lowest.astype(np.float32), highest.astype(np.float32)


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

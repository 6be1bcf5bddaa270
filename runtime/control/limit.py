"""How far and how fast the host lets a robot's motors go: `--limit`, and a servo's slow approach after arming."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..interface.channels import ActionChannel, Interface
from ..policy import Policy

LIMIT_KEY = "limit"  # in a policy's meta: the `--limit` under which it was adapted
APPROACH_S = 2.0  # for a servo's whole travel, and the longest that an approach lasts
SERVO_SLACK = 0.05  # of a servo's range: this far beyond a bound it may still be armed, as in hde_safety.c
_AT_START = 0.05  # of a servo's travel: this near its rest pose, it is where the policy was trained to begin
_IN_WINDOW = 0.005  # of a servo's travel: this far outside its limit may be a sensor's noise

Window = tuple[np.ndarray, np.ndarray]  # the lowest and the highest action of each motor


class _UnstatedLimit(float):
    """Full travel as a default, which can be told from a 1.0 that the user gives."""


UNSTATED_LIMIT: float = _UnstatedLimit(1.0)


def limit_to_apply(given: float, stored: float | None) -> float:
    """A limit that a run or a policy was made with stays in force, unless the user gives another."""
    return stored if given is UNSTATED_LIMIT and stored is not None else float(given)


def stored_limit(policy: Policy) -> float | None:
    """The limit under which the policy was adapted, if there was one."""
    limit = policy.model.meta.get(LIMIT_KEY)
    if limit is not None and not (type(limit) in (int, float) and 0 < limit <= 1):
        raise InputError(f"The policy's stored limit, {limit!r:.40}, is not above 0 and up to 1. Export it again.")
    return limit


def check_limit(limit: float, interface: Interface) -> None:
    if not 0 < limit <= 1:
        raise InputError(f"The limit is a fraction of full travel, above 0 and up to 1, not {limit}.")
    discrete = [channel.name for channel in interface.actions if channel.discrete]
    if discrete and limit < 1:
        raise InputError(f"'{discrete[0]}' is a discrete action, which cannot be limited. Cap it in robot_drive.")


def is_position_servo(channel: ActionChannel) -> bool:
    """A board's description, and a policy from before rest poses were kept, show a servo only by its safe action."""
    return channel.rest is not None or (channel.safe == "hold" and not channel.discrete)


def widened_to(channels: Sequence[ActionChannel], pose: np.ndarray) -> list[ActionChannel]:
    """The travel of a servo that is armed well outside its bounds, as a parked arm may be, begins where it is."""
    widened = []
    for channel, place in zip(channels, pose.tolist(), strict=True):
        slack = SERVO_SLACK * (channel.high - channel.low)
        if not channel.low - slack <= place <= channel.high + slack:
            channel = replace(channel, low=min(channel.low, place), high=max(channel.high, place))
        widened.append(channel)
    return widened


def limit_window(channels: Sequence[ActionChannel], pose: np.ndarray, is_servo: np.ndarray, limit: float) -> Window:
    """That share of each motor's travel from its neutral action, or for a servo from its place in `pose`."""
    low = np.array([channel.low for channel in channels])
    high = np.array([channel.high for channel in channels])
    centre = np.where(is_servo, pose, [channel.neutral for channel in channels]).clip(low, high)
    # A servo that starts at one end of its range must not get twice the room of one in the middle.
    reach = np.where(is_servo, (high - low) / 2, np.inf)
    lowest = centre - limit * np.minimum(centre - low, reach)
    highest = centre + limit * np.minimum(high - centre, reach)
    return lowest.astype(np.float32), highest.astype(np.float32)


class Approach:
    """Slows the servos that are armed away from their rest pose, or outside `window`, until they catch up."""

    def __init__(
        self,
        channels: Sequence[ActionChannel],
        pose: np.ndarray,
        *,
        is_servo: np.ndarray,
        window: Window | None,
        period_us: int,
    ) -> None:
        has_rest = np.array([channel.rest is not None for channel in channels])
        travel = np.array([channel.high - channel.low for channel in channels])
        is_away = has_rest & (np.abs(pose - [channel.neutral for channel in channels]) > _AT_START * travel)
        if window:  # a joint may be moved by hand between two episodes
            is_away |= is_servo & (np.abs(pose - pose.clip(*window)) > _IN_WINDOW * travel)
        self.steps_left = round(APPROACH_S * 1e6 / period_us) if period_us and is_away.any() else 0
        self._stride = np.where(has_rest | is_away, travel / max(self.steps_left, 1), np.inf)
        self._last = pose

    def slowed(self, action: np.ndarray) -> np.ndarray:
        self._last = action.clip(self._last - self._stride, self._last + self._stride).astype(np.float32)
        self.steps_left = 0 if np.array_equal(self._last, action) else self.steps_left - 1
        return self._last

"""The usual terms of a reward. Each takes floats, or arrays with an entry for each copy, and gives the same."""

from collections.abc import Mapping
from typing import Any

import numpy as np

__all__ = ["closeness", "effort", "off_pose", "outside", "squares", "swing", "total"]


def squares(*values: Any) -> Any:
    """The sum of their squares: a cost on tilt, spin or speed."""
    return np.square(values, dtype=float).sum(axis=0)


def closeness(*errors: Any, width: float) -> Any:
    """1 where the errors are all zero, and 0.37 where together they are as long as `width`."""
    return np.exp(squares(*errors) / -(width**2))


def effort(action: Mapping[str, Any]) -> Any:
    """The mean square of the actions: a cost on a motor's duty or torque."""
    return squares(*action.values()) / len(action)


def off_pose(values: Mapping[str, Any], pose: Mapping[str, float]) -> Any:
    """The mean squared distance of the channels or actions that `pose` names from their places in it."""
    distances = np.array([values[name] for name in pose]).T - list(pose.values())
    return np.square(distances).sum(axis=-1) / len(pose)


def outside(value: Any, low: float, high: float) -> Any:
    """How far the value is beyond its limits, and 0 within them."""
    return np.maximum(low - value, 0) + np.maximum(value - high, 0)


def swing(sine: Any, height: Any) -> Any:
    """Where a foot should be in a gait: up to `height` while a clock's sine is positive, and else on the ground."""
    return height * np.maximum(sine, 0)


def total(reward: Any) -> Any:
    """The sum of a reward's named terms. A reward that has none is its own total."""
    return sum(reward.values()) if isinstance(reward, Mapping) else reward

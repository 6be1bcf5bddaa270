"""The settings that a task gives its position servos."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ...runtime.errors import InputError, suggest
from .controls import Control


def for_each_servo(setting: str, value: Any, controls: Sequence[Control]) -> dict[str, float]:
    """`value` by servo. It is one number for all position servos, or a dict by their names."""
    if value is None:
        return {}
    servos = [control.name for control in controls if control.rest is not None]
    if not servos:
        raise InputError(f"{setting} is for position servos, and the model has none. Use <position>, or leave it out.")
    by_name: Any = value if isinstance(value, Mapping) else {name: value for name in servos}
    for name, size in by_name.items():
        if name not in servos:
            raise InputError(f"{setting} names '{name}', which is no position servo. {suggest(name, servos)}")
        if isinstance(size, bool) or not (isinstance(size, numbers.Real) and 0 < float(size) < math.inf):
            raise InputError(f"{setting} must be a number above 0, or a dict of them by servo, not {size!r}.")
    return {name: float(size) for name, size in by_name.items()}


def action_space_of(controls: Sequence[Control], action_span: Any) -> gym.spaces.Box:
    """The controls' ranges, with those of position servos narrowed to their rest ± the span."""
    bounds = []
    spans = for_each_servo("action_span", action_span, controls)
    for control in controls:
        span = spans.get(control.name)
        if span is None or control.rest is None:
            bounds.append((control.low, control.high))
        else:
            bounds.append((max(control.low, control.rest - span), min(control.high, control.rest + span)))
    return gym.spaces.Box(*np.array(bounds, np.float32).T)

"""A perturbation's size: fixed or a range, for all parts alike or for each by name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.errors import InputError, suggest
from ..mjcf.names import channels_under


def _span(setting: str, value: Any) -> tuple[float, float]:
    try:
        ends = [float(end) for end in value.split("..")] if isinstance(value, str) else [float(value)]
    except (TypeError, ValueError):
        ends = []
    if isinstance(value, bool) or len(ends) not in (1, 2) or not all(map(math.isfinite, ends)) or ends[0] > ends[-1]:
        raise InputError(f"{setting} cannot be {value!r}. Give a number, or a range such as 0.8..1.2, lowest first.")
    return ends[0], ends[-1]


def _for_each_part(setting: str, by_name: dict[str, Any], parts: Sequence[str], neutral: float) -> list[Any]:
    by_part = {}
    for name, value in by_name.items():
        if not (named := channels_under(name, parts)):
            raise InputError(f"{setting} names '{name}', which this task does not have. {suggest(name, parts)}")
        by_part |= dict.fromkeys(named, value)
    return [by_name.get(part, by_part.get(part, neutral)) for part in parts]


class Amount:
    """`value` is a number, a range as the text "LOW..HIGH", or a list or dict of those with one for each part.

    A dict leaves the parts that it does not name at `neutral`. A sensor's name stands for each of its axes.
    """

    def __init__(
        self, setting: str, value: Any, parts: Sequence[str], neutral: float, lowest: float, highest: float
    ) -> None:
        if isinstance(value, dict):
            value = _for_each_part(setting, value, parts, neutral)
        values = value if isinstance(value, list | tuple) else [value] * len(parts)
        if len(values) != len(parts):
            raise InputError(
                f"{setting} lists {len(values)} values, and takes {len(parts)}. Write a range as LOW..HIGH."
            )
        self.low, self.high = np.array([_span(setting, each) for each in values]).reshape(-1, 2).T
        if (self.low < lowest).any() or (self.high > highest).any():
            raise InputError(f"{setting} must be from {lowest:g} to {highest:g}, not {value}.")
        self._neutral = neutral
        self.is_neutral = bool((self.low == neutral).all() and (self.high == neutral).all())

    def draw(self, rng: np.random.Generator, share: float) -> np.ndarray:
        """A `share` below 1 narrows it toward neutral."""
        drawn = rng.uniform(self.low, self.high)
        return drawn if share == 1 else self._neutral + share * (drawn - self._neutral)

"""A perturbation's size: fixed or a range, for all parts alike or for each by name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...runtime.errors import InputError, suggest


def _span(setting: str, value: Any) -> tuple[float, float]:
    try:
        ends = [float(end) for end in value.split("..")] if isinstance(value, str) else [float(value)]
    except (TypeError, ValueError):
        ends = []
    if isinstance(value, bool) or len(ends) not in (1, 2) or not all(map(math.isfinite, ends)) or ends[0] > ends[-1]:
        raise InputError(f"{setting} cannot be {value!r}. Give a number, or a range such as 0.8..1.2, lowest first.")
    return ends[0], ends[-1]


class Amount:
    """`value` is a number, a range as the text "LOW..HIGH", or a list or dict of those with one for each part.

    A dict leaves the parts that it does not name at `neutral`.
    """

    def __init__(
        self, setting: str, value: Any, parts: Sequence[str], neutral: float, lowest: float, highest: float
    ) -> None:
        if isinstance(value, dict):
            for name in value.keys() - set(parts):
                raise InputError(f"{setting} names '{name}', which this task does not have. {suggest(name, parts)}")
            value = [value.get(name, neutral) for name in parts]
        values = value if isinstance(value, list | tuple) else [value] * len(parts)
        if len(values) != len(parts):
            raise InputError(
                f"{setting} lists {len(values)} values, and takes {len(parts)}. Write a range as LOW..HIGH."
            )
        self.low, self.high = np.array([_span(setting, each) for each in values]).reshape(-1, 2).T
        if (self.low < lowest).any() or (self.high > highest).any():
            raise InputError(f"{setting} must be from {lowest:g} to {highest:g}, not {value}.")
        self.is_neutral = bool((self.low == neutral).all() and (self.high == neutral).all())

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self.low, self.high)

"""What a fit says of each parameter, in its own units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .parameters import ParameterSpace
from .uncertainty import NORMAL_95, Uncertainty

_DETERMINED = 0.5  # of the interval that a parameter had before the fit
_NOTABLE = 0.3  # of an interval


@dataclass(frozen=True)
class Estimate:
    value: float
    initial: float  # the user's
    low: float  # the 95% interval, which allows for the held parameters being off
    high: float
    unit: str
    held: bool  # at the user's value
    determined: bool  # by the log: it is fitted, and its interval is under half of what it was
    relative_to: list[str]  # the held parameters whose errors it would share


def rounded_values(space: ParameterSpace, shifts: np.ndarray) -> np.ndarray:
    """The fitted ones to four digits, as they are written."""
    values = space.values(shifts)
    return np.where(shifts == 0, values, [float(f"{value:.4g}") for value in values])


def ends_of(space: ParameterSpace, shifts: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The lower and the upper values of intervals, within what is possible."""
    return space.values(np.clip([shifts - reach, shifts + reach], space.lowest, space.highest))


def estimates_of(
    space: ParameterSpace, shifts: np.ndarray, is_held: np.ndarray, uncertainty: Uncertainty
) -> dict[str, Estimate]:
    values = rounded_values(space, shifts)
    reach = np.linalg.norm(np.hstack(uncertainty), axis=1)
    lows, highs = ends_of(space, shifts, reach)
    estimates = {}
    for index, parameter in enumerate(space.parameters):
        shares = np.abs(uncertainty.of_held[index]) * ~is_held[index]
        partners = [other for other in np.argsort(-shares) if shares[other] > _NOTABLE * reach[index]]
        estimates[parameter.name] = Estimate(
            value=float(values[index]),
            initial=parameter.initial,
            low=float(min(lows[index], values[index])),
            high=float(max(highs[index], values[index])),
            unit=parameter.unit,
            held=bool(is_held[index]),
            determined=bool(not is_held[index] and reach[index] < _DETERMINED * NORMAL_95),
            relative_to=[space.parameters[other].name for other in partners],
        )
    return estimates


def estimate_rows(estimates: Mapping[str, Estimate]) -> list[list[str]]:
    """A table for people, with its header."""
    rows = [["parameter", "yours", "fitted", "95% interval", "unit", ""]]
    for name, each in estimates.items():
        remark = ""
        if not each.determined:
            remark = f"relative to {each.relative_to[0]}" if each.relative_to else "poorly determined"
        interval = f"{each.low:.3g} to {each.high:.3g}"
        rows.append([name, f"{each.initial:.4g}", f"{each.value:.4g}", interval, each.unit, remark])
    return rows

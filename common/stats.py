"""Means over episodes, and their confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from ..runtime.interface.set_points import SetPoint
from .quantities import counted

_EXACT_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}  # where the series below is off by over 0.1%


def student_t(degrees: int) -> float:
    """The 97.5th percentile, by the Cornish-Fisher series."""
    z = NormalDist().inv_cdf(0.975)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return _EXACT_T.get(degrees) or sum(term / degrees**power for power, term in enumerate(terms))


def ci95(values: Sequence[float] | np.ndarray) -> float:
    """Half the width of the mean's 95% interval; 0 for a single value."""
    if len(values) < 2:
        return 0.0
    return float(student_t(len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))


def mean_by_name(tables: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Such as that of episodes' tracking errors."""
    tables = list(tables)
    names = {name: None for table in tables for name in table}
    return {name: float(np.mean([table[name] for table in tables if name in table])) for name in names}


def describe_tracking(errors: Mapping[str, float], set_points: Sequence[SetPoint]) -> str:
    """Such as `speed 0.041 m/s, turn 0.12 rad/s`."""
    units = {set_point.name: set_point.unit for set_point in set_points}
    return ", ".join(f"{name} {error:.3g} {units.get(name, '')}".rstrip() for name, error in errors.items())


def describe_returns(returns: Sequence[float], unstable_episodes: int = 0) -> str:
    unstable = f" ({unstable_episodes} cut short: MuJoCo was unstable)" if unstable_episodes else ""
    return f"{np.mean(returns):,.1f} ± {ci95(returns):,.1f} over {counted(len(returns), 'episode')}{unstable}"

"""The confidence interval of a mean."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from .quantities import counted

_EXACT_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}  # where the series below is off by over 0.1%


def _student_t(degrees: int) -> float:
    """The 97.5th percentile, by the Cornish-Fisher series."""
    z = NormalDist().inv_cdf(0.975)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return _EXACT_T.get(degrees) or sum(term / degrees**power for power, term in enumerate(terms))


def ci95(values: Sequence[float] | np.ndarray) -> float:
    """Half the width of the mean's 95% interval; 0 for a single value."""
    if len(values) < 2:
        return 0.0
    return float(_student_t(len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))


def describe_returns(returns: Sequence[float], unstable_episodes: int = 0) -> str:
    unstable = f" ({unstable_episodes} cut short: MuJoCo was unstable)" if unstable_episodes else ""
    return f"{np.mean(returns):,.1f} ± {ci95(returns):,.1f} over {counted(len(returns), 'episode')}{unstable}"

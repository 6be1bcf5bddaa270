"""Ranges that widen as training goes on."""

import numbers
from dataclasses import dataclass

from ...runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Curriculum:
    """Training begins with these shares of the ranges. Evaluation and the gate always play the full ones."""

    set_points: float = 1.0  # of their ranges, around rest
    perturbations: float = 1.0  # of their sizes, from none at all
    until: float = 0.5  # the share of the run after which both are full

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
                raise InputError(f"In {self!r}, {name} must be a share from 0 to 1.")

    def at(self, progress: float) -> "Curriculum":
        """The shares once `progress` of the run has gone by."""
        if progress >= self.until:
            return FULL_RANGES
        way = progress / self.until
        return Curriculum(
            set_points=self.set_points + way * (1 - self.set_points),
            perturbations=self.perturbations + way * (1 - self.perturbations),
        )


FULL_RANGES = Curriculum()

"""A reward's named terms, and their sums over episodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class RewardTerms(NamedTuple):
    names: tuple[str, ...]
    values: np.ndarray  # a row for each copy

    @classmethod
    def of_rows(cls, rows: Sequence[Mapping[str, float]]) -> "RewardTerms":
        """A term that a row lacks is zero there."""
        names = tuple({name: None for row in rows for name in row})
        return cls(names, np.array([[row.get(name, 0.0) for name in names] for row in rows], float))


class TermSums:
    """Over each copy's episode so far."""

    def __init__(self, copies: int) -> None:
        self._copies = copies
        self._sums: dict[tuple[str, ...], np.ndarray] = {}  # a reward need not give the same terms in each step

    def begin(self, copy: int) -> None:
        for sums in self._sums.values():
            sums[copy] = 0

    def add(self, copies: np.ndarray, terms: RewardTerms) -> None:
        if terms.names not in self._sums:
            self._sums[terms.names] = np.zeros((self._copies, len(terms.names)))
        self._sums[terms.names][copies] += terms.values

    def of(self, copy: int) -> dict[str, float]:
        totals: Counter[str] = Counter()
        for names, sums in self._sums.items():
            totals.update(dict(zip(names, sums[copy].tolist(), strict=True)))
        return dict(totals)

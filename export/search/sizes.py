"""The sizes that an export may try."""

from bisect import bisect_left
from collections.abc import Callable

from ...runtime.errors import CheckError
from ...runtime.format.model import PolicyModel
from ..options import Options
from ..publish.budget import Budget

LADDER = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)
LARGER_SIZES_TRIED = 3


class Sizes:
    """The dimensions and bit widths that the teacher, the options and the boards allow.

    A size that cannot be is refused here, before any work is spent on it.
    """

    def __init__(
        self, blank: Callable[[int, int], PolicyModel], largest: int | None, options: Options, budget: Budget
    ) -> None:
        """`blank` gives a model of some dimensions and bits. `largest` is the teacher's own D, if it has one."""
        self._blank = blank
        self._largest = largest
        self._budget = budget
        self._is_search = options.D == "auto"
        self._widths = [options.bits] if options.bits else [8, 16]
        self.first = 1 if options.D == "auto" else self._at_most_the_teachers(options.D)
        if problem := self._problem(self.first, self._widths[0]):
            raise CheckError(f"D={self.first} with {self._widths[0]}-bit weights {problem}. {self._remedy()}")

    def _at_most_the_teachers(self, dimensions: int) -> int:
        return min(dimensions, self._largest or dimensions)

    def _problem(self, dimensions: int, bits: int) -> str:
        """Learning a board's free memory takes a build. So at a fixed D that is left to the bundle's own build."""
        if not self._budget.boards:
            return ""
        model = self._blank(dimensions, bits)
        problem = self._budget.time_problem(model)
        if self._is_search and not problem:
            return self._budget.memory_problem(model, smallest=self._blank(1, bits))
        return problem

    def _remedy(self) -> str:
        fitting = bisect_left(range(1, self.first), True, key=lambda size: not self.widths(size))
        if fitting:
            return f"Use --D {fitting} or less, or --D auto, or a faster board."
        return "No size fits. Use fewer observations, a lower rate, or a larger board."

    def widths(self, dimensions: int) -> list[int]:
        return [bits for bits in self._widths if not self._problem(dimensions, bits)]

    def ladder(self) -> list[int]:
        return [size for size in sorted(set(map(self._at_most_the_teachers, LADDER))) if self.widths(size)]

    def larger(self, dimensions: int) -> list[int]:
        """A few to try when `dimensions` has failed, far apart."""
        largest = self._largest or max(LADDER[-1], 2 * dimensions)
        sizes = {min(dimensions * 2 * 4**step, largest) for step in range(LARGER_SIZES_TRIED)}
        return [size for size in sorted(sizes) if size > dimensions and self.widths(size)]

"""The sizes that an export may try."""

from ..options import Options
from ..publish.budget import Budget
from ..teachers.teacher import Teacher

LADDER = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)
LARGER_SIZES_TRIED = 3


class Sizes:
    """The dimensions and bit widths that the teacher, the options and the board allow."""

    def __init__(self, teacher: Teacher, options: Options, budget: Budget) -> None:
        self._budget, self._is_search = budget, options.D == "auto"
        self._widths = [options.bits] if options.bits else [8, 16]
        self.largest = teacher.block.dimensions if teacher.block else None
        self.first = 1 if options.D == "auto" else min(options.D, self.largest or options.D)
        if problem := self._problem(self.first, self._widths[0]):
            raise budget.refusal(self.first, self._widths[0], problem)

    def _problem(self, dimensions: int, bits: int) -> str:
        return (self._budget.problem if self._is_search else self._budget.time_problem)(dimensions, bits)

    def widths(self, dimensions: int) -> list[int]:
        return [bits for bits in self._widths if not self._problem(dimensions, bits)]

    def ladder(self) -> list[int]:
        return [size for size in sorted({min(size, self.largest or size) for size in LADDER}) if self.widths(size)]

    def larger(self, dimensions: int) -> list[int]:
        """A few to try when `dimensions` has failed, far apart."""
        largest = self.largest or max(LADDER[-1], 2 * dimensions)
        sizes = {min(dimensions * 2 * 4**step, largest) for step in range(LARGER_SIZES_TRIED)}
        return [size for size in sorted(sizes) if size > dimensions and self.widths(size)]

"""The sizes that an export may try."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from ...runtime.errors import CheckError, InputError
from ...runtime.format.model import PolicyModel
from ..options import Options
from ..publish.budget import Budget
from ..publish.file_size import most_bytes

DEFAULT_SIZE = 64
LADDER = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 56, 64, 80, 96, 128, 192, 256)
LARGER_SIZES_TRIED = 3
MOST_FOR_THE_BEST = 1024  # dimensions, however many bytes there is room for, unless the teacher has more
RUNGS_UP = (1, 2, 4, 8)  # from a size that `--D auto` chose and the gate refused


def steps_up(ladder: Sequence[int], dimensions: int) -> list[int]:
    """A few of the ladder's sizes above `dimensions`, the nearest first."""
    above = [size for size in ladder if size > dimensions]
    return sorted({above[min(rungs, len(above)) - 1] for rungs in RUNGS_UP if above})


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
        self._options = options
        self._budget = budget
        self._is_open = options.wants_smallest or options.wants_best  # export chooses D
        self._widths = [options.bits] if options.bits else [8, 16]
        self._top = self._at_most_the_teachers(LADDER[-1])  # of the sizes that export chooses by itself
        self.first = 1
        if not self._is_open:
            self.first = self._at_most_the_teachers(options.D if isinstance(options.D, int) else DEFAULT_SIZE)
        self._require_fit(self.first, self._widths[0])
        if options.wants_best:
            self.first = self._most_that_fit(self._widths[0], self._top)

    def _at_most_the_teachers(self, dimensions: int) -> int:
        return min(dimensions, self._largest or dimensions)

    def _bytes(self, dimensions: int, bits: int) -> int:
        return most_bytes(self._blank(dimensions, bits), self._options)

    def _is_too_long(self, dimensions: int, bits: int) -> bool:
        limit = self._options.max_bytes
        return limit is not None and self._bytes(dimensions, bits) > limit

    def _board_problem(self, dimensions: int, bits: int) -> str:
        """Learning a board's free memory takes a build. So at a fixed D that is left to the bundle's own build."""
        if not self._budget.boards:
            return ""
        model = self._blank(dimensions, bits)
        problem = self._budget.time_problem(model)
        if self._is_open and not problem:
            return self._budget.memory_problem(model, smallest=self._blank(1, bits))
        return problem

    def _fits(self, dimensions: int, bits: int) -> bool:
        return not self._is_too_long(dimensions, bits) and not self._board_problem(dimensions, bits)

    def _most_that_fit(self, bits: int, up_to: int) -> int:
        """0 if none does."""
        return bisect_left(range(1, up_to + 1), True, key=lambda size: not self._fits(size, bits))

    def _require_fit(self, dimensions: int, bits: int) -> None:
        if self._fits(dimensions, bits):
            return
        student = f"D={dimensions} with {bits}-bit weights"
        fitting = self._most_that_fit(bits, dimensions - 1)
        if not self._is_too_long(dimensions, bits):
            remedy = "No size fits. Use fewer observations, a lower rate, or a larger board."
            if fitting:
                remedy = f"Use --D {fitting} or less, or --D auto, or a faster board."
            raise CheckError(f"{student} {self._board_problem(dimensions, bits)}. {remedy}")
        limit = f"--max-bytes {self._options.max_bytes}"
        if fitting:
            raise InputError(
                f"{student} needs room for {self._bytes(dimensions, bits):,} bytes, which is over {limit}. "
                f"Use --D {fitting} or less, or leave --D out."
            )
        least = self._bytes(1, bits)
        narrower = ", or --bits 8" if bits > 8 else ""
        raise InputError(
            f"No policy fits in {limit}. Even D=1 with {bits}-bit weights needs {least:,} bytes, with the file's "
            f"channel names, front end, task and gate record. Use --max-bytes {least} or more{narrower}."
        )

    def widths(self, dimensions: int) -> list[int]:
        return [bits for bits in self._widths if self._fits(dimensions, bits)]

    def largest(self) -> int:
        """The most dimensions that fit. `first` stops at the ladder's top, as more are slow to fit and seldom gain."""
        return self._most_that_fit(self._widths[0], self._largest or MOST_FOR_THE_BEST)

    def most_with_wider_weights(self, dimensions: int) -> int | None:
        """The largest size that has room for 16 bits, if they are allowed and `dimensions` has none."""
        if self._options.bits or self._fits(dimensions, 16):
            return None
        return self._most_that_fit(16, dimensions) or None

    def ladder(self) -> list[int]:
        """The sizes for `--D auto`, up to the largest that fits."""
        top = self._most_that_fit(self._widths[0], self._top)
        return [size for size in LADDER if size < top] + [top]

    def larger(self, dimensions: int) -> list[int]:
        """A few to try when `dimensions` has failed, far apart."""
        largest = self._largest or max(LADDER[-1], 2 * dimensions)
        sizes = {min(dimensions * 2 * 4**step, largest) for step in range(LARGER_SIZES_TRIED)}
        return [size for size in sorted(sizes) if size > dimensions and self.widths(size)]

    def remedy_at_the_limit(self, dimensions: int) -> str:
        """What to try if `dimensions` has failed and `--max-bytes` rules out twice as many. Otherwise empty."""
        bits = self._widths[0]
        larger = self._at_most_the_teachers(2 * dimensions)
        if not self._is_too_long(larger, bits):
            return ""
        return f"Try a lower --keep, or --max-bytes {self._bytes(larger, bits)}, which has room for D={larger}."

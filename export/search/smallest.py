"""The search for the smallest student that holds."""

from collections.abc import Callable, Mapping, Sequence

from ..student.distil import Distiller
from .selection import StudentTrial, play_off
from .shrink import Shrinker

FIRST_SIZE = 16
MISSES_TO_STOP = 2  # sizes in a row, just below the smallest that holds


def next_size(sizes: Sequence[int], holds: Mapping[int, bool]) -> int | None:
    """The size to try next, given whether each so far has held. None when the search is over.

    It bisects. But a miss may be bad luck, so the size below the one that ended the bisection is tried too, and if that
    holds, the bisection goes on below it.
    """
    held = [size for size in sizes if holds.get(size)]
    below = [size for size in sizes if not held or size < held[0]]
    highest_miss = max((size for size in below if size in holds), default=0)
    if between := [size for size in below if size > highest_miss]:
        return FIRST_SIZE if FIRST_SIZE in between else between[(len(between) - 1) // 2]
    return max((size for size in below[-MISSES_TO_STOP:] if size not in holds), default=None)


def smallest(
    shrinker_for: Callable[[Distiller], Shrinker],
    distiller: Distiller,
    sizes: Sequence[int],
    widths_for: Callable[[int], list[int]],
) -> tuple[StudentTrial, Distiller]:
    """The trial of fewest bytes that holds, or else the best, with its states.

    A student is pruned from the smallest that has held so far, and starts with its states.
    """
    trials: dict[int, StudentTrial] = {}
    distillers: dict[int, Distiller] = {}

    def search(sizes: Sequence[int], widths_for: Callable[[int], list[int]]) -> None:
        while size := next_size(sizes, {tried: trial.holds for tried, trial in trials.items()}):
            parent = min((larger for larger in trials if larger > size and trials[larger].holds), default=None)
            shrinker = shrinker_for((distillers[parent] if parent else distiller).fork())
            trials[size] = shrinker.shrink(size, widths_for(size), trials[parent].student if parent else None)
            distillers[size] = shrinker.distiller
            if "untrained" in trials[size].result.failures:
                return

    def best() -> StudentTrial:
        held = [trial for trial in trials.values() if trial.holds]
        return min(held, key=lambda trial: trial.bytes) if held else play_off(list(trials.values()))

    search(sizes, widths_for)
    found = best()
    if found.holds and found.block.bits == 16:  # 8 bits are smaller at anything under twice its D
        size = found.student.dimensions
        larger = [other for other in sizes if size < other < 2 * size and other not in trials]
        search([other for other in larger if 8 in widths_for(other)], lambda _: [8])
        found = best()
    return found, distillers[found.student.dimensions]

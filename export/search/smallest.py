"""The search for the smallest student that holds."""

from collections.abc import Callable, Sequence

from ..student.distil import Distiller
from .selection import StudentTrial
from .shrink import Shrinker, closest

FIRST_SIZE = 16


def smallest(
    shrinker_for: Callable[[Distiller], Shrinker],
    distiller: Distiller,
    sizes: Sequence[int],
    widths_for: Callable[[int], list[int]],
) -> tuple[StudentTrial, Distiller]:
    """Bisects `sizes`. Returns the trial of fewest bytes that holds, or else the closest, with its states.

    A student is pruned from the smallest that has held so far, and starts with its states.
    """
    outcomes: dict[int, tuple[StudentTrial, Distiller]] = {}

    def bisect(sizes: Sequence[int], widths_for: Callable[[int], list[int]]) -> None:
        while sizes:
            size = FIRST_SIZE if FIRST_SIZE in sizes else sizes[(len(sizes) - 1) // 2]
            held = [larger for larger in sorted(outcomes) if larger > size and outcomes[larger][0].holds]
            parent = None
            states = distiller
            if held:
                larger_trial, states = outcomes[held[0]]
                parent = larger_trial.student
            shrinker = shrinker_for(states.fork())
            trial = shrinker.shrink(size, widths_for(size), parent)
            outcomes[size] = trial, shrinker.distiller
            if "untrained" in trial.result.failures:
                return
            sizes = [other for other in sizes if (other < size if trial.holds else other > size)]

    def best() -> tuple[StudentTrial, Distiller]:
        trials = [trial for trial, _ in outcomes.values()]
        held = [trial for trial in trials if trial.holds]
        chosen = min(held, key=lambda trial: trial.bytes) if held else closest(trials)
        return outcomes[chosen.student.dimensions]

    bisect(sizes, widths_for)
    found = best()[0]
    if found.holds and found.block.bits == 16:  # 8 bits are smaller at anything under twice its D
        size = found.student.dimensions
        larger = [other for other in sizes if size < other < 2 * size and other not in outcomes]
        bisect([other for other in larger if 8 in widths_for(other)], lambda _: [8])
    return best()

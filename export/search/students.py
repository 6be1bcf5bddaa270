"""The search for a teacher's student. It never plays the gate's seeds."""

from collections.abc import Callable, Iterator, Sequence

from ...sim.workers import Workers
from ..options import Options
from ..student.distil import Distiller
from ..teachers.teacher import Teacher
from .bar import Bar, RoomToSpare, bar_for
from .play_ahead import PlayAhead
from .selection import Selection, StudentTrial, play_off
from .shrink import Shrinker, first_states
from .sizes import Sizes, steps_up
from .smallest import smallest


class StudentSearch:
    """Finds the student to take to the gate, and what to try next if it fails there."""

    def __init__(
        self,
        *,
        teacher: Teacher,
        workers: Workers,
        selection: Selection,
        layers: int,
        sizes: Sizes,
        play_ahead: PlayAhead,
        options: Options,
        say: Callable[[str], None],
    ) -> None:
        self._teacher = teacher
        self._workers = workers
        self._selection = selection
        self._layers = layers
        self._sizes = sizes
        self._play_ahead = play_ahead
        self._options = options
        self._say = say

    def _distiller(self) -> Distiller:
        return Distiller(self._teacher, self._workers, self._options.seed, first_states(self._teacher))

    def _shrinker(self, distiller: Distiller, bar: Bar | None = None) -> Shrinker:
        return Shrinker(
            teacher=self._teacher,
            layers=self._layers,
            selection=self._selection,
            bar=bar or bar_for(self._options),
            distiller=distiller,
            play_ahead=self._play_ahead,
            options=self._options,
            say=self._say,
        )

    def _at_size(self, dimensions: int) -> tuple[StudentTrial, Distiller]:
        """It starts afresh, so that the same settings give the same student, whatever was tried before."""
        distiller = self._distiller()
        return self._shrinker(distiller).shrink(dimensions, self._sizes.widths(dimensions)), distiller

    def _best_that_fits(self) -> tuple[StudentTrial, Distiller]:
        """The largest size. If rounding holds that back, a smaller one with wider weights may do better."""
        trial, distiller = self._at_size(self._sizes.first)
        shrinker = self._shrinker(distiller)
        trials = [trial]
        if not trial.is_final and (size := self._sizes.largest()) > self._sizes.first:
            trial = shrinker.shrink(size, self._sizes.widths(size))
            trials.append(trial)
        size = self._sizes.most_with_wider_weights(trial.student.dimensions)
        if size and not trial.is_final and shrinker.is_rounding_to_blame(trial):
            trials.append(shrinker.shrink(size, [16], parent=trial.student))
        return play_off(trials), distiller

    def best(self) -> tuple[StudentTrial, Distiller]:
        """The student that the options ask for, and the states that it was fitted on."""
        if self._options.wants_smallest:
            return smallest(self._shrinker, self._distiller(), self._sizes.ladder(), self._sizes.widths)
        if self._options.wants_best:
            return self._best_that_fits()
        return self._at_size(self._sizes.first)

    def larger_students(self, refused: StudentTrial, distiller: Distiller) -> Iterator[tuple[StudentTrial, Distiller]]:
        """Larger students, for `--D auto` to go on with after the gate has refused its choice."""
        if not (self._options.wants_smallest and refused.holds):
            return
        for size in steps_up(self._sizes.ladder(), refused.student.dimensions):
            self._selection.withdraw(refused)
            self._say(f"D={refused.student.dimensions} fell short over more episodes, so the search steps up")
            shrinker = self._shrinker(distiller.fork(), RoomToSpare())
            refused = shrinker.shrink(size, self._sizes.widths(size))
            yield refused, shrinker.distiller

    def remedy(self, failed: StudentTrial) -> str:
        """What to try after a student has failed the gate. It has no figure, since the same episodes chose it."""
        dimensions = failed.student.dimensions
        if self._options.wants_smallest:
            largest = self._sizes.ladder()[-1]
            remedy = self._sizes.remedy_at_the_limit(largest) or "Try a lower --keep, or a larger --D or board."
            return f"No student that was tried, of the sizes up to D={largest}, was good enough. {remedy}"
        if remedy := self._sizes.remedy_at_the_limit(dimensions):
            return remedy
        larger = self._sizes.larger(dimensions)
        for size in larger:
            self._say(f"Looking for a size to suggest: D={size}")
            if self._at_size(size)[0].holds:
                return f"Try --D {size}, which did well in the search's own trials, or --D auto."
        tried = f"D={', '.join(map(str, larger))} did not look good enough either. " if larger else ""
        finetune = ", --finetune 100k," if self._teacher.checkpoint and not self._layers else ""
        return f"{tried}Try more --rounds{finetune} or a lower --keep."


def best_of_forms(searches: Sequence[StudentSearch]) -> tuple[StudentSearch, StudentTrial, Distiller]:
    """The best student of any search. One that leaves next to nothing to gain ends the trials."""
    found = []
    for search in searches:
        trial, distiller = search.best()
        if trial.is_final:
            return search, trial, distiller
        found.append((search, trial, distiller))
    winner = play_off([trial for _, trial, _ in found])
    return next(each for each in found if each[1] is winner)

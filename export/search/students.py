"""The search for a teacher's student. It never plays the gate's seeds."""

from collections.abc import Callable

import numpy as np

from ...sim.workers import Workers
from ..options import Options
from ..student.distil import Distiller
from ..teachers.teacher import Teacher
from .play_ahead import PlayAhead
from .selection import Selection, StudentTrial
from .shrink import Shrinker, first_states
from .sizes import Sizes
from .smallest import smallest


class StudentSearch:
    """Finds the student to take to the gate, and what to try next if it fails there."""

    def __init__(
        self,
        *,
        teacher: Teacher,
        workers: Workers,
        selection: Selection,
        sizes: Sizes,
        play_ahead: PlayAhead,
        options: Options,
        say: Callable[[str], None],
    ) -> None:
        self._teacher = teacher
        self._workers = workers
        self._selection = selection
        self._sizes = sizes
        self._play_ahead = play_ahead
        self._options = options
        self._say = say

    def _distiller(self) -> Distiller:
        return Distiller(self._teacher, self._workers, self._options.seed, first_states(self._teacher))

    def _shrinker(self, distiller: Distiller) -> Shrinker:
        return Shrinker(
            teacher=self._teacher,
            selection=self._selection,
            distiller=distiller,
            play_ahead=self._play_ahead,
            options=self._options,
            say=self._say,
        )

    def _at_size(self, dimensions: int) -> tuple[StudentTrial, Distiller]:
        """It starts afresh, so that the same settings give the same student, whatever was tried before."""
        distiller = self._distiller()
        return self._shrinker(distiller).shrink(dimensions, self._sizes.widths(dimensions)), distiller

    def best(self) -> tuple[StudentTrial, np.ndarray]:
        """The student that the options ask for, and the observations that it was fitted on."""
        if self._options.D == "auto":
            trial, distiller = smallest(self._shrinker, self._distiller(), self._sizes.ladder(), self._sizes.widths)
        else:
            trial, distiller = self._at_size(self._sizes.first)
        return trial, distiller.observations

    def remedy(self, failed: StudentTrial) -> str:
        """What to try after a student has failed the gate. It has no figure, since the same episodes chose it."""
        dimensions = failed.student.dimensions
        larger = self._sizes.larger(dimensions)
        if self._options.D == "auto":
            if failed.holds and larger:
                return f"It did better in the search, so it is a near miss. Try another --seed, or --D {larger[0]}."
            largest = self._sizes.ladder()[-1]
            return f"No student up to D={largest} was good enough. Try a lower --keep, or a larger --D or board."
        for size in larger:
            self._say(f"Looking for a size to suggest: D={size}")
            if self._at_size(size)[0].holds:
                return f"Try --D {size}, which did well in the search's own trials, or --D auto."
        tried = f"D={', '.join(map(str, larger))} did not look good enough either. " if larger else ""
        finetune = ", --finetune 100k," if self._teacher.checkpoint else ""
        return f"{tried}Try more --rounds{finetune} or a lower --keep."

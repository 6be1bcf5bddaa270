"""From a teacher to an integer student and the gate's verdict on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from ...sim import seeds
from ...sim.workers import Workers
from ..options import Options
from ..publish.gate import EPISODES_PER_LOOK, Gate, GateResult
from ..student.distil import Distiller
from ..teachers.teacher import Teacher
from .selection import Selection, Trial
from .shrink import Shrinker, first_states
from .sizes import Sizes
from .smallest import smallest


@dataclass(frozen=True)
class Judged:
    trial: Trial
    gate: GateResult
    observations: np.ndarray  # those that it was fitted on


class Exporter:
    def __init__(
        self, teacher: Teacher, workers: Workers, options: Options, sizes: Sizes, say: Callable[[str], None]
    ) -> None:
        self._teacher, self._workers, self._options, self._sizes, self._say = teacher, workers, options, sizes, say
        self.selection = Selection(teacher, workers, options)
        self._gate = Gate(teacher, workers, seeds.GATE, options)

    def introduce_teacher(self) -> None:
        played, idle = self.selection.references()
        self._say(f"Teacher: {played}; the idle action scores {idle.return_mean:,.1f}")
        if self._teacher.doubt:
            self._say(f"If it should score more, {self._teacher.doubt}")

    def _distiller(self) -> Distiller:
        return Distiller(self._teacher, self._workers, self._options.seed, first_states(self._teacher))

    def _shrinker(self, distiller: Distiller) -> Shrinker:
        return Shrinker(self._teacher, self.selection, distiller, self._options, self._say)

    def _judge(self, trial: Trial, distiller: Distiller) -> Judged:
        return Judged(trial, self._gate.test(Policy(encode(trial.model))), distiller.observations)

    def at_size(self, dimensions: int) -> Judged:
        """It starts afresh, so that the same settings give the same student, whatever was tried before."""
        distiller, first_look = self._distiller(), min(EPISODES_PER_LOOK, self._options.max_episodes)
        trial = self._shrinker(distiller).shrink(
            dimensions, self._sizes.widths(dimensions), play_meanwhile=lambda: self._gate.references(first_look)
        )
        return self._judge(trial, distiller)

    def at_smallest_size(self) -> Judged:
        return self._judge(*smallest(self._shrinker, self._distiller(), self._sizes.ladder(), self._sizes.widths))

    def remedy(self, failed: Judged) -> str:
        """What is known to help, after a failed gate. Empty if nothing is."""
        dimensions = failed.trial.student.dimensions
        if "untrained" in failed.gate.failures:
            return self._teacher.doubt and f"The teacher is no better than doing nothing: {self._teacher.doubt}"
        if not self._gate.judge_teacher(failed.gate.episodes).passed:
            return "The teacher itself does not meet --keep, --min-return or --max-failure-rate. Train it further."
        if self._options.D == "auto":
            if failed.trial.holds:
                return f"It held on other episodes, so it is a near miss. Try --D {2 * dimensions}, or another --seed."
            return f"No student up to D={self._sizes.ladder()[-1]} holds. Try a lower --keep, or a larger --D or board."
        larger = self._sizes.larger(dimensions)
        for size in larger:
            self._say(f"Looking for a size that passes: D={size}")
            if (other := self.at_size(size)).gate.passed:
                return (
                    f"--D {size} passes, with {other.gate.return_mean:,.1f}; --D auto looks for the smallest that does."
                )
        tried = f"D={', '.join(map(str, larger))} failed too. " if larger else ""
        return f"{tried}Try more --rounds, --finetune 100k, or a lower --keep."

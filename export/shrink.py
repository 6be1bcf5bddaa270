"""Finds the integer student: prune, distil, quantise, and choose on the selection seeds."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from ..runtime.float_block import FloatBlock
from ..runtime.heads import Heads
from ..runtime.model import PolicyModel
from ..runtime.policy import Policy
from ..runtime.policy_file import encode
from ..sim import seeds
from ..sim.evaluation import Evaluation
from ..sim.workers import Workers
from .distil import Distiller
from .finetune import finetune
from .gate import EPISODES_PER_LOOK, Gate
from .options import Options
from .quantise import quantise
from .teacher import Teacher

ROUNDS_PER_STAGE = 3
# Each stage fits for longer. A student that starts from its teacher's own Φ needs little.
EFFORTS_FROM_HD = (1, 3)
EFFORTS_FROM_OTHER = (2, 6, 12, 24)


class Shrinker:
    def __init__(self, teacher: Teacher, workers: Workers, options: Options, say: Callable[[str], None]) -> None:
        self._teacher, self._options, self._say = teacher, options, say
        # Aim above the gate, so that a student that only just holds here is not left to luck there.
        aim = replace(options, keep=max(options.keep, (2 + options.keep) / 3), max_episodes=EPISODES_PER_LOOK)
        self._selection = Gate(teacher, workers, seeds.SELECTION, aim)
        played, idle = map(Evaluation.of, self._selection.references(EPISODES_PER_LOOK))
        say(f"Teacher: {played}; the idle action scores {idle.return_mean:,.1f}")
        self.distiller = Distiller(teacher, workers, options.seed)

    def _students(self, dimensions: int) -> Iterator[FloatBlock]:
        """Ever better students, at rising cost."""
        options = self._options
        student = self.distiller.first_student(dimensions, options.prune)
        efforts = EFFORTS_FROM_HD if self._teacher.block else EFFORTS_FROM_OTHER
        stages = [[effort] * ROUNDS_PER_STAGE for effort in efforts]
        if options.rounds is not None:
            every_round = [effort for stage in stages for effort in stage] + [efforts[-1]] * options.rounds
            stages = [every_round[: options.rounds]]
        for stage in stages:
            for effort in stage:
                student = self.distiller.improve(student, effort)
            if options.finetune:
                yield finetune(student, self._teacher, options)
                return
            yield student

    def _model(self, student: FloatBlock, bits: int) -> PolicyModel:
        interface, observations = self._teacher.interface, self.distiller.observations
        block = quantise(student, Heads(interface.actions), bits, observations)
        ranges = np.stack([observations.min(0), observations.max(0)], 1)
        return PolicyModel(interface, block, ranges, {"env": self._teacher.spec.to_json()})

    def shrink(self, dimensions: int) -> PolicyModel:
        """The first student and bit width that hold, or else those that came closest."""
        tried = []
        for student in self._students(dimensions):
            for bits in [self._options.bits] if self._options.bits else [8, 16]:
                model = self._model(student, bits)
                result = self._selection.test(Policy(encode(model)))
                self._say(f"D={student.dimensions}, {bits} bits: {result.return_mean:,.1f}")
                if result.passed or "untrained" in result.failures:
                    return model
                tried.append((result.return_mean, model))
        return max(tried, key=lambda attempt: attempt[0])[1]

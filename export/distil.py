"""Distillation on the student's own states (DAgger, Ross et al. 2011)."""

import numpy as np

from ..runtime.float_block import FloatBlock
from ..runtime.heads import Heads
from ..sim.episodes import Controller
from ..sim.visits import visit
from ..sim.workers import Workers
from ..train.snapshots import Greedy
from .imitate import imitate, regression_targets
from .prune import prune_by_norm, prune_greedily
from .teacher import Teacher

STATES_PER_ROUND = 10_000
STEPS_PER_ROUND = 1000
CANDIDATE_DIMENSIONS = 512  # drawn at random for a teacher that has no Φ to choose from
_LABEL_ROWS = 4096


class Distiller:
    """Keeps every state visited so far, with the teacher's outputs there."""

    def __init__(self, teacher: Teacher, workers: Workers, seed: int) -> None:
        self._teacher, self._workers = teacher, workers
        self._heads = Heads(teacher.interface.actions)
        self._rng = np.random.default_rng(seed)
        self.observations = np.empty((0, len(teacher.interface.observations)), np.float32)
        self._outputs = np.empty((0, self._heads.outputs), np.float32)
        self._add_states(teacher.controller, 2 * STATES_PER_ROUND)

    def _add_states(self, controller: Controller, count: int) -> None:
        states = visit(self._workers, controller, count, self._rng).features
        outputs = [self._teacher.outputs(states[at : at + _LABEL_ROWS]) for at in range(0, len(states), _LABEL_ROWS)]
        self.observations = np.concatenate([self.observations, states])
        self._outputs = np.concatenate([self._outputs, *outputs])

    def _random_block(self, dimensions: int) -> FloatBlock:
        inputs = self.observations.shape[1]
        bandwidths = self._rng.uniform(0.3, 1.5, dimensions) / np.sqrt(inputs)
        phi = (self._rng.standard_normal((inputs, dimensions)) * bandwidths).astype(np.float32)
        readout = np.zeros((dimensions, self._heads.outputs), np.float32)
        return FloatBlock(self._teacher.scaler, phi, readout, readout, readout[0], self._teacher.squash)

    def first_student(self, dimensions: int, method: str) -> FloatBlock:
        block = self._teacher.block or self._random_block(max(CANDIDATE_DIMENSIONS, dimensions))
        if method == "norm":
            return prune_by_norm(block, dimensions)
        targets = regression_targets(self._outputs, self._heads, block.squash)
        return prune_greedily(block, dimensions, self.observations, targets)

    def improve(self, student: FloatBlock, effort: int = 1) -> FloatBlock:
        """One round: visit the student's states, and fit the teacher on all states so far."""
        self._add_states(Greedy(student, self._teacher.interface), STATES_PER_ROUND)
        return imitate(student, self._heads, self.observations, self._outputs, effort * STEPS_PER_ROUND, self._rng)

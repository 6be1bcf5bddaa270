"""Distillation on the student's own states (DAgger, Ross et al. 2011)."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from ...common.float_block import FloatBlock, InputScaler
from ...common.perceptron import Perceptron
from ...runtime.format.model import Block
from ...runtime.interface.heads import Heads
from ...sim.rollouts.controllers import Controller
from ...sim.rollouts.visits import visit
from ...sim.workers import Workers
from ...train.models.moments import Moments
from ...train.models.snapshots import Greedy
from ..teachers.teacher import Teacher
from .imitate import S, Student, action_loss, imitate, regression_targets, spot_check_rows
from .mlp import quantise_mlp, random_mlp
from .prune import prune_by_norm, prune_greedily, random_block
from .quantise import quantise
from .rounding import imitate_on_grid, integer_outputs

INPUT_CLIP = 8.0  # in standard deviations, for a teacher that has no scaler
_LABEL_ROWS = 4096


class Distiller:
    """Fits students to a teacher. It keeps every state visited so far, with the teacher's outputs there."""

    def __init__(self, teacher: Teacher, workers: Workers, seed: int, states: int) -> None:
        self._teacher = teacher
        self._workers = workers
        self._heads = Heads(teacher.interface.actions)
        self._rng = np.random.default_rng(seed)
        self.observations, self.features, self._outputs = self._labelled_rollouts(teacher.controller, states)

    def fork(self) -> Self:
        """One whose later states stay its own, so that a poor student's do not burden the next."""
        return copy.copy(self)

    def _labelled_rollouts(self, controller: Controller, count: int, noisy: bool = True) -> tuple[np.ndarray, ...]:
        observations, features, is_first = visit(
            self._workers, controller, count, self._rng, noisy, self._teacher.episodes_at_once
        )
        inputs = observations if self._teacher.reads_observations else features
        starts = np.flatnonzero(is_first) if self._teacher.reads_episodes else range(0, len(inputs), _LABEL_ROWS)
        outputs = [self._teacher.outputs(rows) for rows in np.split(inputs, starts[1:])]
        return observations, features, np.concatenate(outputs).astype(np.float32)

    def add_rollouts(self, student: Student, count: int, noisy: bool) -> None:
        """Add the states that the student visits."""
        observations, features, outputs = self._labelled_rollouts(
            Greedy(student, self._teacher.interface), count, noisy
        )
        self.observations = np.concatenate([self.observations, observations])
        self.features = np.concatenate([self.features, features])
        self._outputs = np.concatenate([self._outputs, outputs])

    def _scaler_of_visits(self) -> InputScaler:
        statistics = Moments(self.features.shape[1])
        statistics.add(self.features)
        return statistics.scaler(INPUT_CLIP)

    def _random_block(self, dimensions: int) -> FloatBlock:
        scaler = self._teacher.scaler or self._scaler_of_visits()
        return random_block(scaler, self._heads.outputs, self._teacher.squash, dimensions, self._rng)

    def first_mlp(self, width: int, layers: int) -> Perceptron:
        scaler = self._teacher.scaler or self._scaler_of_visits()
        return random_mlp(scaler, self._heads.outputs, self._teacher.squash, width, layers, self._rng)

    def first_student(self, dimensions: int, method: str, parent: FloatBlock | None = None) -> FloatBlock:
        """Pruned from `parent`, or else from the teacher's own dimensions, or else from random ones."""
        block = parent or self._teacher.block or self._random_block(dimensions)
        if method == "norm":
            return prune_by_norm(block, dimensions)
        targets = regression_targets(self._outputs, self._heads, block.squash)
        return prune_greedily(block, dimensions, self.features, targets)

    def fit(self, student: S, steps: int) -> S:
        return imitate(student, self._heads, self.features, self._outputs, steps, self._rng)

    def fit_on_grid(self, student: FloatBlock, bits: int, steps: int) -> FloatBlock:
        return imitate_on_grid(student, self._heads, bits, self.features, self._outputs, steps, self._rng)

    def quantise(self, student: Student, bits: int) -> Block:
        if isinstance(student, Perceptron):
            return quantise_mlp(student, self._heads, bits, self.features)
        return quantise(student, self._heads, bits, self.features)

    def _loss(self, outputs: Callable[[np.ndarray], np.ndarray], squash: bool) -> float:
        rows = spot_check_rows(len(self.features))
        loss = action_loss(outputs(self.features[rows]), self._outputs[rows], self._heads, squash)[0]
        return loss / self._heads.channels

    def loss(self, student: Student) -> float:
        """For each action, on the states so far."""
        return self._loss(student.outputs, student.squash)

    def rounding_cost(self, student: Student, rounded: Block) -> tuple[float, float]:
        """The float student's loss, and what rounding adds to it."""
        before = self.loss(student)
        return before, self._loss(partial(integer_outputs, rounded), student.squash) - before

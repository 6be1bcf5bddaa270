"""Fits a student's weights to a teacher's outputs by gradient descent. It is NumPy, since importing torch
would take longer than most fits."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar, cast

import numpy as np

from ...common.float_block import FloatBlock
from ...common.perceptron import Perceptron
from ...runtime.interface.heads import Heads
from .soap import Soap

Student = FloatBlock | Perceptron
S = TypeVar("S", bound=Student)

MINIBATCH = 256
PHI_RATE = 0.06
READOUT_RATE = 0.2  # over √D
LAYER_RATE = 0.12  # over the root of a layer's inputs
_FULL_RATE_ERROR = 0.1  # a student with a smaller root-mean-square error takes smaller steps
_WARM_UP_STEPS = 50
_SPOT_CHECK_ROWS = 8000
_SHARPNESS = 3.0  # the teacher acts on its largest logit, so its softmax is sharpened toward that
_SATURATED = {False: 1.5, True: 2.5}  # outputs beyond this all give the same action, by clip or by tanh


def regression_targets(outputs: np.ndarray, heads: Heads, squash: bool) -> np.ndarray:
    """The teacher's outputs, less what does not change its action and would only cost a linear fit its capacity."""
    targets = outputs.copy()
    bound = _SATURATED[squash]
    targets[:, heads.continuous_outputs] = outputs[:, heads.continuous_outputs].clip(-bound, bound)
    for _, logits in heads.discrete:
        targets[:, logits] -= outputs[:, logits].mean(1, keepdims=True)
    return targets


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = _SHARPNESS * (logits - logits.max(1, keepdims=True))
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def action_loss(outputs: np.ndarray, targets: np.ndarray, heads: Heads, squash: bool) -> tuple[float, np.ndarray]:
    """The mean over rows of the actions' squared error and the choices' KL divergence, and each row's gradient."""
    if squash:
        actions = np.tanh(outputs)
        errors = actions - np.tanh(targets)
        gradient = 2 * errors * (1 - actions * actions)
    else:
        wanted = np.minimum(np.maximum(targets, -1), 1)
        is_past_the_same_bound = np.minimum(np.maximum(outputs, -1), 1) == wanted
        errors = np.where(is_past_the_same_bound, 0, outputs - wanted)
        gradient = 2 * errors
    loss = 0.0
    for _, logits in heads.discrete:
        log_ours = _log_softmax(outputs[:, logits])
        log_theirs = _log_softmax(targets[:, logits])
        errors[:, logits] = 0
        gradient[:, logits] = _SHARPNESS * (np.exp(log_ours) - np.exp(log_theirs))
        loss += float(np.vdot(np.exp(log_theirs), log_theirs - log_ours))
    return (loss + float(np.vdot(errors, errors))) / len(outputs), gradient


def spot_check_rows(count: int) -> slice:
    return slice(None, None, max(count // _SPOT_CHECK_ROWS, 1))


class Fit(ABC, Generic[S]):
    """A student's weights as matrices, with the states to fit it on."""

    matrices: list[np.ndarray]
    rates: list[float]  # of each matrix

    def __init__(self, student: S, heads: Heads, features: np.ndarray, teacher_outputs: np.ndarray) -> None:
        self._student = student
        self._heads = heads
        self._x = student.scaler(features).astype(np.float32)
        self._targets = teacher_outputs.astype(np.float32)

    @abstractmethod
    def student(self) -> S:
        """With the weights as they are now."""

    @abstractmethod
    def loss_and_gradients(self, rows: np.ndarray | slice) -> tuple[float, list[np.ndarray]]:
        """The mean loss on these rows, and the gradient of their summed loss for each matrix."""

    def loss(self) -> float:
        return self.loss_and_gradients(spot_check_rows(len(self._x)))[0]

    def optimise(
        self, steps: int, rng: np.random.Generator, rate_scale: float = 1.0, trainable: np.ndarray | float = 1.0
    ) -> None:
        """Take minibatch steps, at a rate that warms up and then falls to zero. `trainable` masks the first matrix."""
        error = math.sqrt(max(self.loss(), 0) / self._heads.channels + 1e-6)
        rate_scale *= min(error / _FULL_RATE_ERROR, 1)
        optimisers = [Soap(matrix.shape) for matrix in self.matrices]
        masks = [trainable] + [1.0] * (len(self.matrices) - 1)
        for step in range(steps):
            schedule = rate_scale * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            _, gradients = self.loss_and_gradients(rng.integers(len(self._x), size=MINIBATCH))
            for index, matrix in enumerate(self.matrices):
                mask = masks[index]
                matrix -= schedule * self.rates[index] * mask * optimisers[index].direction(gradients[index] * mask)


class WaveFit(Fit[FloatBlock]):
    """Two matrices: Φ, and the readout with rows for the cosines, the sines and the bias."""

    def __init__(self, student: FloatBlock, heads: Heads, features: np.ndarray, teacher_outputs: np.ndarray) -> None:
        super().__init__(student, heads, features, teacher_outputs)
        self.phi = student.phi.astype(np.float32)
        self.readout = np.concatenate([student.w_re, student.w_im, student.bias[None]]).astype(np.float32)
        self.matrices = [self.phi, self.readout]
        self.rates = [PHI_RATE, READOUT_RATE / math.sqrt(max(student.dimensions, 16))]

    def student(self) -> FloatBlock:
        phi = self.phi.copy()
        readout = self.readout.copy()
        split = self._student.dimensions
        return replace(self._student, phi=phi, w_re=readout[:split], w_im=readout[split:-1], bias=readout[-1])

    def loss_and_gradients(self, rows: np.ndarray | slice) -> tuple[float, list[np.ndarray]]:
        x = self._x[rows]
        split = self._student.dimensions
        phases = self.phi.T @ x.T
        waves = np.empty((len(self.readout), len(x)), np.float32)
        cosines = np.cos(phases, out=waves[:split])
        sines = np.sin(phases, out=waves[split:-1])
        waves[-1] = 1
        outputs = waves.T @ self.readout
        loss, output_gradient = action_loss(outputs, self._targets[rows], self._heads, self._student.squash)
        wave_gradient = self.readout @ output_gradient.T
        phase_gradient = wave_gradient[split:-1] * cosines - wave_gradient[:split] * sines
        return loss, [(phase_gradient @ x).T, waves @ output_gradient]


class LayerFit(Fit[Perceptron]):
    """A matrix for each layer of an MLP, whose last row is its bias."""

    def __init__(self, student: Perceptron, heads: Heads, features: np.ndarray, teacher_outputs: np.ndarray) -> None:
        super().__init__(student, heads, features, teacher_outputs)
        self.matrices = [np.vstack([layer["weight"], layer["bias"]]).astype(np.float32) for layer in student.layers]
        self.rates = [LAYER_RATE / math.sqrt(max(len(matrix), 16)) for matrix in self.matrices]

    def student(self) -> Perceptron:
        layers = [{"weight": matrix[:-1].copy(), "bias": matrix[-1].copy()} for matrix in self.matrices]
        return replace(self._student, layers=layers)

    def loss_and_gradients(self, rows: np.ndarray | slice) -> tuple[float, list[np.ndarray]]:
        inputs = [self._x[rows]]  # of each layer
        for matrix in self.matrices[:-1]:
            inputs.append(np.maximum(inputs[-1] @ matrix[:-1] + matrix[-1], 0))
        outputs = inputs[-1] @ self.matrices[-1][:-1] + self.matrices[-1][-1]
        loss, gradient = action_loss(outputs, self._targets[rows], self._heads, self._student.squash)
        gradients = []
        for index in reversed(range(len(inputs))):
            gradients.insert(0, np.vstack([inputs[index].T @ gradient, gradient.sum(0)]))
            if index:
                gradient = (gradient @ self.matrices[index][:-1].T) * (inputs[index] > 0)
        return loss, gradients


def imitate(
    student: S,
    heads: Heads,
    features: np.ndarray,
    teacher_outputs: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> S:
    """The student after `steps` minibatches, or as it was if that fits better."""
    kind = cast(type[Fit[S]], WaveFit if isinstance(student, FloatBlock) else LayerFit)
    fit = kind(student, heads, features, teacher_outputs)
    loss_before = fit.loss()
    fit.optimise(steps, rng)
    return fit.student() if fit.loss() < loss_before else student

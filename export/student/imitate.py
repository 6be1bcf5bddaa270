"""Fits a student's Φ and readout to a teacher's outputs by gradient descent. It is NumPy, since importing torch
would take longer than most fits."""

import math
from dataclasses import replace

import numpy as np

from ...common.float_block import FloatBlock
from ...runtime.interface.heads import Heads
from .soap import Soap

MINIBATCH = 256
PHI_RATE = 0.06
READOUT_RATE = 0.2  # over √D
_FULL_RATE_ERROR = 0.1  # a student with a smaller root-mean-square error takes smaller steps
_WARM_UP_STEPS = 50
_SPOT_CHECK_ROWS = 8000
_SHARPNESS = 3.0  # the teacher acts on its largest logit, so its softmax is sharpened toward that
_SATURATED = {False: 1.5, True: 2.5}  # outputs beyond this all give the same action, by clip or by tanh


def regression_targets(outputs: np.ndarray, heads: Heads, squash: bool) -> np.ndarray:
    """The teacher's outputs, less what does not change its action and would only cost a linear fit its capacity."""
    targets, bound = outputs.copy(), _SATURATED[squash]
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
        errors = (outputs - wanted) * (np.minimum(np.maximum(outputs, -1), 1) != wanted)  # none past the same bound
        gradient = 2 * errors
    loss = 0.0
    for _, logits in heads.discrete:
        log_ours, log_theirs = _log_softmax(outputs[:, logits]), _log_softmax(targets[:, logits])
        errors[:, logits], gradient[:, logits] = 0, _SHARPNESS * (np.exp(log_ours) - np.exp(log_theirs))
        loss += float(np.vdot(np.exp(log_theirs), log_theirs - log_ours))
    return (loss + float(np.vdot(errors, errors))) / len(outputs), gradient


def spot_check_rows(count: int) -> slice:
    return slice(None, None, max(count // _SPOT_CHECK_ROWS, 1))


class Fit:
    """A student's weights as two matrices: Φ, and the readout with rows for the cosines, the sines and the bias."""

    def __init__(self, student: FloatBlock, heads: Heads, features: np.ndarray, teacher_outputs: np.ndarray) -> None:
        self._student, self._heads = student, heads
        self._x, self._targets = student.scaler(features).astype(np.float32), teacher_outputs.astype(np.float32)
        readout = np.concatenate([student.w_re, student.w_im, student.bias[None]])
        self.weights = student.phi.astype(np.float32), readout.astype(np.float32)

    def block(self) -> FloatBlock:
        (phi, readout), split = (weights.copy() for weights in self.weights), self._student.dimensions
        return replace(self._student, phi=phi, w_re=readout[:split], w_im=readout[split:-1], bias=readout[-1])

    def measure(self, rows: np.ndarray | slice) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
        """The mean loss on these rows, and the gradients of their summed loss."""
        (phi, readout), split, x = self.weights, self._student.dimensions, self._x[rows]
        phases, waves = phi.T @ x.T, np.empty((len(readout), len(x)), np.float32)
        cosines, sines, waves[-1] = np.cos(phases, out=waves[:split]), np.sin(phases, out=waves[split:-1]), 1
        loss, by_outputs = action_loss(waves.T @ readout, self._targets[rows], self._heads, self._student.squash)
        by_waves = readout @ by_outputs.T
        by_phases = by_waves[split:-1] * cosines - by_waves[:split] * sines
        return loss, ((by_phases @ x).T, waves @ by_outputs)

    def loss(self) -> float:
        return self.measure(spot_check_rows(len(self._x)))[0]

    def descend(self, steps: int, rng: np.random.Generator, pace: float = 1.0, free: np.ndarray | float = 1.0) -> None:
        """`pace` is a factor on the rates. `free` marks the weights of Φ that may move."""
        pace *= min(math.sqrt(max(self.loss(), 0) / self._heads.channels + 1e-6) / _FULL_RATE_ERROR, 1)
        phi, readout = self.weights
        readout_rate = READOUT_RATE / math.sqrt(max(self._student.dimensions, 16))
        for_phi, for_readout = Soap(phi.shape), Soap(readout.shape)
        for step in range(steps):
            factor = pace * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            by_phi, by_readout = self.measure(rng.integers(len(self._x), size=MINIBATCH))[1]
            phi -= factor * PHI_RATE * free * for_phi.direction(by_phi * free)
            readout -= factor * readout_rate * for_readout.direction(by_readout)


def imitate(
    student: FloatBlock,
    heads: Heads,
    features: np.ndarray,
    teacher_outputs: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> FloatBlock:
    """The student after `steps` minibatches, or as it was if that fits better."""
    fit = Fit(student, heads, features, teacher_outputs)
    loss_before = fit.loss()
    fit.descend(steps, rng)
    return fit.block() if fit.loss() < loss_before else student

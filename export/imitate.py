"""Fits a student's Φ and readout to a teacher's outputs by gradient descent."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.float_block import FloatBlock
from ..runtime.heads import Heads
from ..train.networks import to_numpy, wave_readout
from ..train.optimizer import Optimizer

MINIBATCH = 256
PHI_RATE = 2.5e-2
READOUT_RATE = 6e-3
_WARM_UP_STEPS = 50
_SHARPNESS = 3.0  # the teacher acts on its largest logit, so its softmax is sharpened toward that
_SATURATED = {False: 1.5, True: 2.5}  # outputs beyond this all give the same action, by clip or by tanh


def regression_targets(outputs: np.ndarray, heads: Heads, squash: bool) -> np.ndarray:
    """The teacher's outputs, less what does not change its action and would only cost a linear fit its capacity."""
    targets, bound = outputs.copy(), _SATURATED[squash]
    targets[:, heads.continuous_outputs] = outputs[:, heads.continuous_outputs].clip(-bound, bound)
    for _, logits in heads.discrete:
        targets[:, logits] -= outputs[:, logits].mean(1, keepdims=True)
    return targets


def _action_loss(outputs: Tensor, targets: Tensor, heads: Heads, squash: bool) -> Tensor:
    means, wanted = (rows[:, heads.continuous_outputs] if heads.discrete else rows for rows in (outputs, targets))
    if squash:
        errors = means.tanh() - wanted.tanh()
    else:
        wanted = wanted.clamp(-1, 1)
        errors = (means - wanted) * (means.detach().clamp(-1, 1) != wanted)  # past the same bound is no error
    loss = errors.square().sum()
    for _, logits in heads.discrete:
        log_ours, log_theirs = ((_SHARPNESS * rows[:, logits]).log_softmax(1) for rows in (outputs, targets))
        loss = loss + nn.functional.kl_div(log_ours, log_theirs, reduction="sum", log_target=True)
    return loss / len(outputs)


def imitate(
    student: FloatBlock,
    heads: Heads,
    observations: np.ndarray,
    teacher_outputs: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> FloatBlock:
    """The student after `steps` minibatches, or as it was if that fits better."""
    x, targets = torch.tensor(student.scaler(observations)), torch.tensor(teacher_outputs, dtype=torch.float32)
    names = ("phi", "w_re", "w_im", "bias")
    phi, w_re, w_im, bias = weights = [nn.Parameter(torch.tensor(getattr(student, name))) for name in names]
    optimizer = Optimizer([([phi], PHI_RATE), ([w_re, w_im, bias], READOUT_RATE)])

    def loss_on(rows: Tensor | slice) -> Tensor:
        outputs = wave_readout(x[rows] @ phi, w_re, w_im) + bias
        return _action_loss(outputs, targets[rows], heads, student.squash)

    spot_check = slice(None, None, max(len(x) // 20_000, 1))
    loss_before = loss_on(spot_check).item()
    for step in range(steps):
        rate_factor = min((step + 1) / _WARM_UP_STEPS, (1 + math.cos(math.pi * step / steps)) / 2)
        optimizer.minimise(loss_on(torch.from_numpy(rng.integers(len(x), size=MINIBATCH))), rate_factor)
    if loss_on(spot_check).item() >= loss_before:
        return student
    return replace(student, **{name: to_numpy(tensor) for name, tensor in zip(names, weights, strict=True)})

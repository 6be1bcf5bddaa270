"""Value networks, of a state or of a state and an action."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import fused
from ..fused import CriticShape


def values_in_torch(weights: Tensor, inputs: Tensor, shape: CriticShape) -> Tensor:
    """Each row of `weights` is one critic: every layer's matrix and then its bias."""
    (widths, uses_tanh), hidden, at = shape, inputs.expand(len(weights), -1, -1), 0
    for before, after in itertools.pairwise((*widths, 1)):
        if at:
            hidden = hidden.tanh() if uses_tanh else torch.layer_norm(hidden, (before,)).relu()
        layer = weights[:, at : at + (before + 1) * after].unflatten(1, (before + 1, after))
        hidden, at = torch.baddbmm(layer[:, before:], hidden, layer[:, :before]), at + (before + 1) * after
    return hidden.squeeze(2)


class FusedValues(torch.autograd.Function):
    """`values_in_torch` in C."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, shape: CriticShape, saves: bool) -> Tensor:
        ctx.fused = fused.CriticPass(shape, weights.numpy(force=True), inputs.contiguous().numpy(force=True), saves)
        return torch.from_numpy(ctx.fused.values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:
        found = ctx.fused.backward(gradients[0].contiguous().numpy(), *ctx.needs_input_grad[:2])
        return *(None if array is None else torch.from_numpy(array) for array in found), None, None


def _orthogonal_layer(before: int, after: int) -> Tensor:
    matrix = nn.init.orthogonal_(torch.empty(before, after)) * (math.sqrt(2) if after > 1 else 1.0)
    return torch.cat([matrix.flatten(), torch.zeros(after)])


def _uniform_layer(before: int, after: int) -> Tensor:
    return torch.empty((before + 1) * after).uniform_(-(before**-0.5), before**-0.5)


class Critics(nn.Module):
    """`count` independent MLPs. Those with tanh start orthogonal."""

    def __init__(self, count: int, inputs: int, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self.shape: CriticShape = ((inputs, *hidden), activation == "tanh")
        layer = _orthogonal_layer if activation == "tanh" else _uniform_layer
        sizes = list(itertools.pairwise((inputs, *hidden, 1)))
        self.weights = nn.Parameter(torch.stack([torch.cat([layer(*size) for size in sizes]) for _ in range(count)]))

    @property
    def is_fused(self) -> bool:
        return self.weights.is_cpu and fused.fits_critic(self.shape[0][1:])

    def _values(self, weights: Tensor, parts: Sequence[Tensor]) -> Any:
        inputs = torch.cat(list(parts), 1)
        if self.is_fused:
            return FusedValues.apply(weights, inputs, self.shape, torch.is_grad_enabled())
        return values_in_torch(weights, inputs, self.shape)

    def forward(self, *parts: Tensor) -> Tensor:
        """Critics × rows, for inputs that are `parts` side by side."""
        return self._values(self.weights, parts)

    def first(self, *parts: Tensor) -> Tensor:
        """The first critic's values. Gradients reach the inputs, but not the critic."""
        return self._values(self.weights.data[:1], parts).squeeze(0)

    def regress(self, inputs: Tensor, targets: np.ndarray, shares: np.ndarray, gradient: Tensor) -> np.ndarray:
        """Fills the gradient of half the squared errors, each row weighted by its share. Returns the errors."""
        if self.is_fused:
            columns = (inputs.numpy(), targets.astype(np.float32), shares.astype(np.float32))
            return fused.regress(self.shape, self.weights.numpy(force=True), gradient.numpy(), *columns)
        values = values_in_torch(self.weights, inputs, self.shape)
        errors = values.numpy(force=True) - targets
        gradient.copy_(torch.autograd.grad(values, self.weights, values.new_tensor(errors * shares))[0])
        return errors

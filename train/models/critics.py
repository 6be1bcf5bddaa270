"""Value networks, of a state or of a state and an action."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import fused
from ..fused import TARGET_SPREAD, VALUE_LIMIT, CriticShape


def _layer_sizes(shape: CriticShape) -> list[tuple[int, int]]:
    return list(itertools.pairwise(shape.widths if shape.is_categorical else (*shape.widths, 1)))


def _outputs_in_torch(weights: Tensor, inputs: Tensor, shape: CriticShape) -> Tensor:
    """Each row of `weights` is one critic: every layer's matrix and then its bias."""
    hidden = inputs.expand(len(weights), -1, -1)
    at = 0
    for before, after in _layer_sizes(shape):
        if at:
            hidden = hidden.tanh() if shape.uses_tanh else torch.layer_norm(hidden, (before,)).relu()
        layer = weights[:, at : at + (before + 1) * after].unflatten(1, (before + 1, after))
        hidden = torch.baddbmm(layer[:, before:], hidden, layer[:, :before])
        at += (before + 1) * after
    return hidden


def _bins_of(logits: Tensor) -> Tensor:
    return torch.linspace(-VALUE_LIMIT, VALUE_LIMIT, logits.shape[2], device=logits.device)


def _values_of(outputs: Tensor, shape: CriticShape) -> Tensor:
    return outputs.softmax(2) @ _bins_of(outputs) if shape.is_categorical else outputs.squeeze(2)


def values_in_torch(weights: Tensor, inputs: Tensor, shape: CriticShape) -> Tensor:
    return _values_of(_outputs_in_torch(weights, inputs, shape), shape)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """To each target, spread over the bins as a narrow bell (Farebrother et al. 2024)."""
    bins = _bins_of(logits)
    distances = (bins - targets.clamp(-VALUE_LIMIT, VALUE_LIMIT)[:, None]) / (TARGET_SPREAD * (bins[1] - bins[0]))
    return -((-0.5 * distances.square()).softmax(1) * logits.log_softmax(2)).sum(2)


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
    """`count` independent MLPs. Those with tanh start orthogonal. With `bins`, they are categorical."""

    def __init__(self, count: int, inputs: int, hidden: Sequence[int], activation: str, bins: int = 0) -> None:
        super().__init__()
        widths = (inputs, *hidden, bins) if bins else (inputs, *hidden)
        self.shape = CriticShape(widths, uses_tanh=activation == "tanh", is_categorical=bins > 0)
        layer = _orthogonal_layer if activation == "tanh" else _uniform_layer
        sizes = _layer_sizes(self.shape)
        self.weights = nn.Parameter(torch.stack([torch.cat([layer(*size) for size in sizes]) for _ in range(count)]))

    @property
    def is_fused(self) -> bool:
        return self.weights.is_cpu and fused.fits_critic(self.shape.widths[1:])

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
        """Fills the gradient of the loss, each row weighted by its share. Returns the errors.

        The loss is half the squared error, or a categorical critic's cross-entropy.
        """
        if self.is_fused:
            columns = (inputs.numpy(), targets.astype(np.float32), shares.astype(np.float32))
            return fused.regress(self.shape, self.weights.numpy(force=True), gradient.numpy(), *columns)
        outputs = _outputs_in_torch(self.weights, inputs, self.shape)
        wanted = outputs.new_tensor(targets)
        errors = _values_of(outputs, self.shape) - wanted
        losses = _cross_entropy(outputs, wanted) if self.shape.is_categorical else errors.square() / 2
        gradient.copy_(torch.autograd.grad((losses * outputs.new_tensor(shares)).sum(), self.weights)[0])
        return errors.numpy(force=True)

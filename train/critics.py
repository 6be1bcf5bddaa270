"""Action-value networks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

try:
    from . import _fused
except ImportError:
    _fused = None

MAX_LANES = 16  # the widest vectors that the fused path may use, where the processor has them


def values_in_torch(weights: Tensor, inputs: Tensor, widths: tuple[int, ...], activation: str) -> Tensor:
    """Each row of `weights` is one critic: every layer's matrix and then its bias."""
    hidden, at = inputs.expand(len(weights), -1, -1), 0
    for before, after in itertools.pairwise((*widths, 1)):
        if at:
            hidden = hidden.tanh() if activation == "tanh" else torch.layer_norm(hidden, (before,)).relu()
        layer = weights[:, at : at + (before + 1) * after].unflatten(1, (before + 1, after))
        hidden, at = torch.baddbmm(layer[:, before:], hidden, layer[:, :before]), at + (before + 1) * after
    return hidden.squeeze(2)


class FusedPass:
    """`values_in_torch` with LayerNorm and ReLU, in C. With `saves` it can then go backward."""

    def __init__(self, weights: Tensor, inputs: Tensor, widths: tuple[int, ...], saves: bool) -> None:
        assert _fused
        self._widths, self._weights, self._inputs = widths, weights.numpy(force=True), inputs.numpy(force=True)
        count, rows = len(self._weights), len(self._inputs)
        self.values = np.empty((count, rows), np.float32)
        self._saved = torch.empty(count, _fused.saved_size(widths, rows) * saves).numpy()  # torch aligns it
        for own_weights, saved, values in zip(self._weights, self._saved, self.values, strict=True):
            _fused.forward(widths, MAX_LANES, own_weights, self._inputs, saved, values)

    def backward(self, by_values: np.ndarray, to_weights: bool, to_inputs: bool) -> tuple[Any, Any]:
        """The gradients of the weights and of the inputs; None for one that is not asked for."""
        assert _fused
        (count, size), (rows, width) = self._weights.shape, self._inputs.shape
        by_weights = np.empty((count, size * to_weights), np.float32)
        by_inputs = np.empty((count, rows * to_inputs, width), np.float32)
        for weights, *arrays in zip(self._weights, self._saved, by_values, by_weights, by_inputs, strict=True):
            _fused.backward(self._widths, MAX_LANES, weights, self._inputs, *arrays)
        return (
            torch.from_numpy(by_weights) if to_weights else None,
            torch.from_numpy(by_inputs.sum(0)) if to_inputs else None,
        )


class FusedValues(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, widths: tuple[int, ...], saves: bool) -> Tensor:
        ctx.fused = FusedPass(weights, inputs, widths, saves)
        return torch.from_numpy(ctx.fused.values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:
        return *ctx.fused.backward(gradients[0].contiguous().numpy(), *ctx.needs_input_grad[:2]), None, None


class Critics(nn.Module):
    """`count` independent MLPs on (input, action)."""

    def __init__(self, count: int, inputs: int, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self._widths, self._activation = (inputs, *hidden), activation
        self._fusable = _fused and activation == "norm_relu" and not any(width % _fused.WIDTH_STEP for width in hidden)
        layers = [
            torch.empty(count, (before + 1) * after).uniform_(-(before**-0.5), before**-0.5)
            for before, after in itertools.pairwise((*self._widths, 1))
        ]
        self.weights = nn.Parameter(torch.cat(layers, 1))

    def _values(self, weights: Tensor, x: Tensor, actions: Tensor) -> Any:
        inputs = torch.cat([x, actions], 1)
        if self._fusable and inputs.is_cpu:
            return FusedValues.apply(weights, inputs, self._widths, torch.is_grad_enabled())
        return values_in_torch(weights, inputs, self._widths, self._activation)

    def forward(self, x: Tensor, actions: Tensor) -> Tensor:
        """Critics × rows."""
        return self._values(self.weights, x, actions)

    def first(self, x: Tensor, actions: Tensor) -> Tensor:
        """The first critic's values. Gradients reach the actions, but not the critic."""
        return self._values(self.weights.data[:1], x, actions).squeeze(0)

    def regress(self, inputs: Tensor, targets: np.ndarray, shares: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The gradient of half the squared errors, each row weighted by its share, and the errors."""
        if self._fusable and inputs.is_cpu:  # autograd would take as long again
            fused = FusedPass(self.weights, inputs, self._widths, saves=True)
            errors = fused.values - targets
            return fused.backward(errors * shares, to_weights=True, to_inputs=False)[0], errors
        values = values_in_torch(self.weights, inputs, self._widths, self._activation)
        errors = values.numpy(force=True) - targets
        return torch.autograd.grad(values, self.weights, values.new_tensor(errors * shares))[0], errors

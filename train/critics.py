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


class FusedValues(torch.autograd.Function):
    """`values_in_torch` with LayerNorm and ReLU, in C."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, widths: tuple[int, ...], saves: bool) -> Tensor:
        assert _fused
        values = np.empty((len(weights), len(inputs)), np.float32)
        saved = torch.empty(len(weights), _fused.saved_size(widths, len(inputs)) * saves).numpy()  # torch aligns it
        ctx.widths, ctx.arrays = widths, (weights.detach().numpy(), inputs.detach().numpy(), saved)
        for critic, own_weights in enumerate(ctx.arrays[0]):
            _fused.forward(widths, MAX_LANES, own_weights, ctx.arrays[1], saved[critic], values[critic])
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        assert _fused
        (weights, inputs, saved), (wants_weights, wants_inputs, *_) = ctx.arrays, ctx.needs_input_grad
        by_weights = np.empty((len(weights), weights.shape[1] * wants_weights), np.float32)
        by_inputs = np.empty((len(weights), len(inputs) * wants_inputs, inputs.shape[1]), np.float32)
        for critic, by_values in enumerate(gradients[0].contiguous().numpy()):
            results = by_weights[critic], by_inputs[critic]
            _fused.backward(ctx.widths, MAX_LANES, weights[critic], inputs, saved[critic], by_values, *results)
        return (
            torch.from_numpy(by_weights) if wants_weights else None,
            torch.from_numpy(by_inputs.sum(0)) if wants_inputs else None,
            None,
            None,
        )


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

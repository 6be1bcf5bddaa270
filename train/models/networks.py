"""The layers that actors are made of."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import fused


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class _FusedWaves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        x, phi, w_re, w_im = (tensor.contiguous().numpy(force=True) for tensor in tensors)
        ctx.fused = fused.WavePass(x, phi, w_re, w_im, saves=any(ctx.needs_input_grad))
        return torch.from_numpy(ctx.fused.outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *map(torch.from_numpy, ctx.fused.backward(gradients[0].contiguous().numpy()))


def hd_outputs(x: Tensor, phi: Tensor, w_re: Tensor, w_im: Tensor) -> Any:
    """cos(x · phi) · w_re + sin(x · phi) · w_im."""
    if x.requires_grad or not (fused.is_built() and x.is_cpu):
        phases = x @ phi
        return phases.cos() @ w_re + phases.sin() @ w_im
    weights = (phi, w_re, w_im) if torch.is_grad_enabled() else (phi.data, w_re.data, w_im.data)
    return _FusedWaves.apply(x, *weights)


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)  # pyright: ignore[reportArgumentType]
    nn.init.zeros_(layer.bias)
    return layer


def hidden_layers(inputs: int, widths: Sequence[int], activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise((inputs, *widths)):
        layers.append(linear(before, after, math.sqrt(2)))
        layers += [nn.Tanh()] if activation == "tanh" else [nn.LayerNorm(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)

"""The layers that actors are made of."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import fused


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class _WaveReadout(torch.autograd.Function):
    """cos θ · w_re + sin θ · w_im. Autograd would compute both waves again on its way back."""

    @staticmethod
    def forward(ctx: Any, phases: Tensor, w_re: Tensor, w_im: Tensor) -> Tensor:
        cosines, sines = phases.cos(), phases.sin()
        ctx.save_for_backward(cosines, sines, w_re, w_im)
        return (cosines @ w_re).addmm_(sines, w_im)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (gradient,), (cosines, sines, w_re, w_im) = gradients, ctx.saved_tensors
        by_phase = None
        if ctx.needs_input_grad[0]:
            by_phase = (gradient @ w_im.T).mul_(cosines).addcmul_(gradient @ w_re.T, sines, value=-1)
        return by_phase, (gradient.T @ cosines).T, (gradient.T @ sines).T


def wave_readout(phases: Tensor, w_re: Tensor, w_im: Tensor) -> Tensor:
    return _WaveReadout.apply(phases, w_re, w_im)  # pyright: ignore[reportReturnType]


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
    """cos(x · phi) · w_re + sin(x · phi) · w_im, with gradients for the weights alone."""
    if not (fused.is_built() and x.is_cpu):
        return wave_readout(x @ phi, w_re, w_im)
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

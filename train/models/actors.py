"""Trainable actors. Each maps scaled inputs to the outputs that Heads describes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...common.float_block import FloatBlock, InputScaler
from ...common.perceptron import Perceptron
from ...runtime.interface.heads import Heads
from ..settings.config import Config
from .networks import hd_outputs, hidden_layers, linear, to_numpy
from .snapshots import Snapshot

ParameterGroup = tuple[list[nn.Parameter], float]  # parameters, and their learning rate


class Actor(nn.Module):
    """With `unit_actions` off it learns in the action's own units, and `scale` and `offset` map those to ±1."""

    scale: Tensor
    offset: Tensor

    def __init__(self, heads: Heads, config: Config, squash: bool) -> None:
        super().__init__()
        self.heads = heads
        self.config = config
        self.squash = squash
        scale = np.ones(heads.outputs, np.float32)
        offset = np.zeros(heads.outputs, np.float32)
        if not config.unit_actions:
            scale[heads.continuous_outputs] = 1 / heads.step[heads.continuous]
            offset[heads.continuous_outputs] = heads.to_unit(np.zeros(heads.channels))[heads.continuous]
        self.register_buffer("scale", torch.from_numpy(scale))
        self.register_buffer("offset", torch.from_numpy(offset))

    def _to_unit(self, outputs: Tensor) -> Tensor:
        return outputs if self.config.unit_actions else outputs * self.scale + self.offset

    def parameter_groups(self) -> list[ParameterGroup]:
        raise NotImplementedError

    def snapshot(self, scaler: InputScaler) -> Snapshot:
        raise NotImplementedError

    def load(self, snapshot: Any) -> None:
        """Take on the function of a snapshot of this kind."""
        raise NotImplementedError

    def readout(self) -> list[nn.Parameter]:
        raise NotImplementedError

    def silence(self) -> None:
        """Make every output exactly zero."""
        for parameter in self.readout():
            parameter.data.zero_()


class HDActor(Actor):
    def __init__(self, inputs: int, heads: Heads, config: Config, squash: bool) -> None:
        super().__init__(heads, config, squash)
        if config.phi_init == "normal":
            phi = torch.randn(inputs, config.D) / math.sqrt(inputs)
        else:
            phi = torch.empty(inputs, config.D).uniform_(-math.pi, math.pi) / config.obs_clip
        self.phi = nn.Parameter(config.beta * phi, requires_grad=config.encoder == "learned")
        self.w_re = nn.Parameter(torch.zeros(config.D, heads.outputs))
        self.w_im = nn.Parameter(torch.zeros(config.D, heads.outputs))
        self.bias = nn.Parameter(torch.zeros(heads.outputs), requires_grad=config.bias)
        self.gain = config.D**-0.5

    def forward(self, x: Tensor) -> Tensor:
        waves = hd_outputs(x, self.phi, self.w_re, self.w_im)
        return self._to_unit(torch.add(self.bias, waves, alpha=self.gain))

    def readout(self) -> list[nn.Parameter]:
        return [self.w_re, self.w_im, *([self.bias] if self.bias.requires_grad else [])]

    def parameter_groups(self) -> list[ParameterGroup]:
        return [
            (self.readout(), self.config.actor_lr),
            *([([self.phi], self.config.phi_lr)] if self.phi.requires_grad else []),
        ]

    def block(self, scaler: InputScaler) -> FloatBlock:
        w_re, w_im = (to_numpy(weights * (self.gain * self.scale)) for weights in (self.w_re, self.w_im))
        return FloatBlock(scaler, to_numpy(self.phi), w_re, w_im, to_numpy(self._to_unit(self.bias)), self.squash)

    def snapshot(self, scaler: InputScaler) -> Snapshot:
        return self.block(scaler)

    @torch.no_grad()
    def load(self, snapshot: FloatBlock) -> None:
        """Take on the block's function exactly, whatever D its weights were learned at."""
        weight_scale = self.gain * to_numpy(self.scale)
        self.phi.copy_(torch.tensor(snapshot.phi))
        self.w_re.copy_(torch.tensor(snapshot.w_re / weight_scale))
        self.w_im.copy_(torch.tensor(snapshot.w_im / weight_scale))
        self.bias.copy_(torch.tensor((snapshot.bias - to_numpy(self.offset)) / to_numpy(self.scale)))


class MLPActor(Actor):
    def __init__(self, inputs: int, heads: Heads, config: Config, squash: bool) -> None:
        super().__init__(heads, config, squash)
        self.trunk = hidden_layers(inputs, config.actor_hidden, config.activation)
        self.head = linear(config.actor_hidden[-1], heads.outputs, 0.01)

    def forward(self, x: Tensor) -> Tensor:
        return self.read_out(self.trunk(x))

    def read_out(self, hidden: Tensor) -> Tensor:
        return self._to_unit(self.head(hidden))

    def parameter_groups(self) -> list[ParameterGroup]:
        return [(list(self.parameters()), self.config.mlp_lr)]

    def snapshot(self, scaler: InputScaler) -> Snapshot:
        layers = []
        for module in self.trunk:
            if isinstance(module, nn.Linear):
                layers.append({"weight": to_numpy(module.weight.T), "bias": to_numpy(module.bias)})
            elif isinstance(module, nn.LayerNorm):
                layers[-1] |= {"gain": to_numpy(module.weight), "shift": to_numpy(module.bias)}
        head = {"weight": to_numpy(self.head.weight.T * self.scale), "bias": to_numpy(self._to_unit(self.head.bias))}
        return Perceptron(scaler, [*layers, head], self.squash)

    @torch.no_grad()
    def load(self, snapshot: Perceptron) -> None:
        assert self.config.unit_actions
        layers = iter(snapshot.layers)
        layer = {}
        for module in (*self.trunk, self.head):
            if isinstance(module, nn.Linear):
                layer = next(layers)
                module.weight.copy_(torch.tensor(layer["weight"].T))
                module.bias.copy_(torch.tensor(layer["bias"]))
            elif isinstance(module, nn.LayerNorm):
                module.weight.copy_(torch.tensor(layer["gain"]))
                module.bias.copy_(torch.tensor(layer["shift"]))

    def readout(self) -> list[nn.Parameter]:
        return list(self.head.parameters())

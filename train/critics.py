"""Action-value networks."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Critics(nn.Module):
    """`count` independent MLPs on (input, action), computed together."""

    def __init__(self, count: int, inputs: int, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self._activation = activation
        self._layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for index, (before, after) in enumerate(itertools.pairwise((inputs, *widths, 1))):
            weight, bias = (
                nn.Parameter(torch.empty(count, rows, after).uniform_(-(before**-0.5), before**-0.5))
                for rows in (before, 1)
            )
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self._layers.append((weight, bias))

    def _run(self, layers: Sequence[tuple[Tensor, Tensor]], x: Tensor, actions: Tensor) -> Tensor:
        hidden = torch.cat([x, actions], 1).expand(len(layers[0][0]), -1, -1)
        for weight, bias in layers[:-1]:
            hidden = torch.baddbmm(bias, hidden, weight)
            if self._activation == "tanh":
                hidden = hidden.tanh_()
            else:
                hidden = torch.layer_norm(hidden, hidden.shape[-1:]).relu_()
        weight, bias = layers[-1]
        return torch.baddbmm(bias, weight.mT, hidden.mT)[:, 0]  # as a row, which multiplies faster than a column

    def forward(self, x: Tensor, actions: Tensor) -> Tensor:
        """Critics × rows."""
        return self._run(self._layers, x, actions)

    def first(self, x: Tensor, actions: Tensor) -> Tensor:
        """The first critic's values. Gradients reach the actions, but not the critic."""
        return self._run([(weight.data[:1], bias.data[:1]) for weight, bias in self._layers], x, actions)[0]

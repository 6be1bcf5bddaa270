"""Adam on flat copies of the parameters. With models this small, each torch call costs more than its arithmetic."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ..runtime.errors import NotFiniteError
from .networks import to_numpy


def flatten_parameters(parameters: Sequence[nn.Parameter]) -> Tensor:
    """Move the parameters into one vector, of which each is then a view."""
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([parameter.numel() for parameter in parameters]), strict=True):
        parameter.data = part.view_as(parameter)
    return flat


class Optimizer:
    """`groups` pairs parameters with their learning rate. The gradient's norm is clipped over all of them."""

    def __init__(
        self,
        groups: Sequence[tuple[list[nn.Parameter], float]],
        eps: float = 1e-8,
        max_grad_norm: float = 0.0,
    ) -> None:
        self.parameters = [parameter for parameters, _ in groups for parameter in parameters]
        self.weights = flatten_parameters(self.parameters)
        self._eps, self._max_grad_norm = eps, max_grad_norm
        self._rates = [rate for _, rate in groups]
        self._gradient, self._first, self._second = (torch.zeros_like(self.weights) for _ in range(3))
        self._counts = torch.zeros(len(groups), device=self.weights.device)
        sizes = [sum(parameter.numel() for parameter in parameters) for parameters, _ in groups]
        vectors = (self.weights, self._gradient, self._first, self._second)
        self._by_group = list(zip(*(vector.split(sizes) for vector in vectors), self._counts.unbind(), strict=True))

    def minimise(self, loss: Tensor, rate_factor: float = 1.0) -> None:
        self.step(torch.autograd.grad(loss, self.parameters), rate_factor)

    def step(self, gradients: Sequence[Tensor], rate_factor: float = 1.0) -> None:
        torch.cat([gradient.flatten() for gradient in gradients], out=self._gradient)
        norm = math.sqrt(self._gradient.dot(self._gradient).item())
        if not math.isfinite(norm):
            raise NotFiniteError(
                "A gradient is not finite: learning has diverged. Lower the learning rates or rewards."
            )
        if 0 < self._max_grad_norm < norm:
            self._gradient.mul_(self._max_grad_norm / norm)
        for rate, (weights, gradient, first, second, count) in zip(self._rates, self._by_group, strict=True):
            adam(
                *([weights], [gradient], [first], [second], [], [count]),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate * rate_factor,
                weight_decay=0,
                eps=self._eps,
                maximize=False,
            )

    def state(self) -> dict[str, Any]:
        return {"first": to_numpy(self._first), "second": to_numpy(self._second), "counts": to_numpy(self._counts)}

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensor in (("first", self._first), ("second", self._second), ("counts", self._counts)):
            tensor.copy_(torch.tensor(state[name]))

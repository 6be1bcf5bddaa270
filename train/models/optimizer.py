"""AdamW on flat copies of the parameters. With models this small, each torch call costs more than its arithmetic."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ...runtime.errors import NotFiniteError
from .. import fused
from .networks import to_numpy


def _views(flat: Tensor, parameters: Sequence[nn.Parameter]) -> list[Tensor]:
    parts = flat.split([parameter.numel() for parameter in parameters])
    return [part.view_as(parameter) for parameter, part in zip(parameters, parts, strict=True)]


def flatten_parameters(parameters: Sequence[nn.Parameter]) -> Tensor:
    """Move the parameters into one vector, of which each is then a view."""
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    for parameter, view in zip(parameters, _views(flat, parameters), strict=True):
        parameter.data = view
    return flat


class Optimizer:
    """`groups` pairs parameters with their learning rate. The gradient's norm is clipped over all of them."""

    def __init__(
        self,
        groups: Sequence[tuple[list[nn.Parameter], float]],
        eps: float = 1e-8,
        max_grad_norm: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        self.parameters = [parameter for parameters, _ in groups for parameter in parameters]
        self.weights = flatten_parameters(self.parameters)
        self._eps = eps
        self._max_grad_norm = max_grad_norm
        self._weight_decay = weight_decay
        self._rates = [rate for _, rate in groups]
        self._gradient = torch.zeros_like(self.weights)
        self._first = torch.zeros_like(self.weights)  # Adam's moments
        self._second = torch.zeros_like(self.weights)
        self.gradients = dict(zip(self.parameters, _views(self._gradient, self.parameters), strict=True))
        self._count = 0
        self._in_c = fused.is_built() and self.weights.is_cpu
        sizes = [sum(parameter.numel() for parameter in parameters) for parameters, _ in groups]
        vectors = (self.weights, self._gradient, self._first, self._second)
        self._by_group: list[Any] = [
            [part.numpy() if self._in_c else part for part in parts]
            for parts in zip(*(vector.split(sizes) for vector in vectors), strict=True)
        ]

    def gradient_array(self, parameter: nn.Parameter) -> np.ndarray:
        """For C to fill with its gradient. A parameter that does not learn gets a spare one."""
        gradient = self.gradients[parameter] if parameter.requires_grad else torch.empty_like(parameter)
        return gradient.numpy()

    def minimise(self, loss: Tensor, rate_factor: float = 1.0) -> None:
        self.set_gradients(torch.autograd.grad(loss, self.parameters))
        self.step(rate_factor)

    def set_gradients(self, gradients: Sequence[Tensor]) -> None:
        torch.cat([gradient.flatten() for gradient in gradients], out=self._gradient)

    def step(self, rate_factor: float = 1.0) -> None:
        """One step along what `gradients` holds now."""
        squares = (fused.squared_norm(own) if self._in_c else own.dot(own).item() for _, own, *_ in self._by_group)
        norm = math.sqrt(sum(squares))
        if not math.isfinite(norm):
            raise NotFiniteError(
                "A gradient is not finite: learning has diverged. Lower the learning rates or rewards."
            )
        scale = self._max_grad_norm / norm if 0 < self._max_grad_norm < norm else 1.0
        self._count += 1
        step = fused.adam if self._in_c else _adam_in_torch
        for rate, vectors in zip(self._rates, self._by_group, strict=True):
            step(vectors, self._count, rate * rate_factor, self._weight_decay, self._eps, scale)

    def forget(self) -> None:
        """For weights that were replaced: their earlier gradients no longer apply."""
        self._first.zero_()
        self._second.zero_()
        self._count = 0

    def state(self) -> dict[str, Any]:
        counts = np.full(len(self._rates), self._count)
        return {"first": to_numpy(self._first), "second": to_numpy(self._second), "counts": counts}

    def restore(self, state: dict[str, Any]) -> None:
        self._first.copy_(torch.tensor(state["first"]))
        self._second.copy_(torch.tensor(state["second"]))
        self._count = int(state["counts"][0])


def _adam_in_torch(vectors: Sequence[Any], count: float, rate: float, decay: float, eps: float, scale: float) -> None:
    weights, gradient, first, second = vectors
    adam(
        params=[weights],
        grads=[gradient * scale],
        exp_avgs=[first],
        exp_avg_sqs=[second],
        max_exp_avg_sqs=[],
        state_steps=[weights.new_tensor(count - 1.0)],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=decay,
        decoupled_weight_decay=True,
        eps=eps,
        maximize=False,
    )

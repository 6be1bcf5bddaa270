"""The policy's distribution over unit actions: Gaussian and categorical heads, whose log-probabilities add."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ...runtime.interface.heads import Heads
from .networks import to_numpy

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution(nn.Module):
    log_scale: Tensor

    def __init__(self, heads: Heads, log_std: float, output_scale: Tensor) -> None:
        super().__init__()
        self._heads = heads
        self.log_std = nn.Parameter(torch.full((len(heads.continuous),), log_std))
        self.register_buffer("log_scale", output_scale[heads.continuous_outputs].log())

    def unit_std(self) -> np.ndarray:
        return to_numpy((self.log_std + self.log_scale).exp())

    def means(self, outputs: Tensor) -> Tensor:
        return outputs[:, self._heads.continuous_outputs] if self._heads.discrete else outputs

    def forward(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the mean entropy."""
        log_std = self.log_std + self.log_scale
        drawn = actions[:, self._heads.continuous] if self._heads.discrete else actions
        normaliser = log_std.sum() + len(log_std) * _LOG_ROOT_TWO_PI
        log_probability = ((drawn - self.means(outputs)) / log_std.exp()).square().sum(1) * -0.5 - normaliser
        entropy = normaliser + 0.5 * len(log_std)
        for channel, logits in self._heads.discrete:
            log_choices = outputs[:, logits].log_softmax(1)
            log_probability = log_probability + log_choices.gather(1, actions[:, channel, None].long())[:, 0]
            entropy = entropy - (log_choices.exp() * log_choices).sum(1).mean()
        return log_probability, entropy

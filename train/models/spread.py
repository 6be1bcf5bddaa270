"""SAC's noise on the actor's outputs, before tanh, and the temperature that pays for it."""

import math

import torch
from torch import Tensor, nn

UNIT_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # of a standard normal
SQUASH_FLOOR = 1e-6  # on the slope of tanh, whose logarithm is part of the entropy


class Spread(nn.Module):
    def __init__(self, actions: int, log_std: float, temperature: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((actions,), log_std))
        self.log_temperature = nn.Parameter(torch.tensor([math.log(temperature)]))

    @property
    def temperature(self) -> float:
        return math.exp(self.log_temperature.item())

    def forward(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and an estimate of the entropy from each."""
        actions = torch.addcmul(outputs, self.log_std.exp(), noise).tanh()
        squashing = (1 - actions.square() + SQUASH_FLOOR).log().sum(1)
        return actions, squashing + (self.log_std + UNIT_ENTROPY).sum()

"""Twin delayed DDPG (Fujimoto et al. 2018): the smaller of two critics, noise on the target, and a slower actor."""

from typing import TypeVar

import numpy as np
from torch import Tensor

from ..settings.config import SPGRConfig, TD3Config
from .ddpg import DDPG

C = TypeVar("C", bound=TD3Config | SPGRConfig, covariant=True)


class TD3(DDPG[C]):
    critic_count = 2

    @property
    def policy_delay(self) -> int:
        return self.config.policy_delay

    def smooth(self, next_actions: Tensor) -> Tensor:
        noise = self.config.target_noise * self.rng.standard_normal(next_actions.shape, np.float32)
        limit = self.config.target_noise_clip
        return self.tensor(noise).clamp_(-limit, limit).add_(next_actions).clamp_(-1, 1)

"""A rollout as PPO's loss reads it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class PPOBatch(NamedTuple):
    actor_inputs: Tensor  # scaled observations
    critic_inputs: Tensor  # those, and then the scaled truth
    actions: Tensor
    log_probabilities: Tensor  # under the policy that played them
    advantages: Tensor
    value_targets: Tensor

    def take(self, rows: np.ndarray) -> "PPOBatch":
        places = torch.as_tensor(rows, device=self.actions.device)
        return PPOBatch(*(column.index_select(0, places) for column in self))

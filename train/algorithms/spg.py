"""Sampled policy gradient (Wiehe et al. 2018): the actor moves toward the best action that a search finds."""

import numpy as np
import torch
from torch import Tensor, nn

from ..settings.config import SPGConfig
from .off_policy import Minibatch, OffPolicy


@torch.no_grad()
def best_actions(learner: OffPolicy[SPGConfig], batch: Minibatch, own: Tensor, steps: int) -> Tensor:
    """For each state, the critic's choice among the actor's action, the replayed one, and samples around the first."""
    config, (states, channels) = learner.config, own.shape
    span = [0, config.spread_steps or config.steps]
    spread = float(np.interp(steps, span, [config.spread, config.final_spread]))
    samples = round(float(np.interp(steps, span, [config.samples, config.final_samples or config.samples])))
    per_chunk, every_state = max(config.chunk_rows // states, 1), torch.arange(states, device=own.device)

    def choose(candidates: Tensor) -> tuple[Tensor, Tensor]:
        values = learner.critics.first(batch.x.repeat(len(candidates), 1), candidates.flatten(0, 1))
        top, index = values.view(-1, states).max(0)
        return candidates[index, every_state], top

    best, best_values = choose(torch.stack([own, batch.actions]))
    for left in range(samples, 0, -per_chunk):
        noise = learner.tensor(learner.rng.standard_normal((min(left, per_chunk), states, channels), np.float32))
        found, values = choose(torch.add(own, noise, alpha=spread).clamp_(-1, 1))
        best, best_values = torch.where((values > best_values)[:, None], found, best), values.maximum(best_values)
    return best


class SPG(OffPolicy[SPGConfig]):
    """The critic bootstraps from the target actor's action for the next state. The search was made for this one."""

    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        return nn.functional.mse_loss(actions, best_actions(self, batch, actions, steps))

"""SPG as a regulariser on TD3: the actor climbs its critic, and stays near the best action that a search finds."""

from torch import Tensor, nn

from ..settings.config import SPGRConfig
from .off_policy import Minibatch
from .spg import best_actions
from .td3 import TD3

LAMBDA_RANGE = (0.1, 10.0)


class SPGR(TD3[SPGRConfig]):
    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        values = self.critics.first(batch.x, actions)
        weight = (self.config.q_weight / values.detach().abs().mean()).clamp(*LAMBDA_RANGE)
        return nn.functional.mse_loss(actions, best_actions(self, batch, actions, steps)) - weight * values.mean()

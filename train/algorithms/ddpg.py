"""Deep deterministic policy gradient (Lillicrap et al. 2016): the actor climbs its critic."""

from torch import Tensor

from .off_policy import C, Minibatch, OffPolicy


class DDPG(OffPolicy[C]):
    def actor_loss(self, batch: Minibatch, actions: Tensor, steps: int) -> Tensor:
        return -self.critics.first(batch.x, actions).mean()

"""Group-relative PPO: an update takes a group of whole episodes, and a step shares in how its episode ranked."""

import numpy as np
from torch import Tensor

from ..collection.collector import Collector
from ..collection.rollout import Rollout
from ..models.actors import MLPActor
from ..settings.config import GPROConfig
from .ppo import PPO, standardise


class GPRO(PPO[GPROConfig]):
    """With an MLP actor, the critic's layers sit on the actor's trunk."""

    def critic_inputs(self) -> int:
        if isinstance(self.actor, MLPActor):
            return self.config.actor_hidden[-1] + self.state_size - self.inputs
        return self.state_size

    def predict_values(self, x: Tensor) -> Tensor:
        if isinstance(self.actor, MLPActor):
            return self.critic(self.actor.trunk(x[:, : self.inputs]), x[:, self.inputs :])[0]
        return self.critic(x)[0]

    def collect(self, collector: Collector, steps: int) -> Rollout:
        return collector.episodes(self.behaviour(), self.config.group_episodes)

    def weigh(self, advantages: np.ndarray, rollout: Rollout) -> np.ndarray:
        from_task, share = self.config.score == "task", self.config.group_weight
        scores = np.array([episode.score if from_task else episode.total_reward for episode in rollout.episodes])
        ranks = np.repeat(standardise(scores), [episode.length for episode in rollout.episodes])
        return standardise((1 - share) * standardise(advantages) + share * ranks)

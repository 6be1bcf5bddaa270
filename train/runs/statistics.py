"""What a run has done so far."""

from collections import deque
from typing import Any

from ...common.stats import mean_by_name
from ..collection.rollout import Rollout

RECENT_EPISODES = 100


class RunStatistics:
    def __init__(self) -> None:
        self.steps = 0
        self.episodes = 0
        self.unstable_episodes = 0
        self.seconds = 0.0
        self.best_score: float | None = None
        self.evaluation: float | None = None  # the latest
        self.returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self.lengths: deque[int] = deque(maxlen=RECENT_EPISODES)
        self.named_figures: deque[dict[str, float]] = deque(maxlen=RECENT_EPISODES)  # of each episode, by their curves

    def add(self, rollout: Rollout) -> None:
        self.steps += rollout.steps
        self.episodes += len(rollout.episodes)
        self.unstable_episodes += sum(episode.unstable for episode in rollout.episodes)
        self.returns.extend(episode.total_reward for episode in rollout.episodes)
        self.lengths.extend(episode.length for episode in rollout.episodes)
        for episode in rollout.episodes:
            figures = {f"reward/{name}": total for name, total in episode.reward_terms.items()}
            figures |= {f"tracking_error/{name}": error for name, error in episode.tracking_error.items()}
            if figures:
                self.named_figures.append(figures)

    def curves(self) -> dict[str, float]:
        counts = {"seconds": self.seconds, "episodes": self.episodes, "unstable_episodes": self.unstable_episodes}
        recent = {"return": self.returns, "episode_length": self.lengths}
        means = {name: sum(values) / len(values) for name, values in recent.items() if values}
        return counts | means | mean_by_name(list(self.named_figures))

    def status(self) -> str:
        training = f"return {sum(self.returns) / len(self.returns):,.1f}" if self.returns else "no return yet"
        return training + ("" if self.evaluation is None else f", evaluation {self.evaluation:,.1f}")

    def state(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, deque) else value for name, value in vars(self).items()}

    def restore(self, state: dict[str, Any]) -> None:
        state = {"named_figures": []} | state  # the first release kept none
        for name, value in vars(self).items():
            setattr(self, name, deque(state[name], RECENT_EPISODES) if isinstance(value, deque) else state[name])

"""The phases of an adaptation and its best weights, as a function of the journal alone.

The control process, the learner and export each feed it the same episodes, and so agree without sharing state.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from .journal import Episode
from .setup import Setup

BASELINE, WARM_UP, CRITIC, ONLINE, EVALUATION = "baseline", "warm_up", "critic", "online", "evaluation"


def _squared_error(returns: list[float]) -> float:
    return float(np.var(returns, ddof=1)) / len(returns) if len(returns) > 1 else 0.0


@dataclass
class Tally:
    episodes: int = 0
    steps: int = 0
    broken: int = 0
    missed: int = 0
    warm_up_steps: int = 0  # of whole episodes
    critic_steps: int = 0
    unevaluated_steps: int = 0  # online, since the last evaluation
    base_returns: list[float] = field(default_factory=list)
    trial_returns: list[float] = field(default_factory=list)  # of the evaluation in progress
    trial_weights: dict[str, Any] | None = None
    evaluation: float | None = None  # the latest
    best_return: float | None = None  # of the best residual that beat the base
    best_weights: dict[str, Any] | None = None
    rollbacks: int = 0
    rolled_back_at: int = 0  # weights from before the learner took this many episodes are stale

    @property
    def base_return(self) -> float | None:
        return float(np.mean(self.base_returns)) if self.base_returns else None


class Schedule:
    def __init__(self, setup: Setup, tally: Tally | None = None) -> None:
        self._settings, self._episode_limit = setup.settings, setup.episode_limit
        self.tally = tally or Tally()
        reserved = self._settings.eval_episodes * setup.episode_limit  # for the last evaluation
        self._learning_budget = self._settings.steps - reserved
        if self._learning_budget <= reserved + self._settings.warm_up_steps + self._settings.critic_steps:
            raise InputError(
                f"{self._settings.steps:,} steps leave none to learn from: evaluating the base and the result may take "
                f"{2 * reserved:,}. Raise --steps, shorten the episodes, or lower eval_episodes."
            )

    @property
    def learning_phase(self) -> str:
        settings, tally = self._settings, self.tally
        if len(tally.base_returns) < settings.eval_episodes:
            return BASELINE
        if tally.warm_up_steps < settings.warm_up_steps:
            return WARM_UP
        return CRITIC if tally.critic_steps < settings.critic_steps else ONLINE

    @property
    def is_ending(self) -> bool:
        return self.tally.steps >= self._learning_budget

    @property
    def next_phase(self) -> str | None:
        """None when the run is over."""
        tally = self.tally
        if tally.steps >= self._settings.steps:
            return None
        has_room_to_go_on = tally.steps + self._settings.eval_episodes * self._episode_limit < self._learning_budget
        is_due = tally.unevaluated_steps >= self._settings.eval_every and has_room_to_go_on
        if tally.trial_returns or is_due or (self.is_ending and tally.unevaluated_steps):
            return EVALUATION
        return None if self.is_ending else self.learning_phase

    @property
    def step_limit(self) -> int:
        """For the next episode."""
        if self.next_phase in (BASELINE, EVALUATION):
            return self._episode_limit
        return min(self._episode_limit, self._learning_budget - self.tally.steps)

    def add(self, episode: Episode) -> bool:
        """Refuses an episode that is out of turn. Returns whether to go back to the best weights."""
        tally, expected = self.tally, self.learning_phase
        if episode.number != tally.episodes:
            raise InputError(f"Episode {episode.number} came where episode {tally.episodes} was due.")
        if episode.phase != expected and (episode.phase, expected) != (EVALUATION, ONLINE):
            raise InputError(f"Episode {episode.number} is of the phase {episode.phase!r}, where {expected} was due.")
        if tally.steps >= self._settings.steps:
            raise InputError(f"Episode {episode.number} is past the budget of {self._settings.steps:,} steps.")
        tally.episodes += 1
        tally.steps += episode.steps
        tally.missed += episode.missed
        if episode.broken:
            tally.broken += 1
        elif episode.phase == BASELINE:
            tally.base_returns.append(episode.total_reward)
        elif episode.phase == EVALUATION:
            tally.trial_returns.append(episode.total_reward)
            tally.trial_weights = episode.weights
            return len(tally.trial_returns) == self._settings.eval_episodes and self._conclude_evaluation()
        else:
            tally.warm_up_steps += episode.steps * (episode.phase == WARM_UP)
            tally.critic_steps += episode.steps * (episode.phase == CRITIC)
            tally.unevaluated_steps += episode.steps * (episode.phase == ONLINE)
        return False

    def _conclude_evaluation(self) -> bool:
        tally = self.tally
        returns, weights, base = tally.trial_returns, tally.trial_weights, tally.base_return or 0.0
        tally.trial_returns, tally.trial_weights, tally.unevaluated_steps = [], None, 0
        tally.evaluation = mean = float(np.mean(returns))
        if weights and mean > (base if tally.best_return is None else tally.best_return):
            tally.best_return, tally.best_weights = mean, weights
        chance = 2 * (_squared_error(returns) + _squared_error(tally.base_returns)) ** 0.5
        if base - mean <= max(self._settings.tolerance * abs(base), chance):
            return False
        tally.rollbacks, tally.rolled_back_at = tally.rollbacks + 1, tally.episodes
        return True

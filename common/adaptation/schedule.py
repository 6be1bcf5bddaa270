"""The phases of an adaptation and its best weights, as a function of the journal alone.

The control process, the learner and export each feed it the same episodes, and so agree without sharing state.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...runtime.errors import InputError
from .journal import JournalEntry
from .setup import Setup

BASELINE = "baseline"
WARM_UP = "warm_up"
CRITIC = "critic"
ONLINE = "online"
EVALUATION = "evaluation"


def _squared_error(returns: list[float]) -> float:
    return float(np.var(returns, ddof=1)) / len(returns) if len(returns) > 1 else 0.0


@dataclass
class ScheduleState:
    """What the episodes so far add up to."""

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
    """Says which phase is next, and judges each evaluation."""

    def __init__(self, setup: Setup, state: ScheduleState | None = None) -> None:
        self._settings = setup.settings
        self._episode_limit = setup.episode_limit
        self.state = state or ScheduleState()
        reserved = self._settings.eval_episodes * setup.episode_limit  # for the last evaluation
        self._learning_budget = self._settings.steps - reserved
        if self._learning_budget <= reserved + self._settings.warm_up_steps + self._settings.critic_steps:
            raise InputError(
                f"{self._settings.steps:,} steps leave none to learn from: evaluating the base and the result may take "
                f"{2 * reserved:,}. Raise --steps, shorten the episodes, or lower eval_episodes."
            )

    @property
    def learning_phase(self) -> str:
        settings = self._settings
        state = self.state
        if len(state.base_returns) < settings.eval_episodes:
            return BASELINE
        if state.warm_up_steps < settings.warm_up_steps:
            return WARM_UP
        return CRITIC if state.critic_steps < settings.critic_steps else ONLINE

    @property
    def is_ending(self) -> bool:
        return self.state.steps >= self._learning_budget

    @property
    def next_phase(self) -> str | None:
        """None when the run is over."""
        state = self.state
        if state.steps >= self._settings.steps:
            return None
        has_room_to_go_on = state.steps + self._settings.eval_episodes * self._episode_limit < self._learning_budget
        is_due = state.unevaluated_steps >= self._settings.eval_every and has_room_to_go_on
        if state.trial_returns or is_due or (self.is_ending and state.unevaluated_steps):
            return EVALUATION
        return None if self.is_ending else self.learning_phase

    @property
    def step_limit(self) -> int:
        """For the next episode."""
        if self.next_phase in (BASELINE, EVALUATION):
            return self._episode_limit
        return min(self._episode_limit, self._learning_budget - self.state.steps)

    def add(self, episode: JournalEntry) -> bool:
        """Refuses an episode that is out of turn. Returns whether to go back to the best weights."""
        state = self.state
        expected = self.learning_phase
        if episode.number != state.episodes:
            raise InputError(f"Episode {episode.number} came where episode {state.episodes} was due.")
        if episode.phase != expected and (episode.phase, expected) != (EVALUATION, ONLINE):
            raise InputError(f"Episode {episode.number} is of the phase {episode.phase!r}, where {expected} was due.")
        if state.steps >= self._settings.steps:
            raise InputError(f"Episode {episode.number} is past the budget of {self._settings.steps:,} steps.")
        state.episodes += 1
        state.steps += episode.steps
        state.missed += episode.missed
        if episode.broken:
            state.broken += 1
        elif episode.phase == BASELINE:
            state.base_returns.append(episode.total_reward)
        elif episode.phase == EVALUATION:
            state.trial_returns.append(episode.total_reward)
            state.trial_weights = episode.weights
            return len(state.trial_returns) == self._settings.eval_episodes and self._conclude_evaluation()
        elif episode.phase == WARM_UP:
            state.warm_up_steps += episode.steps
        elif episode.phase == CRITIC:
            state.critic_steps += episode.steps
        else:
            state.unevaluated_steps += episode.steps
        return False

    def _conclude_evaluation(self) -> bool:
        state = self.state
        returns = state.trial_returns
        weights = state.trial_weights
        base = state.base_return or 0.0
        state.trial_returns = []
        state.trial_weights = None
        state.unevaluated_steps = 0
        state.evaluation = mean = float(np.mean(returns))
        if weights and mean > (base if state.best_return is None else state.best_return):
            state.best_return = mean
            state.best_weights = weights
        chance = 2 * (_squared_error(returns) + _squared_error(state.base_returns)) ** 0.5
        if base - mean <= max(self._settings.tolerance * abs(base), chance):
            return False
        state.rollbacks = state.rollbacks + 1
        state.rolled_back_at = state.episodes
        return True

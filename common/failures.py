"""Which episodes failed, in a task that does not say so with `is_success`."""

from collections.abc import Sequence
from typing import Protocol

_BONUS_STEPS = 10  # a last reward worth this many ordinary steps is a prize for the ending


class Ending(Protocol):
    @property
    def failed(self) -> bool: ...

    @property
    def reached_goal(self) -> bool: ...


def ends_at_goal(total_reward: float, last_reward: float, length: int) -> bool:
    """Whether an episode that terminated did so at its goal, and not by a fall, as far as its rewards show.

    It did if its last step won a prize, or if its steps cost reward and the last one cost no more than the others.
    """
    if length < 2:
        return False
    usual_reward = (total_reward - last_reward) / (length - 1)
    if last_reward > _BONUS_STEPS * abs(usual_reward):
        return True
    return usual_reward < 0 and last_reward >= usual_reward


def failure_flags(episodes: Sequence[Ending]) -> list[bool]:
    """Whether each episode failed. Where most that end early reach a goal, running out of time is a failure too."""
    goals = sum(episode.reached_goal for episode in episodes)
    if goals > sum(episode.failed for episode in episodes):
        return [not episode.reached_goal for episode in episodes]
    return [episode.failed for episode in episodes]

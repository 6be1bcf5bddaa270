"""The return of an exported policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...common.stats import ci95, describe_returns
from ...runtime.files import StrPath
from ...runtime.policy import Policy, load_policy
from ..envs.spec import resolve_env
from ..envs.task import Task
from ..rollouts.episodes import Episode, play_episode
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds


@dataclass(frozen=True)
class Evaluation:
    return_mean: float
    return_ci95: float  # half the width of the mean's 95% interval
    returns: list[float]
    lengths: list[int]
    failure_rate: float
    unstable_episodes: int

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        returns = [episode.total_reward for episode in episodes]
        return cls(
            float(np.mean(returns)),
            ci95(returns),
            returns,
            [episode.length for episode in episodes],
            sum(episode.failed for episode in episodes) / len(episodes),
            sum(episode.unstable for episode in episodes),
        )

    def __str__(self) -> str:
        return describe_returns(self.returns, self.unstable_episodes)


def task_for(
    policy: Policy, env: str | None = None, env_args: Mapping[str, Any] | None = None, render_mode: str | None = None
) -> Task:
    """The named task, or else the policy's own, once it is known to match the policy's interface."""
    task = Task(resolve_env(policy.model.meta.get("env"), env, env_args), render_mode)
    try:
        policy.interface.require_match(task.interface, task.spec.name)
    except BaseException:
        task.close()
        raise
    return task


def evaluate(
    policy: Policy | StrPath,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    episodes: int = 20,
    seed: int = DEFAULT_EVAL_SEED,
) -> Evaluation:
    """Play `episodes` episodes from `seed` on, in `env` or else in the environment that the policy names."""
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    seeds = eval_seeds(seed, episodes)
    with task_for(policy, env, env_args) as task:
        return Evaluation.of([play_episode(task, policy, episode_seed) for episode_seed in seeds])

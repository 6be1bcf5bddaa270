"""The return of an exported policy."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ...common.failures import failure_flags
from ...common.stats import ci95, describe_returns, mean_by_name
from ...common.stored_env import policy_env
from ...runtime.control.steering import check_fixed_set_points
from ...runtime.files import StrPath
from ...runtime.policy import Policy, load_policy
from ..envs.batched import Episode
from ..envs.fit import interface_for
from ..envs.spec import resolve_env, with_set_points
from ..envs.task import Task
from ..rollouts.episodes import play_on
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds
from ..workbench import Workbench


@dataclass(frozen=True)
class Evaluation:
    return_mean: float
    return_ci95: float  # half the width of the mean's 95% interval
    returns: list[float]
    lengths: list[int]
    failure_rate: float
    unstable_episodes: int
    tracking_error: dict[str, float] = field(default_factory=dict)  # each set-point's mean absolute error

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        returns = [episode.total_reward for episode in episodes]
        return cls(
            return_mean=float(np.mean(returns)),
            return_ci95=ci95(returns),
            returns=returns,
            lengths=[episode.length for episode in episodes],
            failure_rate=float(np.mean(failure_flags(episodes))),
            unstable_episodes=sum(episode.unstable for episode in episodes),
            tracking_error=mean_by_name(episode.tracking_error for episode in episodes),
        )

    def __str__(self) -> str:
        return describe_returns(self.returns, self.unstable_episodes)


def task_for(
    policy: Policy, env: str | None = None, env_args: Mapping[str, Any] | None = None, render_mode: str | None = None
) -> Task:
    """The named task, or else the policy's own, once it is known to match the policy's interface."""
    task = Task(resolve_env(policy_env(policy), env, env_args), render_mode)
    try:
        interface_for(policy.interface, task.env, task.interface, task.spec.name)
    except BaseException:
        task.close()
        raise
    return task


def evaluate(
    policy: Policy | StrPath,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    set_points: Mapping[str, float] | None = None,
    episodes: int = 20,
    seed: int = DEFAULT_EVAL_SEED,
) -> Evaluation:
    """Play `episodes` episodes from `seed` on, in `env` or else in the environment that the policy names.

    `set_points` are kept at these values, and any others at rest. Without, they are drawn as in training.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    seeds = eval_seeds(seed, episodes)
    check_fixed_set_points(set_points or {}, policy.interface.set_points)
    spec = resolve_env(policy_env(policy), env, with_set_points(env_args, set_points))
    with closing(Workbench(spec)) as bench:
        batch = bench.playing_copies(episodes, width=1, changes={}).env
        interface_for(policy.interface, batch.env, batch.interface, spec.name)
        return Evaluation.of(play_on(batch, policy, seeds))

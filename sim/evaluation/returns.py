"""The return of an exported policy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ...common.failures import failure_flags
from ...common.stats import ci95, describe_returns, mean_by_name
from ...common.stored_env import policy_env
from ...common.user_controller import PolicySource, UserController, policy_or_controller
from ...runtime.control.steering import check_fixed_set_points
from ...runtime.errors import InputError
from ...runtime.policy import Policy
from ..envs.batched import Episode
from ..envs.fit import interface_for
from ..envs.spec import EnvSpec, resolve_env, with_set_points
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


def _spec_for(policy: Policy | Callable[..., Any], env: str | None, env_args: Mapping[str, Any] | None) -> EnvSpec:
    if isinstance(policy, Policy):
        return resolve_env(policy_env(policy), env, env_args)
    if env is None:
        raise InputError("A controller does not say which task it is for. Name one with --env.")
    return EnvSpec.named_by_user(env, env_args)


def task_for(
    policy: Policy | Callable[..., Any],
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    render_mode: str | None = None,
) -> Task:
    """The named task, or else the policy's own, once it is known to match the policy's interface."""
    task = Task(_spec_for(policy, env, env_args), render_mode)
    try:
        if isinstance(policy, Policy):
            interface_for(policy.interface, task.env, task.interface, task.spec.name)
    except BaseException:
        task.close()
        raise
    return task


def evaluate(
    policy: PolicySource,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    set_points: Mapping[str, float] | None = None,
    episodes: int = 20,
    seed: int = DEFAULT_EVAL_SEED,
) -> Evaluation:
    """Play `episodes` episodes from `seed` on, in `env` or else in the environment that the policy names.

    `set_points` are kept at these values, and any others at rest. Without, they are drawn as in training.
    `policy` may be your own controller, as for `adapt`.
    """
    policy = policy_or_controller(policy)
    seeds = eval_seeds(seed, episodes)
    if isinstance(policy, Policy):
        check_fixed_set_points(set_points or {}, policy.interface.set_points)
    spec = _spec_for(policy, env, with_set_points(env_args, set_points))
    with closing(Workbench(spec)) as bench:
        if not isinstance(policy, Policy):  # its state may be anywhere, so it plays one episode at a time
            single = bench.playing_copies(1, width=1, changes={}).env
            check_fixed_set_points(set_points or {}, single.interface.set_points)
            return Evaluation.of(play_on(single, UserController(policy, single.interface), seeds))
        batch = bench.playing_copies(episodes, width=1, changes={}).env
        interface_for(policy.interface, batch.env, batch.interface, spec.name)
        return Evaluation.of(play_on(batch, policy, seeds))

"""The return of an exported policy on a real robot."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...common.failures import ends_at_goal, failure_flags
from ...common.stats import ci95, mean_by_name
from ...common.stored_env import policy_env
from ...common.trust import named_by_user, require_trust
from ...common.user_controller import PolicySource, UserController, policy_or_controller
from ...firmware_bridge.host.gate_check import check_gate
from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.limit import UNSTATED_LIMIT, limit_to_apply, stored_limit
from ...runtime.control.log import LogWriter, check_new_log
from ...runtime.control.loop import ControlLoop
from ...runtime.control.policies import FlatPolicy, LoopPolicy
from ...runtime.errors import CheckError, InputError
from ...runtime.files import StrPath
from ...runtime.policy import Policy
from . import connect


@dataclass(frozen=True)
class RobotEvaluation:
    """The figures of the whole episodes."""

    return_mean: float
    return_ci95: float
    returns: list[float]
    lengths: list[int]
    failure_rate: float  # by the task's `succeeded`; without one, of episodes that terminated short of a goal
    missed: int
    interrupted: bool = False  # Ctrl-C came before the last episode had ended
    # Each set-point's mean absolute error, if what it tracks is a reading or a feature.
    tracking_error: dict[str, float] = field(default_factory=dict)
    periods: int = 0  # that passed, missed or not


@dataclass(frozen=True)
class _FinishedEpisode:
    total_reward: float
    length: int
    failed: bool
    reached_goal: bool
    tracking_error: dict[str, float]


def _finished(runner: EpisodeRunner) -> _FinishedEpisode:
    rewards = runner.rewards()
    total = sum(rewards)
    is_unjudged_end = runner.terminated and runner.task.succeeded is None
    reached_goal = is_unjudged_end and ends_at_goal(total, rewards[-1], len(rewards))
    failed = not (reached_goal or runner.succeeded())
    return _FinishedEpisode(
        total_reward=total,
        length=len(rewards),
        failed=failed,
        reached_goal=reached_goal,
        tracking_error=runner.tracking_error(),
    )


class _PolicyOnBase:
    """A residual whose base is the user's controller, as a LoopPolicy."""

    def __init__(self, policy: FlatPolicy, base: UserController) -> None:
        self.remembers_actions = policy.remembers_actions
        self._policy = policy
        self._base = base

    def act(self, readings: np.ndarray, elapsed: int = 1) -> np.ndarray:
        return self._policy.act(self._base.extend(readings), elapsed)

    def acted(self, applied: np.ndarray) -> None:
        self._policy.acted(applied)

    def reset(self) -> None:
        self._base.reset()
        self._policy.reset()


def _base_of(policy: Policy, named: str | Callable[..., Any] | None) -> str | Callable[..., Any]:
    if named:
        return named_by_user(named) if isinstance(named, str) else named
    arguments = (policy_env(policy) or {}).get("args")
    if not (isinstance(arguments, dict) and isinstance(stored := arguments.get("base_controller"), str)):
        raise InputError("The policy needs its base's action. Name it: --env-arg base_controller=file.py:function")
    require_trust(stored, "--env-arg base_controller=")
    return stored


def _loop_policy(
    policy: Policy | Callable[..., Any], to: connect.Connection, base: str | Callable[..., Any] | None
) -> LoopPolicy:
    if not isinstance(policy, Policy):
        return UserController(policy, to.interface)
    board_lacks_base = len(to.interface.observations) < len(policy.interface.observations)
    if not board_lacks_base:
        return FlatPolicy(policy)
    return _PolicyOnBase(FlatPolicy(policy), UserController(_base_of(policy, base), to.interface))


def _summary(episodes: list[_FinishedEpisode], loop: ControlLoop, interrupted: bool) -> RobotEvaluation:
    returns = [episode.total_reward for episode in episodes]
    return RobotEvaluation(
        return_mean=float(np.mean(returns)),
        return_ci95=ci95(returns),
        returns=returns,
        lengths=[episode.length for episode in episodes],
        failure_rate=sum(failure_flags(episodes)) / len(episodes),
        missed=loop.missed,
        periods=loop.periods,
        interrupted=interrupted,
        tracking_error=mean_by_name([episode.tracking_error for episode in episodes]),
    )


def evaluate_on_robot(
    policy: PolicySource,
    port: str,
    *,
    arm: connect.Consent,
    env: str | None = None,
    base_controller: str | Callable[..., Any] | None = None,
    episodes: int = 20,
    limit: float = UNSTATED_LIMIT,
    baud: int | None = None,
    force: bool = False,
    log: StrPath | None = None,
    set_points: Mapping[str, float] | None = None,
    robot: StrPath | None = None,
) -> RobotEvaluation:
    """Play whole episodes on the robot, with the reward, the end, the success and the reset of the task file `env`.

    After Ctrl-C it gives the episodes that had ended, with `interrupted` set; if none had, the interrupt goes on.
    Set-points are drawn as in the task, unless `set_points` fixes them. `robot` is a servo bus's robot.toml.
    """
    loaded = policy_or_controller(policy)
    exported = loaded if isinstance(loaded, Policy) else None
    if exported:
        check_gate(exported, force)
    if episodes < 1:
        raise InputError(f"The number of episodes must be at least 1, not {episodes}.")
    if log is not None:
        check_new_log(log)
    limit = limit_to_apply(limit, stored_limit(exported) if exported else None)
    stored_env = policy_env(exported) if exported else None
    finished: list[_FinishedEpisode] = []
    with ExitStack() as stack:
        to = stack.enter_context(
            connect.robot(
                stored_env,
                env,
                port,
                arm,
                policy=exported.interface if exported else None,
                set_points=set_points,
                baud=baud,
                limit=limit,
                robot_file=robot,
            )
        )
        loop_policy = _loop_policy(loaded, to, base_controller)
        if exported:
            to.declare(exported.interface)
        to.runner.require_consent()  # a refusal leaves no log behind
        writer = None if log is None else stack.enter_context(LogWriter(log, to.interface))
        loop = ControlLoop(loop_policy, to.runner, log=writer)
        try:
            while len(finished) < episodes:
                interrupted = loop.run().interrupted
                if to.runner.ended and to.runner.number == len(finished):
                    finished.append(_finished(to.runner))
                if interrupted:
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            if not finished:
                raise
        except CheckError as error:
            if finished:
                returns = ", ".join(f"{episode.total_reward:,.1f}" for episode in finished)
                error.args = (f"{error}\nThe episodes that had ended gave the returns {returns}.",)
            raise
    return _summary(finished, loop, interrupted=len(finished) < episodes)

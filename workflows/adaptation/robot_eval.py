"""The return of an exported policy on a serial robot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.outside_base import OutsideBase
from ...common.stats import ci95
from ...common.trust import named_by_user, require_trust
from ...firmware_bridge.host.run import check_gate
from ...runtime.control.latency import LatencyHistogram
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.policy import Policy, load_policy
from . import connect
from .plants import Start
from .recording import Recording


@dataclass(frozen=True)
class RobotEvaluation:
    return_mean: float
    return_ci95: float
    returns: list[float]
    lengths: list[int]
    failure_rate: float  # of episodes that terminated
    missed: int


def _base_of(policy: Policy, named: str | Callable[..., Any] | None) -> str | Callable[..., Any]:
    if named:
        return named_by_user(named) if isinstance(named, str) else named
    arguments = policy.model.meta.get("env", {}).get("args")
    if not (isinstance(arguments, dict) and isinstance(stored := arguments.get("base_controller"), str)):
        raise InputError("The policy needs its base's action. Name it: --env-arg base_controller=file.py:function")
    require_trust(stored, "--env-arg base_controller=")
    return stored


def evaluate_on_robot(
    policy: Policy | StrPath,
    port: str,
    *,
    arm: connect.Consent,
    env: str | None = None,
    base_controller: str | Callable[..., Any] | None = None,
    episodes: int = 20,
    limit: float = 1.0,
    baud: int | None = None,
    force: bool = False,
) -> RobotEvaluation:
    """Play whole episodes on the robot, with the reward, the end and the reset of the task file `env`."""
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    if episodes < 1:
        raise InputError(f"The number of episodes must be at least 1, not {episodes}.")
    returns, played = [], []
    with connect.robot(policy.model.meta.get("env"), env, port, arm, baud=baud, limit=limit) as to:
        plant, outside, interface = to.plant, None, to.plant.interface
        if policy.interface.base_action_inputs and policy.interface.differences(interface):  # the board may send it
            outside, interface = (
                OutsideBase(_base_of(policy, base_controller), interface),
                interface.with_base_action_inputs(),
            )
        policy.interface.require_match(interface, to.name)

        def step(observation: np.ndarray, _: Any) -> tuple[np.ndarray, ...]:
            return (policy.act_batch(observation[None])[0],)

        for number in range(episodes):
            policy.reset()
            recording = Recording(plant, step, outside, np.zeros((plant.episode_limit, 0)), Start(True, number))
            recording.play(LatencyHistogram())
            returns.append(sum(plant.rewards()))
            played.append((recording.steps, recording.terminated, recording.missed))
    lengths, failures, missed = zip(*played, strict=True)
    return RobotEvaluation(
        float(np.mean(returns)), ci95(returns), returns, list(lengths), sum(failures) / episodes, sum(missed)
    )

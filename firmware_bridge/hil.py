"""Hardware in the loop: a simulation plays the robot, and each of the board's actions is compared with the host's."""

import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.gate_record import GateRecord
from ..common.quantities import counted
from ..common.stats import ci95
from ..common.stored_env import policy_env
from ..runtime.control.latency import Latency, LatencyHistogram
from ..runtime.control.steering import check_fixed_set_points
from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..runtime.policy import Policy, load_policy
from ..sim.envs.spec import resolve_env, with_set_points
from ..sim.envs.task import Task
from ..sim.evaluation.returns import task_for
from ..sim.evaluation.robot import with_every_sample
from ..sim.rollouts.episodes import play_episode
from ..sim.seeds import DEFAULT_EVAL_SEED, eval_seeds
from .codegen.boards import DEFAULT_BOARD
from .emulator import emulate
from .host.checks import Check
from .host.gate_check import check_gate
from .host.hang_check import NO_WATCHDOG, check_hang
from .host.upload import require_running, upload_over
from .link import ANSWER_TIMEOUT_S, Link
from .wire.protocol import NUMBER, LinkError, Message, State, Trip

_STEP_TIMEOUT_US = 30_000_000  # no motor moves in HIL, so a slow simulation need not trip the board
_LONGEST_WATCHDOG_WAIT_S = 10
_EPISODES_TO_BE_SURE = 20  # before a return counts as below the gate's


@dataclass(frozen=True)
class HilReport:
    """What a test on a board found."""

    steps: int
    return_mean: float
    returns: list[float]
    mismatches: int  # steps on which any bit of the action differed
    compute_us: Latency  # on the board's clock
    round_trip_us: Latency
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __str__(self) -> str:
        lines = [str(check) for check in self.checks]
        if all(check.name != "return" for check in self.checks):
            lines.append(f"The return, {self.return_mean:,.1f}, was not checked. Give --min-return to check it.")
        return "\n".join(lines)


class BoardController:
    """The board's policy as a controller for `play_episode`, with the host's beside it."""

    def __init__(self, link: Link, policy: Policy) -> None:
        self.steps = 0
        self.mismatches = 0
        self.first_mismatch = ""
        self.compute = LatencyHistogram()
        self.round_trip = LatencyHistogram()
        self._link = link
        self._policy = policy

    def reset(self) -> None:
        self._link.request(Message.BEGIN_HIL, NUMBER.pack(_STEP_TIMEOUT_US))
        self._policy.reset()

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return np.array([self._act(observation) for observation in observations.astype(np.float32)])

    def _act(self, observation: np.ndarray) -> np.ndarray:
        began = time.perf_counter_ns()
        answer = self._link.request(Message.STEP, observation.tobytes())
        self.round_trip.add(time.perf_counter_ns() - began)
        self.compute.add(1000 * self._link.status.latency_us)
        expected = self._policy.act_batch(observation[None])[0]
        if len(answer) != expected.nbytes:
            raise LinkError(f"The board on {self._link.port} sent an action of the wrong size. Flash it again.")
        action = np.frombuffer(answer, np.float32)
        if answer != expected.tobytes():
            self.mismatches += 1
            difference = f"step {self.steps}: the board gave {action.tolist()}, the host {expected.tolist()}"
            self.first_mismatch = self.first_mismatch or difference
        self.steps += 1
        return action if np.isfinite(action).all() else expected


def _check_watchdog(link: Link) -> Check:
    """Falls silent under the board's own timeout. Asking for the status does not count as a command."""
    timeout_s = link.greeting.timeout_us / 1e6
    link.request(Message.BEGIN_HIL, NUMBER.pack(0))
    deadline = time.monotonic() + min(timeout_s, _LONGEST_WATCHDOG_WAIT_S) + ANSWER_TIMEOUT_S
    while link.status.state == State.ARMED and time.monotonic() < deadline:
        time.sleep(0.02)
        link.request(Message.PING)
    status = link.status
    timeout = f"its timeout is {timeout_s * 1e3:g} ms"
    if (status.state, status.trip) == (State.TRIPPED, Trip.SILENCE):
        return Check("watchdog", True, f"tripped after {status.latency_us / 1e3:.1f} ms of silence; {timeout}")
    return Check("watchdog", False, f"still {status.state_name} after a silence; {timeout}. Check robot_timeout_us")


def _check_latency(compute: Latency, limit_us: float) -> Check:
    passed = not limit_us or compute.p99 <= limit_us
    limit = f"the limit is {limit_us:,g} µs" if limit_us else "the policy has no period to meet"
    return Check("latency", passed, f"compute {compute}; {limit}" + ("" if passed else ". Use a smaller D"))


def _check_return(returns: list[float], needed: float, source: str) -> Check:
    mean = float(np.mean(returns))
    return Check(
        "return", mean >= needed, f"{mean:,.1f} over {counted(len(returns), 'episode')}; {source} {needed:,.1f}"
    )


def _check_against_gate(returns: list[float], gate: GateRecord, task: Task, policy: Policy, seed: int) -> Check:
    """One episode can fall short by chance. So the host, whose actions are the board's, plays more before it fails."""
    needed = gate.idle_return + gate.keep * (gate.teacher_return - gate.idle_return)
    check = _check_return(returns, needed, "the gate needed")
    if check.passed:
        return check
    more_seeds = eval_seeds(seed, max(_EPISODES_TO_BE_SURE, len(returns)))[len(returns) :]
    every_return = returns + [play_episode(task, policy, each).total_reward for each in more_seeds]
    mean = float(np.mean(every_return))
    passed = mean + ci95(every_return) >= needed
    detail = (
        f"{check.detail}. With the host's, {len(every_return)} episodes give {mean:,.1f} ± {ci95(every_return):,.1f}"
    )
    remedy = ". Check whether the task has changed since the export, or export a better policy"
    return Check("return", passed, detail if passed else detail + remedy)


def _gate_in(policy: Policy, env: str | None, env_args: Mapping[str, Any] | None, force: bool) -> GateRecord | None:
    """The gate's figures, if they are of this task and the user has not overruled them."""
    gate = GateRecord.of(policy)
    if gate is None or (force and not gate.passed):
        return None
    own = policy_env(policy)
    if (env or env_args) and resolve_env(own, env, env_args).to_json() != own:
        return None
    return gate


def run_hil(
    policy: Policy | StrPath,
    *,
    board: StrPath | None = None,
    port: str | None = None,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    episodes: int = 1,
    seed: int = DEFAULT_EVAL_SEED,
    min_return: float | None = None,
    max_latency_ms: float | None = None,
    upload: bool = False,
    baud: int | None = None,
    force: bool = False,
    set_points: Mapping[str, float] | None = None,
    hang: bool = False,
) -> HilReport:
    """Test `policy` on the board at `port`, or else on an emulated `board` (by default, native). No motor moves.

    The return must reach `min_return`, or else what the gate needed. With neither to go by, as in another task than
    the gate's, it is only reported. The p99 compute time must be within `max_latency_ms`, or else the control period.
    Set-points change as the task draws them, unless `set_points` fixes them.
    With `hang`, the firmware then hangs on purpose, and its hardware watchdog must restart it.
    """
    if board is not None and port is not None:
        raise InputError("Name a board to emulate or a port, not both.")
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force or port is None)
    seeds = eval_seeds(seed, episodes)
    check_fixed_set_points(set_points or {}, policy.interface.set_points)
    env_args = with_set_points(env_args, set_points)
    is_emulated = port is None
    with ExitStack() as stack:
        task = stack.enter_context(task_for(policy, env, with_every_sample(env_args)))
        if port is None:
            port = stack.enter_context(emulate(policy, DEFAULT_BOARD if board is None else board)).port
        link = stack.enter_context(Link(port, policy.interface, baud=baud))
        if upload:
            upload_over(link, policy)
        require_running(link, policy, "pass --upload")
        controller = BoardController(link, policy)
        controller.reset()  # a board that is running its robot refuses here, and is left running
        stack.callback(link.disarm_if_possible)
        returns = [play_episode(task, controller, each).total_reward for each in seeds]
        watchdogs = [_check_watchdog(link)]
        if hang:
            watchdogs.append(check_hang(link, is_emulated=is_emulated))
        elif link.greeting.has_watchdog is False:
            warnings.warn(NO_WATCHDOG, stacklevel=2)
        checks = []
        if min_return is not None:
            checks.append(_check_return(returns, min_return, "the least allowed is"))
        elif controller.mismatches:
            on_host = float(np.mean([play_episode(task, policy, each).total_reward for each in seeds]))
            checks.append(_check_return(returns, on_host, "the host's is"))
        elif gate := _gate_in(policy, env, env_args, force):
            checks.append(_check_against_gate(returns, gate, task, policy, seed))

    mismatches = controller.mismatches
    compute = controller.compute.summary()
    first = f"; first at {controller.first_mismatch}" if mismatches else ""
    checks += [
        Check("mismatches", not mismatches, f"{mismatches} in {controller.steps} steps{first}"),
        _check_latency(compute, policy.interface.period_us if max_latency_ms is None else 1e3 * max_latency_ms),
        *watchdogs,
    ]
    return HilReport(
        steps=controller.steps,
        return_mean=float(np.mean(returns)),
        returns=returns,
        mismatches=mismatches,
        compute_us=compute,
        round_trip_us=controller.round_trip.summary(),
        checks=checks,
    )

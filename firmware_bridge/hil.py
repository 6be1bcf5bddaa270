"""Hardware in the loop: a simulation plays the robot, and each of the board's actions is compared with the host's."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.quantities import counted
from ..runtime.control.latency import Latency, LatencyHistogram
from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..runtime.policy import Policy, load_policy
from ..sim.evaluation.returns import task_for
from ..sim.rollouts.episodes import play_episode
from ..sim.seeds import DEFAULT_EVAL_SEED, eval_seeds
from .emulator import emulate
from .host.checks import Check
from .host.run import check_gate
from .host.upload import require_own_policy, upload_over
from .link import ANSWER_TIMEOUT_S, Link
from .wire.protocol import NUMBER, LinkError, Message, State, Trip

_STEP_TIMEOUT_US = 30_000_000  # no motor moves in HIL, so a slow simulation need not trip the board
_LONGEST_WATCHDOG_WAIT_S = 10


@dataclass(frozen=True)
class HilReport:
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
        return "\n".join(map(str, self.checks))


class BoardController:
    """The board's policy as a controller for `play_episode`, with the host's beside it."""

    def __init__(self, link: Link, policy: Policy) -> None:
        self.steps = self.mismatches = 0
        self.first_mismatch = ""
        self.compute, self.round_trip = LatencyHistogram(), LatencyHistogram()
        self._link, self._policy = link, policy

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
    status, timeout = link.status, f"its timeout is {timeout_s * 1e3:g} ms"
    if (status.state, status.trip) == (State.TRIPPED, Trip.SILENCE):
        return Check("watchdog", True, f"tripped after {status.latency_us / 1e3:.1f} ms of silence; {timeout}")
    return Check("watchdog", False, f"still {status.state_name} after a silence; {timeout}. Check robot_timeout_us")


def _check_latency(compute: Latency, limit_us: float) -> Check:
    passed = not limit_us or compute.p99 <= limit_us
    limit = f"the limit is {limit_us:,g} µs" if limit_us else "the policy has no period to meet"
    return Check("latency", passed, f"compute {compute}; {limit}" + ("" if passed else ". Use a smaller D"))


def _prepare(link: Link, policy: Policy, upload: bool) -> None:
    require_own_policy(link)
    if upload:
        upload_over(link, policy)
    elif link.greeting.policy_checksum != policy.checksum:
        raise InputError(
            f"The board on {link.port} has the policy {link.greeting.policy_checksum:08x}, not {policy.checksum:08x}. "
            "Flash this one, or pass --upload."
        )


def run_hil(
    policy: Policy | StrPath,
    *,
    board: str | None = None,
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
) -> HilReport:
    """Test `policy` on the board at `port`, or else on an emulated `board` (by default, native). No motor moves.

    The return must reach `min_return`, or else the host's own. The p99 compute time must be within `max_latency_ms`,
    or else the control period.
    """
    if board and port:
        raise InputError("Name a board to emulate or a port, not both.")
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force or not port)
    seeds = eval_seeds(seed, episodes)
    with ExitStack() as stack:
        task = stack.enter_context(task_for(policy, env, env_args))
        port = port or stack.enter_context(emulate(policy, board or "native")).port
        link = stack.enter_context(Link(port, policy.interface, baud=baud))
        _prepare(link, policy, upload)
        controller = BoardController(link, policy)
        controller.reset()  # a board that is running its robot refuses here, and is left running
        stack.callback(link.disarm_if_possible)
        returns = [play_episode(task, controller, each).total_reward for each in seeds]
        watchdog = _check_watchdog(link)
        mean = needed = float(np.mean(returns))  # with the same actions, the host's episodes are these
        if min_return is not None:
            needed = min_return
        elif controller.mismatches:
            needed = float(np.mean([play_episode(task, policy, each).total_reward for each in seeds]))

    source = "the host's is" if min_return is None else "the least allowed is"
    mismatches, compute = controller.mismatches, controller.compute.summary()
    first = f"; first at {controller.first_mismatch}" if mismatches else ""
    checks = [
        Check("return", mean >= needed, f"{mean:,.1f} over {counted(episodes, 'episode')}; {source} {needed:,.1f}"),
        Check("mismatches", not mismatches, f"{mismatches} in {controller.steps} steps{first}"),
        _check_latency(compute, policy.interface.period_us if max_latency_ms is None else 1e3 * max_latency_ms),
        watchdog,
    ]
    return HilReport(controller.steps, mean, returns, mismatches, compute, controller.round_trip.summary(), checks)

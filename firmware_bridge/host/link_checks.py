"""What `doctor` says of a board on a serial link, and of the time that a tick takes."""

import time
from collections.abc import Iterator

import numpy as np

from ...runtime.backends.timing import sample_observations
from ...runtime.control.latency import LatencyHistogram
from ...runtime.policy import Policy
from ..link import Link
from ..wire.frames import frame_size
from ..wire.protocol import (
    BODY_AT,
    GREETING,
    HEADER,
    Message,
    State,
    baud_problem,
    describe_trip,
    exchange_bytes,
    line_us,
)
from ..wire.timing import Exchange
from .checks import Check
from .upload import set_point_problem

_REQUESTS = 60  # of each length
_LONGEST_PAUSE_S = 0.008
_PADDING = bytes(36)  # any board takes a payload of this size, and ignores a greeting's
_USUAL_SHARE = 0.9  # of the waits; the longest come from this computer's other work
_ACTIONS = 500
_BUDGET_REMEDY = "Raise the baud rate, run the policy on the board, or train for a longer period"


def inference_us(policy: Policy) -> float:
    histogram = LatencyHistogram()
    for observation in sample_observations(policy, _ACTIONS):
        began = time.perf_counter_ns()
        policy.act(observation)
        histogram.add(time.perf_counter_ns() - began)
    return histogram.summary().p99


def _round_trips_us(link: Link, kind: Message, payload: bytes = b"") -> np.ndarray:
    """Requests that followed each other at once would fall into step with a USB chip's timer, and all wait alike."""
    times = []
    for pause_s in np.linspace(0, _LONGEST_PAUSE_S, _REQUESTS):
        time.sleep(pause_s)
        began = time.perf_counter()
        link.request(kind, payload)
        times.append(1e6 * (time.perf_counter() - began))
    return np.array(times)


def measure_exchange(link: Link, policy_us: float = 0.0) -> Exchange:
    """Time short and long requests, and scale them to a sample and its command. The board is not armed."""
    short_bytes = frame_size(HEADER.size) + frame_size(BODY_AT)
    long_bytes = short_bytes + len(_PADDING) + GREETING.size
    short = _round_trips_us(link, Message.PING)
    long = _round_trips_us(link, Message.HELLO, _PADDING)
    baud = link.greeting.baud
    byte_us = max((long.min() - short.min()) / (long_bytes - short_bytes), line_us(1, baud) if baud else 0)
    least_us = short.min() + byte_us * (exchange_bytes(link.interface) - short_bytes) + policy_us
    waits = np.concatenate([short - short.min(), long - long.min()])
    return Exchange(least_us=float(least_us), held_us=float(np.quantile(waits, _USUAL_SHARE)) / _USUAL_SHARE)


def _check_exchange(exchange: Exchange, period_us: int) -> Check:
    if problem := exchange.problem(period_us):
        return Check("budget", False, problem)
    period = f"of a {period_us / 1e3:g} ms period" if period_us else "with no period to meet"
    return Check("budget", True, f"{exchange} {period}; above {exchange.highest_hz:,} Hz, periods would be missed")


def check_budget(parts_us: dict[str, float], period_us: int, remedy: str = _BUDGET_REMEDY) -> Check:
    total = sum(parts_us.values())
    spent = " + ".join(f"{name} {microseconds / 1e3:.3f} ms" for name, microseconds in parts_us.items())
    passed = not period_us or total < period_us
    period = f"of a {period_us / 1e3:g} ms period" if period_us else "with no period to meet"
    return Check("budget", passed, f"{spent} (p99), {period}" + ("" if passed else f". {remedy}"))


def check_board(link: Link, policy: Policy | None) -> Iterator[Check]:
    greeting = link.greeting
    interface = link.interface
    status = link.status
    wiring = f"runs the policy {greeting.policy_checksum:08x}" if greeting.runs_policy else "is driven by a host"
    yield Check(
        "board",
        True,
        f"{link.port} {wiring}, and is {status.state_name}; its timeout is {greeting.timeout_us / 1e3:g} ms",
    )
    if link.was_reset:
        consequence = "so its encoders count from where the rig is now, and the reason for any earlier trip is lost"
        yield Check("reset", False, f"opening the port restarted the board, {consequence}", optional=True)
    if greeting.has_watchdog is False:
        problem = (
            "the firmware has none on this core, so a hang leaves the motors as they are. Start one in your sketch"
        )
        yield Check("watchdog", False, problem, optional=True)
    if status.state == State.TRIPPED:
        yield Check("trip", False, describe_trip(status, interface), optional=True)
    undeclared = [channel.name for channel in interface.actions if channel.safe is None]
    remedy = f"none for {', '.join(undeclared)}, so the board does not arm. Declare it in robot_motors"
    yield Check("safe action", not undeclared, remedy if undeclared else "declared for each motor")
    if policy:
        differences = "; ".join(policy.interface.with_set_points(()).differences(interface))
        remedy = f"{differences}. Flash the project that was exported with this policy"
        yield Check("interface", not differences, remedy if differences else "the board matches the policy")
    if greeting.runs_policy and (link.set_points or (policy and policy.interface.set_points)):
        problem = set_point_problem(link, policy) if policy else None
        names = ", ".join(each.name for each in link.set_points)
        yield Check("set-points", not problem, problem or f"it takes {names} from the link")
    if greeting.runs_policy:
        return  # the line is then no part of the control loop
    if greeting.baud:
        problem = baud_problem(interface, greeting.baud)
        yield Check("baud rate", not problem, problem or f"{greeting.baud:,} fits the period")
    exchange = measure_exchange(link, inference_us(policy) if policy else 0.0)
    yield _check_exchange(exchange, 0 if greeting.lockstep else interface.period_us)

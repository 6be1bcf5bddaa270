"""What `doctor` says of a board on a serial link, and of the time that a tick takes."""

import time
from collections.abc import Iterator

from ...runtime.backends.timing import sample_observations
from ...runtime.control.latency import LatencyHistogram
from ...runtime.policy import Policy
from ..link import Link
from ..wire.protocol import Message, State, baud_problem, describe_trip, line_us
from .checks import Check
from .upload import set_point_problem

_PINGS = 100
_ACTIONS = 500


def inference_us(policy: Policy) -> float:
    histogram = LatencyHistogram()
    for observation in sample_observations(policy, _ACTIONS):
        began = time.perf_counter_ns()
        policy.act(observation)
        histogram.add(time.perf_counter_ns() - began)
    return histogram.summary().p99


def _round_trip_us(link: Link) -> float:
    histogram = LatencyHistogram()
    for _ in range(_PINGS):
        began = time.perf_counter_ns()
        link.request(Message.PING)
        histogram.add(time.perf_counter_ns() - began)
    return histogram.summary().p99


def check_budget(parts_us: dict[str, float], period_us: int) -> Check:
    total = sum(parts_us.values())
    spent = " + ".join(f"{name} {microseconds / 1e3:.3f} ms" for name, microseconds in parts_us.items())
    passed = not period_us or total < period_us
    period = f"of a {period_us / 1e3:g} ms period" if period_us else "with no period to meet"
    remedy = "" if passed else ". Raise the baud rate, run the policy on the board, or train for a longer period"
    return Check("budget", passed, f"{spent} (p99), {period}{remedy}")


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
    parts = {"round trip": _round_trip_us(link)}
    if greeting.baud:  # a ping and its reply are a sample and its command without the numbers
        numbers = len(interface.observations) + 2 * len(interface.actions)
        parts["numbers"] = line_us(4 * numbers, greeting.baud)
    if policy:
        parts["inference"] = inference_us(policy)
    yield check_budget(parts, 0 if greeting.lockstep else interface.period_us)

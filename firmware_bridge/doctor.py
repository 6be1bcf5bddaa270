"""Finds what would keep a policy from running, and names the remedy."""

import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from serial.tools import list_ports

from ..common.gate_record import gate_warnings
from ..runtime.backends.timing import sample_observations
from ..runtime.control.latency import LatencyHistogram
from ..runtime.errors import HdedgeError, require_extra
from ..runtime.files import StrPath
from ..runtime.policy import Policy, installed_backends, load_policy
from .codegen.boards import BOARDS
from .codegen.toolchain import missing_compiler
from .emulator import missing_emulator
from .host.checks import Check
from .host.gate_check import failed_gate
from .host.upload import set_point_problem
from .link import Link
from .wire.protocol import Message, State, baud_problem, describe_trip, line_us

_USB_SERIAL_DEVICES = Path("/sys/bus/usb-serial/devices")
_LONGEST_LATENCY_TIMER_MS = 2
_PINGS = 100
_ACTIONS = 500


def _check_install() -> Iterator[Check]:
    yield Check("python", True, f"{platform.python_version()} on {platform.machine()}, NumPy {np.__version__}")
    has_kernel = "c" in installed_backends()
    remedy = "not built, so the slower NumPy twin runs. Install gcc and python3-dev, and reinstall hdedge"
    yield Check("C kernel", has_kernel, "built" if has_kernel else remedy, optional=True)
    for extra, purpose in (("sim", "Simulation"), ("train", "Training")):
        try:
            require_extra(extra, purpose)
            yield Check(f"{extra} extra", True, "installed", optional=True)
        except HdedgeError as error:
            yield Check(f"{extra} extra", False, str(error), optional=True)


def _check_toolchains() -> Iterator[Check]:
    for board in BOARDS:
        missing = missing_compiler(board) or missing_emulator(board)
        yield Check(board.name, not missing, missing or "can be built and emulated", optional=True)


def check_latency_timer(port: str, devices: Path = _USB_SERIAL_DEVICES) -> Iterator[Check]:
    """An FTDI adapter holds short messages back for this long."""
    setting = devices / Path(os.path.realpath(port)).name / "latency_timer"
    try:
        milliseconds = int(setting.read_text())
    except (OSError, ValueError):
        return
    passed = milliseconds <= _LONGEST_LATENCY_TIMER_MS
    remedy = "" if passed else f", which delays every reading. Run: echo 1 | sudo tee {setting}"
    yield Check("USB latency", passed, f"the adapter's latency timer is {milliseconds} ms{remedy}")


def _list_ports() -> Iterator[Check]:
    """Opening a port resets an Arduino, so only the one that the user names is opened."""
    ports = sorted(list_ports.comports())
    if not ports:
        yield Check(
            "ports", False, "no serial port found. Plug the board in with a cable that carries data", optional=True
        )
    for port in ports:
        allowed = os.name != "posix" or os.access(port.device, os.R_OK | os.W_OK)
        remedy = "no permission. Run `sudo usermod -aG dialout $USER`, and log in again"
        yield Check("port", allowed, f"{port.device}: {port.description if allowed else remedy}", optional=True)


def _inference_us(policy: Policy) -> float:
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


def _check_budget(parts_us: dict[str, float], period_us: int) -> Check:
    total = sum(parts_us.values())
    spent = " + ".join(f"{name} {microseconds / 1e3:.3f} ms" for name, microseconds in parts_us.items())
    passed = not period_us or total < period_us
    period = f"of a {period_us / 1e3:g} ms period" if period_us else "with no period to meet"
    remedy = "" if passed else ". Raise the baud rate, run the policy on the board, or train for a longer period"
    return Check("budget", passed, f"{spent} (p99), {period}{remedy}")


def _check_board(link: Link, policy: Policy | None) -> Iterator[Check]:
    greeting = link.greeting
    interface = link.interface
    status = link.status
    wiring = f"runs the policy {greeting.policy_checksum:08x}" if greeting.runs_policy else "is driven by a host"
    yield Check(
        "board",
        True,
        f"{link.port} {wiring}, and is {status.state_name}; its timeout is {greeting.timeout_us / 1e3:g} ms",
    )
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
        parts["inference"] = _inference_us(policy)
    yield _check_budget(parts, 0 if greeting.lockstep else interface.period_us)


def _check_policy(policy: Policy) -> Iterator[Check]:
    """It fails what `run` refuses, and warns where `run` warns."""
    sound = f"{policy.checksum:08x} passes its self-test"
    if failed_gate(policy):
        yield Check("policy", False, f"{sound}, and has not passed its gate. Export a better one")
    else:
        yield Check("policy", True, f"{sound}, and passed its gate" if policy.passed_gate else sound)
    for warning in gate_warnings(policy):
        yield Check("gate", False, f"Warning: {warning}", optional=True)


def diagnose(policy: StrPath | None = None, port: str | None = None, baud: int | None = None) -> list[Check]:
    """Check the install, the toolchains and the ports; with `policy` or `port`, those and the latency budget too."""
    checks = [*_check_install(), *_check_toolchains()]
    loaded = None if policy is None else load_policy(policy)
    if loaded:
        checks += _check_policy(loaded)
    if port is None:
        checks += _list_ports()
        if loaded:
            checks.append(_check_budget({"inference": _inference_us(loaded)}, loaded.interface.period_us))
        return checks
    try:
        with Link(port, baud=baud) as link:
            checks += _check_board(link, loaded)
    except HdedgeError as error:
        checks.append(Check("board", False, " ".join(str(error).splitlines())))
    return [*checks, *check_latency_timer(port)]

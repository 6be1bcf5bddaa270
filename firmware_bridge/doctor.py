"""Finds what would keep a policy from running, and names the remedy."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from serial.tools import list_ports

from ..common.gate_record import gate_warnings
from ..runtime.errors import HdedgeError, require_extra
from ..runtime.files import StrPath
from ..runtime.policy import Policy, installed_backends, load_policy
from .host.bus_checks import check_bus
from .host.checks import Check
from .host.gate_check import failed_gate
from .host.guard_checks import check_guarded
from .host.link_checks import check_board, check_budget, inference_us
from .host.ports import refuse_robot_file
from .host.toolchain_checks import check_toolchains
from .link import Link
from .port_names import BUSES, parse_port
from .wire.serial_port import permission_remedy

_USB_SERIAL_DEVICES = Path("/sys/bus/usb-serial/devices")
_LONGEST_LATENCY_TIMER_MS = 2
_COMPILERS = {"darwin": "Xcode's command line tools", "win32": "Microsoft's C++ Build Tools"}


def _check_install() -> Iterator[Check]:
    yield Check("python", True, f"{platform.python_version()} on {platform.machine()}, NumPy {np.__version__}")
    has_kernel = "c" in installed_backends()
    compiler = _COMPILERS.get(sys.platform, "gcc and python3-dev")
    remedy = f"not built, so the slower NumPy twin runs. Install {compiler}, and reinstall hdedge"
    yield Check("C kernel", has_kernel, "built" if has_kernel else remedy, optional=True)
    for extra, purpose in (("sim", "Simulation"), ("train", "Training")):
        try:
            require_extra(extra, purpose)
            yield Check(f"{extra} extra", True, "installed", optional=True)
        except HdedgeError as error:
            yield Check(f"{extra} extra", False, str(error), optional=True)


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
        remedy = f"no permission. {permission_remedy()}"
        yield Check("port", allowed, f"{port.device}: {port.description if allowed else remedy}", optional=True)


def _check_policy(policy: Policy) -> Iterator[Check]:
    """It fails what `run` refuses, and warns where `run` warns."""
    sound = f"{policy.checksum:08x} passes its self-test"
    if failed_gate(policy):
        yield Check("policy", False, f"{sound}, and has not passed its gate. Export a better one")
    else:
        yield Check("policy", True, f"{sound}, and passed its gate" if policy.passed_gate else sound)
    for warning in gate_warnings(policy):
        yield Check("gate", False, f"Warning: {warning}", optional=True)


def diagnose(
    policy: StrPath | None = None, port: str | None = None, baud: int | None = None, robot: StrPath | None = None
) -> list[Check]:
    """Check the install, the toolchains and the ports; with `policy` or `port`, those and the latency budget too."""
    checks = [*_check_install(), *check_toolchains()]
    loaded = None if policy is None else load_policy(policy)
    if loaded:
        checks += _check_policy(loaded)
    if port is None:
        checks += _list_ports()
        if loaded:
            checks.append(check_budget({"inference": inference_us(loaded)}, loaded.interface.period_us))
        return checks
    kind, address = parse_port(port)
    if kind == "board":
        refuse_robot_file(robot, port)
    try:
        if kind == "board":
            with Link(port, baud=baud) as link:
                checks += check_board(link, loaded)
        elif kind in BUSES:
            checks += check_bus(port, loaded, baud=baud, robot=robot)
        else:
            checks += check_guarded(port, loaded, baud=baud, robot=robot)
    except HdedgeError as error:
        checks.append(Check(kind, False, " ".join(str(error).splitlines())))
    return [*checks, *check_latency_timer(address)]

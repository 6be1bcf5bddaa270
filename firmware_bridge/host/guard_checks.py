"""What `doctor` says of a robot behind a guard. It is read, and never armed."""

import math
from collections.abc import Iterator
from contextlib import closing

from ...runtime.control.latency import LatencyHistogram
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.policy import Policy
from ..guard.opening import prepare_opening
from ..guard.robot import GuardedRobot
from .checks import Check
from .link_checks import check_budget, inference_us

_WATCH_S = 1.0
_FEWEST_SAMPLES = 3


def _check_safe_action(robot: GuardedRobot) -> Check:
    try:
        robot.require_drivable()
    except InputError as error:
        return Check("safe action", False, str(error))
    return Check("safe action", True, ", ".join(f"{each.name} {each.safe}" for each in robot.interface.actions))


def _check_readings(robot: GuardedRobot, policy: Policy | None) -> Iterator[Check]:
    interface = robot.interface
    times = LatencyHistogram()
    broken: set[str] = set()
    robot.watch()
    for _ in range(max(round(_WATCH_S * interface.hz), _FEWEST_SAMPLES)):
        measurement = robot.observe()
        times.add(measurement.arrived_ns - measurement.time_ns)
        pairs = zip(interface.observations, measurement.readings, strict=True)
        broken |= {channel.name for channel, value in pairs if not math.isfinite(value)}
    if broken:
        yield Check("readings", False, f"not finite: {', '.join(sorted(broken))}. Check those sensors")
    else:
        yield Check("readings", True, f"all {len(interface.observations)} are finite")
    parts_us = {"reading": times.summary().p99} | ({"inference": inference_us(policy)} if policy else {})
    yield check_budget(parts_us, interface.period_us, "Make read() quicker, or train for a longer period")


def check_guarded(port: str, policy: Policy | None, *, baud: int | None, robot: StrPath | None) -> Iterator[Check]:
    opening = prepare_opening(port, policy.interface if policy else None, baud=baud, robot=robot, hz=None)
    with closing(GuardedRobot(opening)) as opened:
        rate = f"{opened.interface.hz:g} Hz"
        yield Check("guard", True, f"it reads {port} at {rate}; its timeout is {1e3 * opened.timeout_s:g} ms")
        if policy:
            yield Check("interface", True, "the robot matches the policy")
        yield _check_safe_action(opened)
        yield from _check_readings(opened, policy)

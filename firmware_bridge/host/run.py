"""The control loop with a serial robot as its plant."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...runtime.control.latency import Latency
from ...runtime.control.log import tick_log
from ...runtime.control.loop import LoopReport, Tick, run_loop
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.policy import Policy, load_policy
from ..link import Link
from ..wire.protocol import State
from .robot import SerialRobot


@dataclass(frozen=True)
class RobotRun:
    loop: LoopReport  # its lateness and missed deadlines are the board's
    hz: float  # 0 for a simulated robot in lockstep
    age_us: Latency  # from sample to actuation, on the board's clock
    damaged_frames: int
    stale_frames: int


@dataclass(frozen=True)
class DryRun:
    loop: LoopReport
    out_of_range: dict[str, int]  # for each channel that left the training range, on how many ticks


def check_gate(policy: Policy, force: bool) -> None:
    """An adapted policy that had no simulator to play in has not failed, so it only earns a warning."""
    if policy.model.meta.get("gate", {}).get("ran") is False:
        warnings.warn("This policy's gate did not run. `hdedge eval --port` measures it on the robot.", stacklevel=1)
    elif not (policy.passed_gate or force):
        raise InputError(
            "The policy has not passed its gate, so it may not work. Export a better one, or pass --force."
        )


def _expected_interface(policy: Policy, hz: float | None, force: bool) -> Interface:
    interface = policy.interface
    if hz is None or (period_us := round(1e6 / hz) if hz else 0) == interface.period_us:
        return interface
    if not force:
        raise InputError(
            f"The policy was trained at {interface.hz:g} Hz, and at {hz:g} Hz it would control another system. "
            "Leave out --hz, or pass --force."
        )
    return replace(interface, period_us=period_us)


class _RobotPlant:
    def __init__(self, robot: SerialRobot, interface: Interface) -> None:
        self._robot, self._interface = robot, interface
        self._observation = np.empty(0, np.float32)

    def restart(self) -> None:
        self._robot.arm()

    def wait(self) -> tuple[int, int]:
        robot, missed = self._robot, self._robot.missed
        self._observation = robot.observe()
        return 1000 * robot.sample.status.lateness_us if robot.sample else 0, robot.missed - missed

    def observe(self) -> Any:
        layout = self._interface.observation_layout
        return layout.build(self._observation) if layout else self._observation

    def apply(self, action: Any) -> bool:
        self._robot.act(self._interface.flatten_action(action) if self._interface.action_layout else action)
        return False


def run_on_robot(
    policy: Policy | StrPath,
    port: str,
    *,
    arm: bool | Callable[[SerialRobot], bool],
    hz: float | None = None,
    steps: int | None = None,
    limit: float = 1.0,
    baud: int | None = None,
    force: bool = False,
    log: StrPath | None = None,
) -> RobotRun:
    """Drive the robot on `port` for `steps` ticks, or else until Ctrl-C. However it ends, the robot is disarmed.

    `arm` is your consent, or a function that asks for it once the robot is known to match. `force` accepts a policy
    that failed its gate, and a robot whose rate is `hz` where the policy's is another.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    expected = _expected_interface(policy, hz, force)
    with ExitStack() as stack:
        robot = stack.enter_context(SerialRobot(port, expected if hz is None else None, baud=baud, limit=limit))
        # The board owns the clock, except for a simulation in lockstep, which the host may pace.
        lockstep = robot.link.greeting.lockstep
        (policy.interface if lockstep else expected).require_match(robot.interface, f"The board on {port}")
        if not (arm(robot) if callable(arm) else arm):
            raise InputError("The robot was not armed. Answer yes, or pass --arm; --dry-run leaves the motors off.")
        on_tick = stack.enter_context(tick_log(log, policy.interface)) if log else None
        stack.callback(robot.close)  # before the log is closed, which may wait for the disk
        plant, host_hz = _RobotPlant(robot, policy.interface), (hz or 0.0) if lockstep else 0.0
        report = run_loop(policy, plant, hz=host_hz, steps=steps, on_tick=on_tick, wait_for_plant=plant.wait)
    link = robot.link
    return RobotRun(report, host_hz if lockstep else expected.hz, robot.ages.summary(), link.damaged, link.stale)


class _WatchedPlant:
    """Reads the robot, and sends it nothing."""

    def __init__(self, link: Link, policy: Policy) -> None:
        self.outside = np.zeros(len(link.interface.observations), bool)
        self.ticks_outside = np.zeros(len(self.outside), np.int64)
        self._link, self._policy = link, policy
        self._observation = np.empty(0, np.float32)

    def restart(self) -> None:
        self._link.watch()

    def wait(self) -> tuple[int, int]:
        self._link.wait_for_sample()
        sample = self._link.samples.pop()
        self._link.samples.clear()
        low, high = self._policy.model.ranges.T
        self._observation = sample.observation
        self.outside = ~((low <= sample.observation) & (sample.observation <= high))
        self.ticks_outside += self.outside
        return 1000 * sample.status.lateness_us, 0

    def observe(self) -> Any:
        layout = self._policy.interface.observation_layout
        return layout.build(self._observation) if layout else self._observation

    def apply(self, action: Any) -> bool:
        return False


def dry_run(
    policy: Policy | StrPath,
    port: str,
    *,
    hz: float | None = None,
    steps: int | None = None,
    baud: int | None = None,
    force: bool = False,
    log: StrPath | None = None,
    show: Callable[[Tick, np.ndarray], None] | None = None,
) -> DryRun:
    """Compute actions from the robot's readings without arming it.

    `show` gets each tick, and which of its readings are outside the range that the policy was trained on.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    with ExitStack() as stack:
        link = stack.enter_context(Link(port, _expected_interface(policy, hz, force), baud=baud))
        if link.status.state == State.ARMED:
            raise InputError(f"The board on {port} is running its own policy. Turn its arm input off first.")
        write = stack.enter_context(tick_log(log, policy.interface)) if log else None
        plant = _WatchedPlant(link, policy)

        def on_tick(tick: Tick) -> None:
            if write:
                write(tick)
            if show:
                show(tick, plant.outside)

        report = run_loop(policy, plant, hz=0, steps=steps, on_tick=on_tick, wait_for_plant=plant.wait)
    counts = zip(policy.interface.observations, plant.ticks_outside.tolist(), strict=True)
    return DryRun(report, {channel.name: count for channel, count in counts if count})

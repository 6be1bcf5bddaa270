"""`run --port` and its dry run."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.latency import Latency
from ...runtime.control.limit import UNSTATED_LIMIT, limit_to_apply, stored_limit
from ...runtime.control.log import LogWriter, check_new_log
from ...runtime.control.loop import ControlLoop, LoopReport, Tick
from ...runtime.control.policies import FlatPolicy, LoopPolicy
from ...runtime.control.safety import DryRobot
from ...runtime.control.steering import SetPointSource, Steering, steered
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.policy import Policy, load_policy
from ..link import Link
from ..wire.protocol import State
from .gate_check import check_gate
from .ports import has_board, open_port
from .remote import steer_board
from .robot import LinkRobot
from .serial_robot import OpenedRobot, SerialRobot
from .upload import require_running


@dataclass(frozen=True)
class RobotRun:
    """The report of a run on a robot."""

    loop: LoopReport  # its lateness and missed deadlines are the board's, or the guard's
    hz: float  # 0 for a simulated robot in lockstep
    age_us: Latency  # from sample to actuation, on the board's clock
    damaged_frames: int  # with no board, the turns in which a reading was missing
    stale_frames: int
    on_board: bool = False  # the board ran the policy, so all the times are its own


@dataclass(frozen=True)
class DryRun:
    """The report of a dry run."""

    loop: LoopReport
    out_of_range: dict[str, int]  # for each channel that left the training range, on how many ticks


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


def _require_can_steer(link: Link, policy: Policy, expected: Interface, limit: float) -> None:
    expected.with_set_points(()).require_match(link.interface, f"The board on {link.port}")
    require_running(link, policy, "put it there with hdedge upload")
    if limit_to_apply(limit, stored_limit(policy)) < 1:
        raise InputError(
            f"The board on {link.port} runs the policy itself, so the host cannot limit its motors. Cap them in "
            "robot_drive and pass --limit 1, or flash the policy_on_host firmware."
        )


def drive(
    robot: SerialRobot,
    player: LoopPolicy,
    interface: Interface,
    steering: Steering,
    *,
    arm: bool | Callable[[SerialRobot], bool],
    hz: float | None,
    steps: int | None,
    log: StrPath | None,
) -> RobotRun:
    """Runs an open robot, and closes it. `interface` is the robot's as the player sees it."""
    opened = robot.port_robot
    # The robot owns the clock, except for a simulation in lockstep, which the host may pace.
    host_hz = 0.0 if opened.is_live else hz or 0.0

    def consent() -> bool:
        if not (arm(robot) if callable(arm) else arm):
            raise InputError("The robot was not armed. Answer yes, or pass --arm; --dry-run leaves the motors off.")
        return True

    runner = EpisodeRunner(steered(robot.guarded, interface, steering), consent=consent)
    runner.require_consent()  # a refusal leaves no log behind
    with ExitStack() as stack:
        writer = None if log is None else stack.enter_context(LogWriter(log, interface))
        stack.callback(robot.close)  # before the log is closed, which may wait for the disk
        report = ControlLoop(player, runner, hz=host_hz, log=writer).run(steps)
    return RobotRun(
        loop=report,
        hz=opened.interface.hz if opened.is_live else host_hz,
        age_us=opened.ages.summary(),
        damaged_frames=opened.damaged,
        stale_frames=opened.stale,
    )


def run_on_robot(
    policy: Policy | StrPath,
    port: str,
    *,
    arm: bool | Callable[[SerialRobot], bool],
    hz: float | None = None,
    steps: int | None = None,
    limit: float = UNSTATED_LIMIT,
    baud: int | None = None,
    force: bool = False,
    log: StrPath | None = None,
    set_points: SetPointSource | None = None,
    on_event: Callable[[str], None] = lambda text: None,
    robot: StrPath | None = None,
) -> RobotRun:
    """Drive the robot on `port` for `steps` ticks, or else until Ctrl-C. However it ends, the robot is disarmed.

    `arm` is your consent, or a function that asks for it once the robot is known to match. `force` accepts a policy
    that failed its gate, and a robot whose rate is `hz` where the policy's is another. With no `limit`, a policy
    that was adapted under one keeps it. `set_points` has fixed values by name, or is a function that gives the fresh
    ones in each tick. `robot` is a servo bus's robot.toml.

    A board that runs this policy itself is only steered. Its arm input arms it, so `arm` is not asked, and it goes on
    running afterwards. `on_event` is told its state, in words.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    expected = _expected_interface(policy, hz, force)
    steering = Steering(policy.interface, set_points)
    if log is not None:
        check_new_log(log)
    with ExitStack() as stack:
        may_be_paced = hz is not None and has_board(port)  # it may be a simulation in lockstep, at the policy's rate
        opened = stack.enter_context(
            closing(open_port(port, None if may_be_paced else expected, baud=baud, robot=robot))
        )
        if isinstance(opened, LinkRobot) and opened.link.greeting.runs_policy and policy.interface.set_points:
            link = opened.link
            _require_can_steer(link, policy, expected, limit)
            report = steer_board(link, steering, steps=steps, log=log, on_event=on_event)
            return RobotRun(
                loop=report,
                hz=expected.hz,
                age_us=report.latency_us,
                damaged_frames=link.damaged,
                stale_frames=link.stale,
                on_board=True,
            )
        driven = stack.enter_context(OpenedRobot(opened, limit_to_apply(limit, stored_limit(policy))))
        (expected if opened.is_live else policy.interface).with_set_points(()).require_match(
            opened.interface, opened.name
        )
        driven.guarded.declare(policy.interface)
        return drive(driven, FlatPolicy(policy), policy.interface, steering, arm=arm, hz=hz, steps=steps, log=log)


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
    set_points: SetPointSource | None = None,
    robot: StrPath | None = None,
) -> DryRun:
    """Compute actions from the robot's readings without arming it.

    `show` gets each tick, and which of its readings are outside the range that the policy was trained on.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    steering = Steering(policy.interface, set_points)
    with ExitStack() as stack:
        expected = _expected_interface(policy, hz, force)
        opened = stack.enter_context(closing(open_port(port, expected, baud=baud, robot=robot)))
        expected.with_set_points(()).require_match(opened.interface, opened.name)
        if isinstance(opened, LinkRobot) and opened.link.status.state == State.ARMED:
            raise InputError(f"The board on {port} is running its own policy. Turn its arm input off first.")
        writer = None if log is None else stack.enter_context(LogWriter(log, policy.interface))
        flat = FlatPolicy(policy)
        low, high = policy.model.ranges.T
        ticks_outside = np.zeros(len(low), np.int64)

        def on_tick(tick: Tick) -> None:
            outside = ~((low <= tick.observation) & (tick.observation <= high))
            outside[policy.interface.set_point_columns] = False  # they are no readings, and within their ranges
            ticks_outside[outside] += 1
            if show:
                action = policy.interface.build_action(tick.action)
                show(tick._replace(observation=flat.as_observation(tick.observation), action=action), outside)

        runner = EpisodeRunner(steered(DryRobot(opened), policy.interface, steering), consent=lambda: True)
        report = ControlLoop(flat, runner, log=writer, on_tick=on_tick).run(steps)
    counts = zip(policy.interface.observations, ticks_outside.tolist(), strict=True)
    return DryRun(report, {channel.name: count for channel, count in counts if count})

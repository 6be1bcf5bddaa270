"""`hdedge record`."""

import math
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...common.user_controller import PolicySource, loop_policy, policy_or_controller
from ...firmware_bridge.host.gate_check import check_gate
from ...firmware_bridge.host.serial_robot import SerialRobot
from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.limit import is_position_servo, stored_limit
from ...runtime.control.log import LogWriter, check_new_log
from ...runtime.control.loop import ControlLoop, Tick
from ...runtime.control.policies import LoopPolicy
from ...runtime.control.steering import Steering, steered
from ...runtime.control.task import RobotTask, TaskJudge
from ...runtime.errors import CheckError, InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.interface.trips import OutOfRange
from ...runtime.policy import Policy
from ..adaptation.connect import Consent, judged_interface
from ..adaptation.task_file import TaskFile
from ..controller_on_robot import controllers_interface, open_for_task, require_rate, task_file_named
from .moves import OpenLoopMoves
from .noise import NoisyPolicy

TORQUE_LIMIT = 0.1
SERVO_LIMIT = 0.3
NOISE = 0.1
MAX_SECONDS = 3600


@dataclass(frozen=True)
class RecordResult:
    """What a recording holds."""

    log: Path
    seconds: float  # of motion
    steps: int
    episodes: int
    limit: float
    missed: int
    interrupted: bool
    stopped: str | None  # why it is shorter than was asked for, unless it was interrupted
    still: list[str]  # the readings that never changed


class _Changes:
    """Notes which readings have moved."""

    def __init__(self, interface: Interface) -> None:
        self._names = [channel.name for channel in interface.sensors]
        self._first: np.ndarray | None = None
        self._has_moved = np.zeros(len(self._names), bool)

    def add(self, tick: Tick) -> None:
        sensed = tick.observation[: len(self._names)]
        if self._first is None:
            self._first = sensed.copy()
        self._has_moved |= sensed != self._first

    @property
    def still(self) -> list[str]:
        return [name for name, has_moved in zip(self._names, self._has_moved, strict=True) if not has_moved]


def _open_loop_limit(interface: Interface, task_file: TaskFile | None) -> float:
    """Refuses a robot that nothing would stop."""
    if discrete := [motor.name for motor in interface.actions if motor.discrete]:
        raise InputError(f"'{discrete[0]}' is a discrete action, which has no gentle sweep. Record with a POLICY.")
    pushing = [motor.name for motor in interface.actions if not is_position_servo(motor)]
    if pushing and not task_file:
        raise InputError(
            f"'{pushing[0]}' is no position servo, so a limit bounds its effort and not how far it goes. Name a task "
            "whose terminated(observation) says where to stop, with --env task.py. Or record with a POLICY."
        )
    if pushing and task_file and not task_file.has_end:
        warnings.warn(f"The task has no `terminated`, so nothing bounds how far '{pushing[0]}' goes.", stacklevel=1)
    return TORQUE_LIMIT if pushing else SERVO_LIMIT


def _task(task_file: TaskFile, opened: SerialRobot, judged_as: Interface) -> RobotTask:
    """Only its end and its reset: a recording earns no reward, and its episodes have no time limit."""
    whole = task_file.task_on(opened)
    task = RobotTask(terminated=whole.terminated, reset=whole.reset, batched=whole.batched)
    judge = TaskJudge(task, judged_as)
    rests = [each.rest for each in judged_as.set_points]

    def read() -> np.ndarray:
        return np.insert(opened.read(), judged_as.set_point_columns.start, rests)

    needed = task_file.truth_needed(judged_as.set_points, functions=("terminated",))
    if missing := ", ".join(repr(name) for name in needed if name not in judge.names):
        if not any(isinstance(trip, OutOfRange) for trip in judged_as.trips):
            raise judge.missing_channel_error(missing)
        warnings.warn(
            f"The task's end reads {missing}, which the robot does not measure, so only the policy's trips stop it.",
            stacklevel=1,
        )
        task = replace(task, terminated=None)
    else:
        judge.rehearse(read())

    has_begun = False

    def reset() -> None:
        nonlocal has_begun
        try:
            if whole.reset:
                whole.reset()
        except EOFError:
            if has_begun:
                raise CheckError("The task's reset asks a question, and there is no input to answer it.") from None
            warnings.warn("The task's reset got no answer, so the robot starts from where it is.", stacklevel=1)
        has_begun = True
        if task.terminated and judge.terminated(judge.first(read())):
            raise CheckError(
                "The robot is at its task's end condition. Put it back at its start, and record again. A function "
                "reset(robot) in the task file can wait for that, and let the recording go on."
            )

    return replace(task, reset=reset)


def record(
    port: str,
    out: StrPath,
    *,
    arm: Consent,
    policy: PolicySource | None = None,
    env: str | None = None,
    seconds: float = 60.0,
    limit: float | None = None,
    noise: float = NOISE,
    set_points: Mapping[str, float] | None = None,
    seed: int = 0,
    baud: int | None = None,
    robot: StrPath | None = None,
    hz: float | None = None,
    force: bool = False,
) -> RecordResult:
    """Move the robot on `port` for `seconds`, and log it to the new file `out`. However it ends, it is disarmed.

    The moves are sweeps and steps, or else those of `policy`, which may be your own controller, with `noise`. At the
    end condition of the task file `env` the motors stop, and go on once its `reset` has brought the robot back.
    A trip or Ctrl-C ends the recording early, and the log keeps every row. `robot` is a servo bus's robot.toml, and
    `hz` the rate of a robot with no board, where no policy or task gives one.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"A recording takes above 0 and up to {MAX_SECONDS:,} seconds, not {seconds:g}.")
    if not 0 <= noise <= 1:
        raise InputError(f"The noise is a share of half a motor's range, from 0 to 1, not {noise:g}.")
    check_new_log(out)
    driver = None if policy is None else policy_or_controller(policy)
    exported = driver if isinstance(driver, Policy) else None
    if exported:
        check_gate(exported, force)
    declared = exported.interface if exported else None
    task_file = task_file_named(env)
    rng = np.random.default_rng(seed)

    with ExitStack() as stack:
        if declared:
            opened = stack.enter_context(SerialRobot(port, declared, baud=baud, robot=robot))
        else:
            opened = stack.enter_context(open_for_task(port, task_file, baud=baud, robot=robot, hz=hz))
        require_rate(opened, hz)
        if not opened.interface.period_us:
            raise InputError(f"{opened.name} has no control period, so a log would have no time. Give it a `dt`.")
        interface = declared or controllers_interface(opened, task_file)
        if driver is None:
            usual_limit = _open_loop_limit(interface, task_file)
        else:
            usual_limit = (stored_limit(exported) if exported else None) or 1.0
        opened.guarded.set_limit(usual_limit if limit is None else limit)

        if driver is None:
            mover: LoopPolicy = OpenLoopMoves(opened.guarded, seconds, rng)
        else:
            mover = NoisyPolicy(loop_policy(driver, interface), interface, noise * opened.guarded.limit, rng)
        judged_as = declared or (judged_interface(interface, None, task_file) if task_file else interface)
        runner = EpisodeRunner(
            steered(opened.guarded, interface, Steering(interface, set_points)),
            _task(task_file, opened, judged_as) if task_file else None,
            consent=lambda: arm(opened) if callable(arm) else arm,
            judged_as=judged_as,
        )
        runner.require_consent()  # a refusal leaves no log behind
        writer = LogWriter(out, interface)
        stack.callback(_remove_if_never_armed, Path(out), runner)
        stack.enter_context(writer)
        stack.callback(opened.close)  # before the log is closed, which may wait for the disk
        changes = _Changes(interface)
        loop = ControlLoop(mover, runner, log=writer, on_tick=changes.add)
        interrupted = False
        stopped = None
        try:
            interrupted = loop.run(math.ceil(seconds * 1e6 / interface.period_us)).interrupted
        except CheckError as error:
            if not loop.steps:
                raise
            stopped = str(error)
        if not loop.steps:
            raise KeyboardInterrupt
    return RecordResult(
        log=Path(out),
        seconds=loop.steps * interface.period_us / 1e6,
        steps=loop.steps,
        episodes=runner.number + 1,
        limit=opened.guarded.limit,
        missed=loop.missed,
        interrupted=interrupted,
        stopped=stopped,
        still=changes.still,
    )


def _remove_if_never_armed(log: Path, runner: EpisodeRunner) -> None:
    """A header alone would only stand in the way of the next try."""
    if runner.number < 0:
        log.unlink(missing_ok=True)

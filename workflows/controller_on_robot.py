"""The user's own controller on a real robot. It has no interface, so it takes the robot's, with a task's set-points."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from ..common.user_controller import UserController
from ..firmware_bridge.host.ports import has_board
from ..firmware_bridge.host.run import RobotRun, drive
from ..firmware_bridge.host.serial_robot import SerialRobot
from ..runtime.control.episode import EpisodeRunner
from ..runtime.control.log import LogWriter, check_new_log
from ..runtime.control.loop import ControlLoop, LoopReport, Tick
from ..runtime.control.safety import DryRobot
from ..runtime.control.steering import Steering, steered
from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..runtime.interface.channels import Interface
from .adaptation.connect import Consent, task_reference
from .adaptation.task_file import TaskFile


def task_file_named(env: str | None) -> TaskFile | None:
    """For a job that earns no reward."""
    return None if env is None else TaskFile(task_reference(None, env), needs_reward=False)


def open_for_task(
    port: str, task_file: TaskFile | None, *, baud: int | None, robot: StrPath | None, hz: float | None
) -> SerialRobot:
    """With no policy to match. A robot with no board takes the task's channels and rate, where those are known."""
    if has_board(port):
        return SerialRobot(port, baud=baud, robot=robot)
    expected = task_file.interface() if task_file else None
    opened_hz = hz or (task_file.hz() if task_file else None)
    return SerialRobot(port, expected, baud=baud, robot=robot, hz=opened_hz)


def require_rate(opened: SerialRobot, hz: float | None) -> None:
    if hz and round(1e6 / hz) != opened.interface.period_us:
        raise InputError(f"{opened.name} runs at {opened.interface.hz:g} Hz, and not at {hz:g}. Leave out --hz.")


def controllers_interface(opened: SerialRobot, task_file: TaskFile | None) -> Interface:
    return opened.interface.with_set_points(task_file.set_points() if task_file else ())


def run_controller(
    controller: Callable[..., Any],
    port: str,
    *,
    arm: Consent,
    env: str | None = None,
    hz: float | None = None,
    steps: int | None = None,
    limit: float = 1.0,
    baud: int | None = None,
    log: StrPath | None = None,
    set_points: Mapping[str, float] | None = None,
    robot: StrPath | None = None,
) -> RobotRun:
    """As `run_on_robot`. `env` names a task file, for its set-points."""
    if log is not None:
        check_new_log(log)
    task_file = task_file_named(env)
    with open_for_task(port, task_file, baud=baud, robot=robot, hz=hz) as opened:
        require_rate(opened, hz if opened.guarded.is_live else None)
        opened.guarded.set_limit(limit)
        interface = controllers_interface(opened, task_file)
        player = UserController(controller, interface)
        steering = Steering(interface, set_points)
        return drive(opened, player, interface, steering, arm=arm, hz=hz, steps=steps, log=log)


def dry_run_controller(
    controller: Callable[..., Any],
    port: str,
    *,
    show: Callable[[Interface, Tick], None],
    env: str | None = None,
    hz: float | None = None,
    steps: int | None = None,
    baud: int | None = None,
    log: StrPath | None = None,
    set_points: Mapping[str, float] | None = None,
    robot: StrPath | None = None,
) -> LoopReport:
    """As `dry_run`: the robot is never armed."""
    task_file = task_file_named(env)
    with ExitStack() as stack:
        opened = stack.enter_context(open_for_task(port, task_file, baud=baud, robot=robot, hz=hz))
        require_rate(opened, hz)
        interface = controllers_interface(opened, task_file)
        player = UserController(controller, interface)
        watched = steered(DryRobot(opened.port_robot), interface, Steering(interface, set_points))
        writer = None if log is None else stack.enter_context(LogWriter(log, interface))
        runner = EpisodeRunner(watched, consent=lambda: True)
        return ControlLoop(player, runner, log=writer, on_tick=lambda tick: show(interface, tick)).run(steps)

"""Opens the simulation or the robot that a command names."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...common.trust import named_by_user, require_trust
from ...firmware_bridge.guard.opening import robot_file_for
from ...firmware_bridge.host.ports import has_board
from ...firmware_bridge.host.serial_robot import SerialRobot
from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.steering import (
    DrawnSetPoints,
    SteeredRobot,
    check_fixed_set_points,
    describe_set_points,
    with_set_points_of,
)
from ...runtime.control.task import RobotTask
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.interface.set_points import SetPoint
from .source_text import code_digest
from .task_file import TaskFile

Consent = bool | Callable[[SerialRobot], bool]
_SET_POINTS = "set_points"  # among a stored task's arguments
# Of the set-points on a robot. `eval` counts from 0, so it does not play those that chose a residual.
_SELECTION_SEEDS_FROM = 2**32
_TRAINING_SEEDS_FROM = 2**33


@dataclass(frozen=True, kw_only=True)
class Connection:
    """An open robot with its task. The runner keeps each episode's steps."""

    runner: EpisodeRunner
    name: str  # for messages
    require_fit: Callable[[Interface], object]  # refuses the interface of weights that were made for something else
    env: dict[str, Any]  # the simulation, or the robot's task file
    reward_digest: str
    episode_limit: int  # steps
    on_robot: bool
    is_live: bool  # its time passes whether or not it is answered
    hz: float = 0.0  # for the host to keep; 0 if the robot keeps the time, or nothing does
    limit: float | None = None
    robot_file: str | None = None  # its full path
    declare: Callable[[Interface], None] = lambda interface: None  # gives a real robot a policy's rests and trips
    choose_start: Callable[[bool, int], None] = lambda to_evaluate, number: None  # the next episode's seed

    @property
    def interface(self) -> Interface:
        return self.runner.robot.interface


@contextmanager
def simulation(
    stored: Any,
    env: str | None,
    env_args: Mapping[str, Any] | None,
    *,
    set_points: Mapping[str, float] | None,
    hz: float,
    is_new: bool,
) -> Iterator[Connection]:
    from ...sim.envs.check import check_task
    from ...sim.envs.fit import interface_for
    from ...sim.envs.spec import resolve_env, with_set_points
    from ...sim.envs.task import Task
    from ...sim.evaluation.robot import SimulatedRobot
    from ...sim.seeds import SELECTION, TRAINING

    spec = resolve_env(stored, env, with_set_points(env_args, set_points))
    with Task(spec) as task:
        check_task(task, is_new=is_new)
        check_fixed_set_points(set_points or {}, task.interface.set_points)
        simulated = SimulatedRobot(task)

        def choose_start(to_evaluate: bool, number: int) -> None:
            seeds = SELECTION if to_evaluate else TRAINING
            simulated.next_seed = seeds[number % len(seeds)]

        yield Connection(
            runner=EpisodeRunner(simulated, RobotTask(time_limit=task.time_limit), consent=lambda: True, keep=True),
            name=spec.name,
            require_fit=lambda stored: interface_for(stored, task.env, task.interface, spec.name),
            env=spec.to_json(),
            reward_digest=code_digest(spec.name),
            episode_limit=task.time_limit,
            on_robot=False,
            is_live=hz > 0,
            hz=hz,
            choose_start=choose_start,
        )


def task_reference(stored: Any, env: str | None) -> str:
    if env is not None:
        if not env.strip():
            raise InputError("The task file's name is empty. If it comes from a variable, check that this is set.")
        return named_by_user(f"{env}:make" if env.endswith(".py") else env)
    if not (isinstance(stored, dict) and isinstance(reference := stored.get("name"), str)):
        raise InputError("A robot needs a task file that gives the reward. Name one with --env task.py.")
    require_trust(reference, "--env ")
    return reference


def _stored_set_points(stored: Any) -> dict[str, Any] | None:
    arguments = stored.get("args") if isinstance(stored, dict) else None
    fixed = arguments.get(_SET_POINTS) if isinstance(arguments, dict) else None
    return fixed if isinstance(fixed, dict) else None


def _steered_interface(board: Interface, policy: Interface | None, task_file: TaskFile, name: str) -> Interface:
    """The board's, with the set-points that the host adds. Refuses a board that does not match the policy."""
    if policy is None:
        return board.with_set_points(task_file.set_points())
    lacks_base = policy.base_action_inputs and len(board.observations) == len(policy.sensors)
    policy.with_set_points(()).require_match(board.with_base_action_inputs() if lacks_base else board, name)
    return with_set_points_of(policy, board)


def judged_interface(interface: Interface, policy: Interface | None, task_file: TaskFile) -> Interface:
    """With the front end whose features the task's functions get: the policy's, or else the task file's."""
    if policy and policy.front_end:
        return replace(interface, actions=policy.actions, front_end=policy.front_end)
    try:
        return replace(interface, front_end=task_file.front_end())
    except InputError:  # it is for a simulation with other channels
        return interface


def _warn_of_set_points(drawn: Sequence[SetPoint], stored: Mapping[str, float] | None) -> None:
    """The user has named none, and the robot will not be at rest."""
    if stored:
        what = f"fixed at {describe_set_points(stored)}, as in the run"
    else:
        what = "drawn: " + ", ".join(f"{each.name} from {each.low:g} to {each.high:g}" for each in drawn)
    warnings.warn(f"The set-points will be {what}. Give the robot room, or name them with --set-point.", stacklevel=1)


def _rehearse(runner: EpisodeRunner, task_file: TaskFile, readings: np.ndarray) -> None:
    judge = runner.judge
    interface = runner.robot.interface
    if missing := [name for name in task_file.truth_needed(interface.set_points) if name not in judge.names]:
        raise judge.missing_channel_error(", ".join(map(repr, missing)))
    judge.rehearse(np.insert(readings, interface.set_point_columns.start, [each.rest for each in interface.set_points]))


@contextmanager
def robot(
    stored: Any,
    env: str | None,
    port: str,
    arm: Consent,
    *,
    policy: Interface | None,
    set_points: Mapping[str, float] | None,
    baud: int | None,
    limit: float,
    robot_file: StrPath | None = None,
    time_limit: int = 0,
    channels: Interface | None = None,
) -> Iterator[Connection]:
    """The task's functions have each been tried on a reading, and nothing is armed.

    `policy` is None for a base that is the user's own code. With no `set_points`, any that are stored stay fixed.
    `time_limit` is for a resume, and so are the `channels` that a robot with no board is to have.
    """
    reference = task_reference(stored, env)
    task_file = TaskFile(reference)
    used_file = robot_file_for(port, robot_file)
    expected = None if has_board(port) else policy or channels or task_file.interface()
    with SerialRobot(port, expected, baud=baud, limit=limit, robot=robot_file, hz=task_file.hz()) as opened:
        name = opened.name
        task = task_file.task_on(opened)
        task = replace(task, time_limit=time_limit or task.time_limit)
        assert task.time_limit
        interface = _steered_interface(opened.interface, policy, task_file, name)
        check_fixed_set_points(set_points or {}, interface.set_points)
        fixed = dict(set_points) if set_points else _stored_set_points(stored)
        feed = DrawnSetPoints(task_file.schedule(interface, fixed), task.time_limit) if interface.set_points else None

        def choose_start(to_evaluate: bool, number: int) -> None:
            if feed:
                feed.next_seed = number + (_SELECTION_SEEDS_FROM if to_evaluate else _TRAINING_SEEDS_FROM)

        runner = EpisodeRunner(
            SteeredRobot(opened.guarded, interface, feed) if feed else opened.guarded,
            task,
            consent=lambda: arm(opened) if callable(arm) else arm,
            keep=True,
            judged_as=judged_interface(interface, policy, task_file),
        )
        _rehearse(runner, task_file, opened.read())
        if feed and not set_points:
            _warn_of_set_points(task_file.narrowed(interface.set_points), fixed)
        yield Connection(
            runner=runner,
            name=name,
            require_fit=lambda stored: stored.require_match(interface, name),
            env={"name": reference} | ({"args": {_SET_POINTS: fixed}} if feed and fixed else {}),
            reward_digest=code_digest(reference),
            episode_limit=task.time_limit,
            on_robot=True,
            is_live=opened.guarded.is_live,
            limit=limit,
            robot_file=os.path.realpath(used_file) if used_file else None,
            declare=opened.guarded.declare,
            choose_start=choose_start,
        )

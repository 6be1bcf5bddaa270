"""Opens the simulation or the robot that a command names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ...common.trust import named_by_user, require_trust
from ...firmware_bridge.host.serial_robot import SerialRobot
from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.task import RobotTask
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from .task_file import TaskFile, code_digest

Consent = bool | Callable[[SerialRobot], bool]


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
    declare: Callable[[Interface], None] = lambda interface: None  # gives a real robot a policy's rests and trips
    choose_start: Callable[[bool, int], None] = lambda to_evaluate, number: None  # of a simulation's next episode

    @property
    def interface(self) -> Interface:
        return self.runner.robot.interface


@contextmanager
def simulation(
    stored: Any, env: str | None, env_args: Mapping[str, Any] | None, *, hz: float, is_new: bool
) -> Iterator[Connection]:
    from ...sim.envs.check import check_task
    from ...sim.envs.fit import interface_for
    from ...sim.envs.spec import resolve_env
    from ...sim.envs.task import Task
    from ...sim.evaluation.robot import SimulatedRobot
    from ...sim.seeds import SELECTION, TRAINING

    spec = resolve_env(stored, env, env_args)
    with Task(spec) as task:
        check_task(task, is_new=is_new)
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


def _task_reference(stored: Any, env: str | None) -> str:
    if env is not None:
        if not env.strip():
            raise InputError("The task file's name is empty. If it comes from a variable, check that this is set.")
        return named_by_user(f"{env}:make" if env.endswith(".py") else env)
    if not (isinstance(stored, dict) and isinstance(reference := stored.get("name"), str)):
        raise InputError("A robot needs a task file that gives the reward. Name one with --env task.py.")
    require_trust(reference, "--env ")
    return reference


@contextmanager
def robot(
    stored: Any, env: str | None, port: str, arm: Consent, *, baud: int | None, limit: float, time_limit: int = 0
) -> Iterator[Connection]:
    """The task's functions have each been tried on a reading, and nothing is armed. `time_limit` is for a resume."""
    reference = _task_reference(stored, env)
    task_file = TaskFile(reference)
    name = f"The board on {port}"
    with SerialRobot(port, baud=baud, limit=limit) as opened:
        task = task_file.task_on(opened)
        task = replace(task, time_limit=time_limit or task.time_limit)
        runner = EpisodeRunner(opened.guarded, task, consent=lambda: arm(opened) if callable(arm) else arm, keep=True)
        runner.judge.rehearse(opened.read())
        assert task.time_limit
        yield Connection(
            runner=runner,
            name=name,
            require_fit=lambda stored: stored.require_match(opened.interface, name),
            env={"name": reference},
            reward_digest=code_digest(reference),
            episode_limit=task.time_limit,
            on_robot=True,
            is_live=opened.guarded.is_live,
            limit=limit,
            declare=opened.guarded.declare,
        )

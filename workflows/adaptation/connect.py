"""Opens the plant that a command names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...common.trust import named_by_user, require_trust
from ...firmware_bridge.host.robot import SerialRobot
from ...runtime.errors import InputError
from .plants import Plant, RobotPlant, SimulatedPlant
from .task_file import TaskFile, code_digest

Consent = bool | Callable[[SerialRobot], bool]


@dataclass(frozen=True)
class Connection:
    plant: Plant
    name: str
    env: dict[str, Any]  # as a file stores it
    reward_digest: str
    make_safe: Callable[[], None]


@contextmanager
def simulation(stored: Any, env: str | None, env_args: Mapping[str, Any] | None, hz: float) -> Iterator[Connection]:
    from ...sim.envs.spec import resolve_env
    from ...sim.envs.task import Task

    with Task(spec := resolve_env(stored, env, env_args)) as task:
        yield Connection(SimulatedPlant(task, hz), spec.name, spec.to_json(), code_digest(spec.name), lambda: None)


def _task_reference(stored: Any, env: str | None) -> str:
    if env:
        return named_by_user(f"{env}:make" if env.endswith(".py") else env)
    if not (isinstance(stored, dict) and isinstance(reference := stored.get("name"), str)):
        raise InputError("A robot needs a task file that gives the reward. Name one with --env task.py.")
    require_trust(reference, "--env ")
    return reference


@contextmanager
def robot(stored: Any, env: str | None, port: str, arm: Consent, **options: Any) -> Iterator[Connection]:
    """`options` are SerialRobot's."""
    task = TaskFile(reference := _task_reference(stored, env))
    with SerialRobot(port, **options) as opened:
        plant = RobotPlant(opened, task, arm if callable(arm) else lambda _: arm)
        yield Connection(plant, f"The board on {port}", {"name": reference}, code_digest(reference), opened.disarm)

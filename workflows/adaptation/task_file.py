"""The user's task file, as a robot needs it: its functions, its time limit and its set-points."""

import ast
import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import Any

from ...common.user_code import absolute_reference, import_source, split_reference
from ...runtime.control.task import RobotTask
from ...runtime.errors import InputError, require_extra
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import FrontEnd
from ...runtime.interface.set_points import SetPoint
from ...runtime.set_point_schedule import HOLD_SECONDS, SetPointSchedule
from .source_text import UNKNOWN, channels_read_by, passed_as, simulations_arguments, syntax_of

DEFAULT_EPISODE_STEPS = 1000
MAX_EPISODE_STEPS = 10**6
# MujocoTask's arguments that a robot needs too, each with the name that it has at the top of a task file.
_TOP_NAMES = {
    "reward": "reward",
    "terminated": "terminated",
    "succeeded": "succeeded",
    "max_episode_steps": "MAX_EPISODE_STEPS",
}


def _with_simulations_definition(module: ModuleType) -> dict[str, Any]:
    """The file's names, and under its usual name whatever else it gives MujocoTask, so that both judge alike."""
    names = dict(vars(module))
    arguments = simulations_arguments(syntax_of(module))
    for argument, top_name in _TOP_NAMES.items():
        given = arguments.get(argument)
        if given is None or top_name in names:
            continue
        if isinstance(given, ast.Constant):
            names[top_name] = given.value
        elif isinstance(given, ast.Name) and given.id in names:
            names[top_name] = names[given.id]
        elif argument != "reward":  # the lack of that is an error
            warnings.warn(
                f"The simulation's `{argument}` is made inside a function of {module.__file__}, so a robot's episodes "
                f"go without it, and are judged otherwise. Define it at the top of the file, as {top_name}.",
                stacklevel=1,
            )
    return names


def _defining_module(source: str) -> ModuleType | None:
    """A task that `identify` wrote leaves its functions in the one that it was fitted from."""
    module = import_source(source) if source else None
    original = getattr(module, "FITTED_FROM", None)
    return _defining_module(split_reference(absolute_reference(original))[0]) if original else module


def _takes_one_argument(function: Any) -> bool:
    return callable(function) and len(inspect.signature(function).parameters) == 1


def _set_points_in(stated: Any) -> Sequence[SetPoint]:
    """A file may use the name for something of its own."""
    return stated if isinstance(stated, list | tuple) and all(isinstance(each, SetPoint) for each in stated) else ()


class TaskFile:
    """The functions of the script or module that `reference` names."""

    def __init__(self, reference: str, needs_reward: bool = True) -> None:
        source = split_reference(reference)[0]
        module = _defining_module(source)
        self._names = _with_simulations_definition(module) if module else {}
        if not (callable(self._names.get("reward")) if needs_reward else module):
            function = "reward(observation, action)" if needs_reward else "terminated(observation)"
            raise InputError(
                f"A robot needs a task file with a function {function}, and {source or reference} "
                "is none. Name one with --env task.py; docs/adapt.md has an example."
            )
        self.reward = self._names.get("reward")
        self.has_end = callable(self._names.get("terminated"))
        self._time_limit = self._names.get("MAX_EPISODE_STEPS", DEFAULT_EPISODE_STEPS)
        if type(self._time_limit) is not int or not 1 <= self._time_limit <= MAX_EPISODE_STEPS:
            raise InputError(f"MAX_EPISODE_STEPS in {source} must be a whole number from 1 to {MAX_EPISODE_STEPS:,}.")
        self._reference = reference
        self._syntax = syntax_of(module)
        sources = (self._syntax, syntax_of(self.reward or self._names.get("terminated")))
        self._batched = any(value is True for each in sources for value in passed_as("batched", each, self._names))

    def _setting(self, keyword: str) -> Any:
        """The file's name for it in capitals, or else what it passes under the keyword. None if there is neither."""
        passed = passed_as(keyword, self._syntax, self._names)
        return self._names.get(keyword.upper(), passed[0] if passed else None)

    @cached_property
    def _simulated_task(self) -> Any:
        """Made only for what the file's text does not tell."""
        require_extra(
            "sim", "This task's way to choose set-points (--set-point fixes them, and SET_POINTS declares them)"
        )
        from ...sim.envs.spec import EnvSpec
        from ...sim.envs.task import Task

        return Task(EnvSpec(self._reference))

    def interface(self) -> Interface | None:
        """Its simulation's, if the file makes one and this install can run it."""
        if not callable(self._names.get(split_reference(self._reference)[1])):
            return None
        try:
            require_extra("sim", "A task's own channels")
        except InputError:
            return None
        return self._simulated_task.interface

    def hz(self) -> float | None:
        stated = self._setting("hz")
        return stated if isinstance(stated, int | float) else None

    def _simulations_own(self, name: str) -> Any:
        simulation = self._simulated_task.env
        from ...sim.envs.layers import declared

        return declared(simulation, name)

    def set_points(self) -> Sequence[SetPoint]:
        """For a base that declares none, since it is no policy."""
        stated = self._setting("set_points")
        if stated is UNKNOWN and "SetPoint(" in ast.unparse(self._syntax):
            stated = self._simulations_own("set_points")
        return _set_points_in(stated)

    def narrowed(self, set_points: Sequence[SetPoint]) -> list[SetPoint]:
        """A policy's set-points, within any ranges that the file gives for their names. Rest stays in range."""
        stated = {each.name: each for each in _set_points_in(self._setting("set_points"))}
        narrowed = []
        for each in set_points:
            wanted = stated.get(each.name, each)
            low = min(max(wanted.low, each.low), each.rest)
            high = max(min(wanted.high, each.high), each.rest)
            narrowed.append(replace(each, low=low, high=high))
        return narrowed

    def front_end(self) -> FrontEnd | None:
        stated = self._setting("front_end")
        return stated if isinstance(stated, FrontEnd) else None

    def schedule(self, interface: Interface, fixed: Mapping[str, float] | None) -> SetPointSchedule:
        """It draws the set-points of `interface` as the file's simulation does, unless they are `fixed`."""
        period_s = interface.period_us / 1e6
        if fixed:
            schedule = SetPointSchedule(interface.set_points, 1, period_s=period_s)
            schedule.fix(fixed)
            return schedule
        seconds = self._setting("set_point_seconds")
        if seconds is UNKNOWN:
            seconds = self._simulations_own("set_point_seconds")
        draw = self._names.get("draw_set_points")
        if not _takes_one_argument(draw):
            has_own_draw = "draw_set_points" in ast.unparse(self._syntax)
            draw = self._simulations_own("draw_set_points") if has_own_draw else None
        set_points = self.narrowed(interface.set_points)
        return SetPointSchedule(set_points, 1, period_s=period_s, hold_seconds=seconds or HOLD_SECONDS, draw=draw)

    def truth_needed(
        self, set_points: Sequence[SetPoint], functions: Sequence[str] = ("reward", "terminated", "succeeded")
    ) -> list[str]:
        """What its functions read of its truth or of the tracked channels, also on a path that a trial would miss."""
        stated = self._setting("truth")
        truth = [*(stated if isinstance(stated, list | tuple) else ()), *(each.tracks for each in set_points)]
        read = set()
        for function in functions:
            read |= channels_read_by(self._names.get(function))
        return sorted(name for name in read if name in truth or name.rpartition(".")[0] in truth)

    def task_on(self, robot: object) -> RobotTask:
        """`robot` is what the file's `reset` is given."""
        reset = self._names.get("reset")
        return RobotTask(
            reward=self.reward,
            terminated=self._names.get("terminated"),
            succeeded=self._names.get("succeeded"),
            time_limit=self._time_limit,
            reset=(lambda: reset(robot)) if reset else None,
            batched=self._batched,
        )

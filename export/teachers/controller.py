"""The user's own controller as a teacher. It may have a memory, so it sees each episode whole and in order."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...common.user_controller import UserController
from ...runtime.interface.front_end import FrontEnd, Reading, Velocity
from ...runtime.interface.heads import Heads
from ...sim.envs.spec import EnvSpec
from ...sim.envs.task import Task
from ...sim.seeds import DISTILLATION
from .players import ActorOfActions
from .teacher import Teacher

_PROBE_STEPS = 400
_PROBE_EPISODE_STEPS = 100
_RECENT_STEPS = 10
_NOTICEABLE = 0.002  # of half a motor's range
_SMOOTHINGS = (0.0, 0.8)  # between them, they can stand for a derivative with most filters


def _actions_along(controller: UserController, observations: np.ndarray) -> np.ndarray:
    controller.reset()
    return controller.act_batch(observations)


def _probe_episodes(controller: UserController, task: Task) -> list[np.ndarray]:
    episodes: list[np.ndarray] = []
    while sum(map(len, episodes)) < _PROBE_STEPS:
        controller.reset()
        rows = [task.reset(DISTILLATION[len(episodes)])]
        while len(rows) < _PROBE_EPISODE_STEPS and not (outcome := task.step(controller.act(rows[-1]))).ended:
            rows.append(outcome.observation)
        episodes.append(np.array(rows))
    return episodes


def _errors_of_forgetting(controller: UserController, task: Task) -> tuple[float, float]:
    """How far its action changes if it has seen only the present reading, and only the recent ones."""
    errors = []
    for episode in _probe_episodes(controller, task):
        for step, action in enumerate(_actions_along(controller, episode)):
            recent = episode[max(step - _RECENT_STEPS, 0) : step + 1]
            present = np.repeat(recent[-1:], len(recent), axis=0)
            errors.append([_actions_along(controller, seen)[-1] - action for seen in (present, recent)])
    shares = np.array(errors) / Heads(task.interface.actions).step
    of_present, of_recent = np.sqrt(np.square(shares).mean(axis=0)).max(axis=1).tolist()
    return of_present, of_recent


def controller_teacher(source: Callable[..., Any], spec: EnvSpec) -> Teacher:
    """If it works out speeds from its readings, and the task has no front end, the student gets one that does too."""
    with Task(spec) as task:
        interface = task.interface.with_action_steps({})
        controller = UserController(source, interface)
        of_present, of_recent = _errors_of_forgetting(controller, task)
    needs_speeds = of_present > max(_NOTICEABLE, 2 * of_recent)
    if needs_speeds and interface.period_us and interface.front_end is None:
        names = [channel.name for channel in interface.sensors]
        speeds = [Velocity(name, smoothing=smoothing) for smoothing in _SMOOTHINGS for name in names]
        front_end = FrontEnd([*map(Reading, names), *speeds])
        spec = replace(spec, front_end=front_end)
        interface = replace(interface, front_end=front_end)
    if of_recent > _NOTICEABLE:
        warnings.warn(
            f"{controller.name} has a long memory, such as an integral, which a policy lacks. The gate shows what "
            "that costs in this task, so give the task any steady loads that the robot will meet.",
            stacklevel=1,
        )
    actor = ActorOfActions(lambda episode: _actions_along(controller, episode), Heads(interface.actions))
    return Teacher(
        spec=spec,
        interface=interface,
        controller=controller,
        outputs=actor.outputs,
        squash=actor.squash,
        reads_observations=True,
        reads_episodes=True,
        runs_in_workers=False,
        hint="check its gains, and that it expects the task's channels in their order.",
    )

"""The check of a user's environment before any training: it says what is wrong, with the remedy, or else nothing.

Its API is checked wherever it is made and first stepped: see api.py.
"""

import os
import statistics
import warnings

import gymnasium as gym

from ...runtime.errors import InputError, NotFiniteError
from ..mjcf.batch import steps_on_batch
from ..mjcf.names import mujoco_parts
from .independence import copies_are_independent
from .layers import is_from_gymnasium, is_real_robot, layers_of
from .period import period_of
from .task import Task
from .trial import TrialResult, try_task
from .wrappers import wrapper_findings

_STEPS = 100
_SECONDS = 0.3
_REPEATED_STEPS = 20
_REPEATED_SECONDS = 0.1
_MANY_SUBSTEPS = 200
_USUAL_TIME_STEP = 0.002
_SLOW_STEP_SECONDS = 0.02


def _period_findings(task: Task, is_new: bool) -> list[str]:
    period = period_of(task.env)
    if is_new and task.interface.period_us and not period.microseconds:
        raise InputError(f"The front end of {task.spec.name} needs the control period. {period.remark}")
    return [period.remark] if period.remark else []


def _seed_findings(task: Task, trial: TrialResult) -> list[str]:
    if trial.agrees_with(try_task(task, steps=_REPEATED_STEPS, seconds=_REPEATED_SECONDS)):
        return []
    return [
        "The same seed and actions gave another episode, so training will not repeat, and a policy cannot be compared "
        "fairly with its teacher. Call super().reset(seed=seed) in reset(), draw from self.np_random, and keep "
        "nothing from one episode to the next, such as a normaliser's statistics."
    ]


def _stability_findings(task: Task, trial: TrialResult) -> list[str]:
    if not trial.unstable_steps:
        return []
    model, _ = mujoco_parts(task.env)
    return [
        f"The simulation became unstable in {trial.unstable_steps} of {trial.steps} steps with random actions. "
        f'Shorten its time step of {model.opt.timestep:g} s, use integrator="implicitfast", lower the gains and gears '
        "of its actuators, or give light joints some armature."
    ]


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def _cost_findings(task: Task, trial: TrialResult) -> list[str]:
    seconds = statistics.median(trial.step_seconds)
    cost = f"A step takes {seconds * 1000:.1f} ms, so a million take {_duration(seconds * 1e6)} on one core."
    model, _ = mujoco_parts(task.env)
    if model is not None and model.opt.timestep > 0:
        substeps = round(task.interface.period_us / 1e6 / model.opt.timestep)
        if substeps >= _MANY_SUBSTEPS and model.opt.timestep < _USUAL_TIME_STEP:
            return [
                f"Its time step of {model.opt.timestep:g} s makes {substeps} substeps in each control period. {cost} "
                f'Most robots are stable with <option timestep="{_USUAL_TIME_STEP}" integrator="implicitfast"/>.'
            ]
    if min(trial.step_seconds) >= _SLOW_STEP_SECONDS:  # the least, since a busy machine slows some
        return [f"{cost} Look in step() for drawing, sleeping or printing, and in a model for meshes that collide."]
    return []


def _findings(task: Task, *, is_new: bool) -> list[str]:
    """Sentences, each with its remedy. A sound task has none."""
    if is_new:
        task.interface.require_distinct_names()
    if is_real_robot(task.env):  # random actions are not for a check to send
        return []
    findings = _period_findings(task, is_new)
    wrappers = wrapper_findings(task)
    findings += [finding.text for finding in wrappers]
    trial = try_task(task, steps=_STEPS, seconds=_SECONDS)
    if not any(finding.outlives_episodes for finding in wrappers):
        findings += _seed_findings(task, trial)
    return findings + _stability_findings(task, trial) + _cost_findings(task, trial)


def _short_name(task: Task) -> str:
    return os.path.basename(task.spec.name)


def check_task(task: Task, *, is_new: bool) -> list[str]:
    """Warns of each finding, and returns the warnings. The task is played briefly, so reset it afterwards.

    With `is_new`, a task that no policy should be made for is refused. Without, there are weights for it already.
    """
    try:
        findings = _findings(task, is_new=is_new)
    except NotFiniteError as error:
        if is_new:
            raise
        findings = [f"With random actions: {error}"]
    messages = [f"{_short_name(task)}: {finding}" for finding in findings]
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return messages


def check_copies(task: Task) -> bool:
    """Whether one process can hold many copies of the task. Warns if not.

    Close the task first, since a simulator that copies share may take only one client.
    """
    if is_real_robot(task.env):
        return False
    is_gymnasiums_own = task.spec.name in gym.registry and all(map(is_from_gymnasium, layers_of(task.env)))
    if is_gymnasiums_own or steps_on_batch(task.env) or copies_are_independent(task.spec):
        return True
    warnings.warn(
        f"{_short_name(task)}: Two copies of it in one process disturb each other, so each process will hold only "
        "one, and training may be slower. Give each copy its own simulator (in PyBullet, a BulletClient), and keep "
        "its state on self, not in a global or on the class.",
        stacklevel=2,
    )
    return False

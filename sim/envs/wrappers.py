"""Wrappers that stand between a policy and its environment. None is in an exported policy, or on a robot."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from .actions import changes_actions
from .layers import is_from_hdedge, is_real_robot, own_wrappers
from .task import Task
from .trial import try_task
from .watch import watched

_STEPS = 16
_SECONDS = 0.15
_NORMALISER_NAME = re.compile("normali[sz]|standardi[sz]|whiten", re.IGNORECASE)
_NOT_EXPORTED = "That is not exported with the policy"


class Passage(NamedTuple):
    """One observation on its way out through a wrapper, as flat numbers."""

    inner: np.ndarray
    outer: np.ndarray


class WrapperFinding(NamedTuple):
    """What a wrapper does that a robot will not, with the remedy."""

    text: str
    outlives_episodes: bool = False  # so the task cannot repeat from its seed


def _numbers(observation: Any) -> np.ndarray:
    """A copy, since a wrapper may change an array in place. What is not a number is left out."""
    if isinstance(observation, Mapping):
        observation = list(observation.values())
    if isinstance(observation, tuple | list):
        return np.concatenate([np.zeros(0), *map(_numbers, observation)])
    array = np.asarray(observation)
    return array.astype(float).ravel() if array.dtype.kind in "biuf" else np.zeros(0)


class _Recorder:
    """Pairs each observation of a wrapper with the last one that it got from inside."""

    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self._inner: np.ndarray | None = None

    def see_inner(self, result: Any) -> None:
        self._inner = _numbers(result[0])

    def see_outer(self, result: Any) -> None:
        if self._inner is not None:
            self.passages.append(Passage(inner=self._inner, outer=_numbers(result[0])))
        self._inner = None


def _passages(task: Task, wrappers: list[gym.Wrapper]) -> list[list[Passage]]:
    """Those of each wrapper, in one trial."""
    recorders = [_Recorder() for _ in wrappers]
    with ExitStack() as stack:
        for wrapper, recorder in zip(wrappers, recorders, strict=True):
            for method in ("reset", "step"):
                stack.enter_context(watched(wrapper.env, method, recorder.see_inner))
                stack.enter_context(watched(wrapper, method, recorder.see_outer))
        try_task(task, steps=_STEPS, seconds=_SECONDS)
    return [recorder.passages for recorder in recorders]


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def _is_among(numbers: np.ndarray, others: np.ndarray) -> bool:
    """In float32, to which any policy rounds its readings."""
    with np.errstate(over="ignore"):
        return bool(np.isin(numbers.astype(np.float32), others.astype(np.float32)).all())


def _remembers_episodes(first: list[Passage], second: list[Passage]) -> bool:
    """Whether the same readings, from the start of an episode on, came out differently the second time."""
    for earlier, later in zip(first, second, strict=False):
        if not _same(earlier.inner, later.inner):
            return False
        if not _same(earlier.outer, later.outer):
            return True
    return False


def _has_running_statistics(wrapper: gym.Wrapper, first: list[Passage], second: list[Passage]) -> bool:
    if isinstance(wrapper, gym.wrappers.NormalizeObservation):
        return wrapper.update_running_mean
    return _remembers_episodes(first, second)


def _hands_on_readings(passages: list[Passage]) -> bool:
    """Whether it gives only readings as they were, of this step or earlier ones, and zeros before there are any.

    It may drop, reorder or reshape them: a robot then reports those that are left.
    """
    seen = np.zeros(1)
    for passage in passages:
        seen = np.concatenate([seen, passage.inner])
        if not _is_among(passage.outer, seen):
            return False
    return True


def _stacks_readings(wrapper: gym.Wrapper, passages: list[Passage]) -> bool:
    if isinstance(wrapper, gym.wrappers.FrameStackObservation):
        return True
    return _hands_on_readings(passages) and any(len(passage.outer) > len(passage.inner) for passage in passages)


def _observation_finding(wrapper: gym.Wrapper, first: list[Passage], second: list[Passage]) -> WrapperFinding | None:
    name = type(wrapper).__name__
    if _has_running_statistics(wrapper, first, second):
        return WrapperFinding(
            f"The wrapper {name} turns the same readings into other observations as episodes go by, as a normaliser "
            f"with running statistics does. {_NOT_EXPORTED}, which would be useless on a robot's raw readings. Remove "
            "it: hdedge normalises observations itself, and exports that. (If it adds noise, draw that from "
            "self.np_random.)",
            outlives_episodes=True,
        )
    if _stacks_readings(wrapper, first):
        return WrapperFinding(
            f"The wrapper {name} stacks earlier readings onto the observation. {_NOT_EXPORTED}, so a robot would have "
            "to keep that stack itself. Use a front_end with Velocity or LastAction instead, which is exported."
        )
    # A delay imitates what a robot does by itself. A normaliser may do nothing until it has warmed up.
    is_named_normaliser = isinstance(wrapper, gym.ObservationWrapper) and _NORMALISER_NAME.search(name)
    if _hands_on_readings(first) and not is_named_normaliser:
        return None
    return WrapperFinding(
        f"The wrapper {name} changes what the policy observes. {_NOT_EXPORTED}, so a robot must report those changed "
        "numbers, and not its raw readings. Remove it if it only scales them, since hdedge normalises observations "
        "itself, or use a front_end, which is exported."
    )


def _other_findings(wrapper: gym.Wrapper) -> list[WrapperFinding]:
    name = type(wrapper).__name__
    findings = []
    if isinstance(wrapper, gym.wrappers.NormalizeReward) and wrapper.update_running_mean:
        text = (
            f"The wrapper {name} scales rewards by running statistics, so the returns of two episodes, and the "
            "gate's verdict, are not in one unit. Remove it: hdedge scales rewards itself while it trains."
        )
        findings.append(WrapperFinding(text, outlives_episodes=True))
    if changes_actions(wrapper):
        text = (
            f"The wrapper {name} changes actions on their way in. {_NOT_EXPORTED}, so a robot must make the same "
            "change before it drives its motors. Remove it if it only scales them: hdedge takes any bounds."
        )
        findings.append(WrapperFinding(text))
    return findings


def wrapper_findings(task: Task) -> list[WrapperFinding]:
    """From the outermost wrapper inward. A task that has wrappers of its own is played for a few steps, twice."""
    wrappers = [wrapper for wrapper in own_wrappers(task.env) if not is_from_hdedge(wrapper)]
    if not wrappers or is_real_robot(task.env):
        return []
    firsts = _passages(task, wrappers)
    seconds = _passages(task, wrappers)
    findings = []
    for wrapper, first, second in zip(wrappers, firsts, seconds, strict=True):
        if finding := _observation_finding(wrapper, first, second):
            findings.append(finding)
        findings += _other_findings(wrapper)
    return findings

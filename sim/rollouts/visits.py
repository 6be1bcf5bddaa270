"""The states that a controller visits, on its usual path and just off it."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.interface.heads import ActionMap, Heads
from .. import seeds
from ..workbench import Workbench
from ..workers import Workers
from .controllers import Controller, SideBySide, is_stateless

_SHORT_EPISODE_STEPS = 150
# Episodes take turns at these: the action noise, and the steps after which to start afresh.
_VARIATIONS = ((0.1, None), (0.0, _SHORT_EPISODE_STEPS), (0.25, None), (0.1, _SHORT_EPISODE_STEPS), (0.0, None))


class VisitedStates(NamedTuple):
    observations: np.ndarray  # as the environment gives them. Each episode's rows are together, and in order
    features: np.ndarray  # what the front end makes of them, and what actors read
    is_first: np.ndarray  # of its episode


def _add_noise(unit: np.ndarray, heads: Heads, noises: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    unit[:, heads.continuous] += noises[:, None] * rng.standard_normal((len(unit), len(heads.continuous)))
    for channel, logits in heads.discrete:
        is_random = rng.random(len(unit)) < noises
        unit[is_random, channel] = rng.integers(logits.stop - logits.start, size=is_random.sum())
    return unit


def _visit_share(
    controller: Controller,
    count: int,
    noisy: bool,
    width: int,
    changes: Mapping[str, Any],
    rng: np.random.Generator,
    bench: Workbench,
) -> VisitedStates:
    at_once = 1 if bench.is_local and not is_stateless(controller) else -(-count // _SHORT_EPISODE_STEPS)
    env, available = bench.playing_copies(at_once, width, changes)
    assert available.start == 0  # no worker both trains and distils
    at_once = min(at_once, len(available))
    players = SideBySide(controller, env, available[:at_once])
    action_map = ActionMap(env.interface)
    variations, numbers = itertools.cycle(_VARIATIONS), itertools.count()
    steps_left = np.zeros(at_once, int)  # 0 for a copy that is free
    noises = np.zeros(at_once)
    episode_numbers = np.zeros(at_once, int)
    visited = []
    while count > 0 or steps_left.any():  # `count` is the states that no episode in progress is expected to bring
        for copy in np.flatnonzero(steps_left == 0).tolist() if count > 0 else ():
            noises[copy], length = next(variations)
            steps_left[copy] = min(length or count, count, env.time_limit) if noisy else env.time_limit
            episode_numbers[copy] = next(numbers)
            env.reset(copy, int(rng.integers(seeds.DISTILLATION.start, seeds.DISTILLATION.stop)))
            players.reset(copy)
            count -= int(steps_left[copy])
            if count <= 0:
                break
        copies = steps_left.nonzero()[0]
        visited.append((env.observations[copies], env.features[copies], episode_numbers[copies]))
        actions = players.act(copies)
        if noisy:
            features = env.features[copies]
            unit = _add_noise(action_map.to_unit(actions, features), action_map.heads, noises[copies], rng)
            actions = action_map.to_actions(unit, features)
            players.acted(copies, actions)
        steps_left[copies] -= 1
        for copy in env.step(copies, actions).episodes:
            count += int(steps_left[copy])
            steps_left[copy] = 0
    observations, features, owners = map(np.concatenate, zip(*visited, strict=True))
    order = np.argsort(owners, kind="stable")
    return VisitedStates(observations[order], features[order], np.diff(owners[order], prepend=-1) != 0)


def visit(
    workers: Workers,
    controller: Controller,
    count: int,
    rng: np.random.Generator,
    noisy: bool = True,
    width: int = 1,
    **changes: Any,
) -> VisitedStates:
    """At least `count` states. If not `noisy`, they are of whole episodes on the controller's own path.

    `width` and `changes` are as for `play`.
    """
    share = -(-count // workers.count)
    jobs = [partial(_visit_share, controller, share, noisy, width, changes, own) for own in rng.spawn(workers.count)]
    return VisitedStates(*map(np.concatenate, zip(*workers.run(jobs), strict=True)))

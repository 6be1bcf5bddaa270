"""The states that a controller visits, on its usual path and just off it."""

import itertools
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ...runtime.features import FeatureStream
from ...runtime.interface.heads import Heads
from .. import seeds
from ..workers import Workbench, Workers
from .episodes import Controller

# Episodes take turns at these: the action noise, and the steps after which to start afresh.
_VARIATIONS = ((0.1, None), (0.0, 150), (0.25, None), (0.1, 150), (0.0, None))


class Visits(NamedTuple):
    observations: np.ndarray  # as the environment gives them
    features: np.ndarray  # what the front end makes of them, and what actors read


def _disturb(actions: np.ndarray, heads: Heads, noise: float, rng: np.random.Generator) -> np.ndarray:
    unit = heads.to_unit(actions)
    unit[heads.continuous] += noise * rng.standard_normal(len(heads.continuous))
    for channel, logits in heads.discrete:
        if rng.random() < noise:
            unit[channel] = rng.integers(logits.stop - logits.start)
    return heads.to_actions(unit)


@dataclass
class _Walk:
    """An episode in progress."""

    observation: np.ndarray
    noise: float
    steps_left: int
    rows: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # observations and their features


def _visit_share(
    controller: Controller, count: int, noisy: bool, width: int, rng: np.random.Generator, bench: Workbench
) -> Visits:
    lockstep, variations = bench.lockstep(width), itertools.cycle(_VARIATIONS)
    interface, time_limit = lockstep.tasks[0].interface, lockstep.tasks[0].time_limit
    heads, stream = Heads(interface.actions), FeatureStream(interface)
    every_walk: list[_Walk] = []
    walks: dict[int, _Walk] = {}
    while count > 0 or walks:  # `count` is the states that no walk is expected to bring
        while count > 0 and len(walks) < width:
            at, (noise, length) = min(set(range(width)) - walks.keys()), next(variations)
            seed = int(rng.integers(seeds.DISTILLATION.start, seeds.DISTILLATION.stop))
            steps = min(length or count, count, time_limit) if noisy else time_limit
            walks[at], count = _Walk(lockstep.tasks[at].reset(seed), noise, steps), count - steps
            every_walk.append(walks[at])
            controller.reset()
            stream.reset()
        actions = np.array(controller.act_batch(np.array([walk.observation for walk in walks.values()])))
        for walk, action in zip(walks.values(), actions, strict=True):
            walk.rows.append((walk.observation, stream.step(walk.observation)))
            if noisy:
                action[:] = _disturb(action, heads, walk.noise, rng)
            stream.acted(action)
        for (at, walk), outcome in zip(list(walks.items()), lockstep.step(list(walks), actions), strict=True):
            walk.observation, walk.steps_left = outcome.observation, walk.steps_left - 1
            if outcome.ended or not walk.steps_left:
                count += walks.pop(at).steps_left
    return Visits(*map(np.array, zip(*(row for walk in every_walk for row in walk.rows), strict=True)))


def visit(
    workers: Workers, controller: Controller, count: int, rng: np.random.Generator, noisy: bool = True, width: int = 1
) -> Visits:
    """At least `count` states. If not `noisy`, they are of whole episodes on the controller's own path.

    `width` is as for `play`.
    """
    share = -(-count // workers.count)
    jobs = [partial(_visit_share, controller, share, noisy, width, own) for own in rng.spawn(workers.count)]
    return Visits(*map(np.concatenate, zip(*workers.run(jobs), strict=True)))

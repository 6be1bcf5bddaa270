"""The states that a controller visits, on its usual path and just off it."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from ..runtime.features import FeatureStream
from ..runtime.heads import Heads
from . import seeds
from .episodes import Controller
from .workers import Workbench, Workers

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


def _visit_share(controller: Controller, count: int, noisy: bool, rng: np.random.Generator, bench: Workbench) -> Visits:
    task, heads, states, features = bench.task, Heads(bench.task.interface.actions), [], []
    stream, variations = FeatureStream(task.interface), itertools.cycle(_VARIATIONS)
    while len(states) < count:
        noise, length = next(variations)
        observation = task.reset(int(rng.integers(seeds.DISTILLATION.start, seeds.DISTILLATION.stop)))
        controller.reset()
        stream.reset()
        for _ in range(min(length or count, count - len(states)) if noisy else task.time_limit):
            states.append(observation)
            features.append(stream.step(observation))
            action = controller.act_batch(observation[None])[0]
            action = _disturb(action, heads, noise, rng).astype(np.float32) if noisy else action
            stream.acted(action)
            outcome = task.step(action)
            observation = outcome.observation
            if outcome.ended:
                break
    return Visits(np.array(states), np.array(features))


def visit(workers: Workers, controller: Controller, count: int, rng: np.random.Generator, noisy: bool = True) -> Visits:
    """At least `count` states. If not `noisy`, they are of whole episodes on the controller's own path."""
    share = -(-count // workers.count)
    shares = workers.run([partial(_visit_share, controller, share, noisy, own) for own in rng.spawn(workers.count)])
    return Visits(*map(np.concatenate, zip(*shares, strict=True)))

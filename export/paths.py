"""The states on a controller's own path: whole episodes, with no noise on its actions."""

from functools import partial

import numpy as np

from ..runtime.features import FeatureStream
from ..runtime.interface import Interface
from ..sim import seeds
from ..sim.episodes import Controller, play_episode
from ..sim.visits import Visits
from ..sim.workers import Workbench, Workers


class _Recorder:
    def __init__(self, controller: Controller, interface: Interface) -> None:
        self._controller, self._stream = controller, FeatureStream(interface)
        self.observations, self.features = list[np.ndarray](), list[np.ndarray]()

    def reset(self) -> None:
        self._controller.reset()
        self._stream.reset()

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        self.observations.append(observations[0])
        self.features.append(self._stream.step(observations[0]))
        actions = self._controller.act_batch(observations)
        self._stream.acted(actions[0])
        return actions


def _follow_share(controller: Controller, count: int, rng: np.random.Generator, bench: Workbench) -> Visits:
    recorder = _Recorder(controller, bench.task.interface)
    while len(recorder.observations) < count:
        play_episode(bench.task, recorder, int(rng.integers(seeds.DISTILLATION.start, seeds.DISTILLATION.stop)))
    return Visits(np.array(recorder.observations), np.array(recorder.features))


def follow(workers: Workers, controller: Controller, count: int, rng: np.random.Generator) -> Visits:
    """At least `count` states."""
    share = -(-count // workers.count)
    shares = workers.run([partial(_follow_share, controller, share, own) for own in rng.spawn(workers.count)])
    return Visits(*map(np.concatenate, zip(*shares, strict=True)))

"""One episode in the control loop, with everything that the learner needs of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...common.outside_base import OutsideBase
from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.loop import run_loop
from .plants import Plant, Start

Step = Callable[[np.ndarray, Any], tuple[np.ndarray, ...]]  # as ResidualController.step


class Recording:
    """It stands as both policy and plant in `run_loop`. An episode's end shows only in the tick after its last action.

    `noise` has a row for each step that the episode may take.
    """

    def __init__(self, plant: Plant, step: Step, outside: OutsideBase | None, noise: np.ndarray, start: Start) -> None:
        self.observations: list[np.ndarray] = []
        self.decisions: list[tuple[np.ndarray, ...]] = []
        self.gaps: list[bool] = []
        self.terminated = self.is_whole = False
        self.missed = 0
        self._plant, self._step, self._outside, self._noise, self._start = plant, step, outside, noise, start

    def play(self, latency: LatencyHistogram) -> None:
        """However it ends, what was recorded stays. If it raises, the caller must make the plant safe."""
        report = run_loop(
            self, self, hz=self._plant.hz, on_tick=lambda tick: latency.add(tick.loop_ns), wait_for_plant=self._wait
        )
        self.missed += report.missed
        if report.interrupted:
            raise KeyboardInterrupt
        self._plant.rest()

    def restart(self) -> None:
        self._plant.begin(self._start)

    def reset(self) -> None:
        if self._outside:
            self._outside.reset()

    def _wait(self) -> tuple[int, int]:
        if self.decisions:
            missed = self._plant.receive()
            self.gaps.append(missed > 0)
            self.missed += missed
        return 0, 0

    def observe(self) -> np.ndarray:
        return self._outside.extend(self._plant.observation) if self._outside else self._plant.observation

    def act(self, observation: np.ndarray) -> np.ndarray:
        decision = self._step(observation, self._noise[len(self.gaps) % len(self._noise)])
        self.observations.append(observation)
        self.decisions.append(decision)
        return decision[0]

    def apply(self, action: np.ndarray) -> bool:
        if self.gaps:
            self.terminated, truncated = self._plant.ending()
            self.is_whole = self.terminated or truncated or len(self.gaps) == len(self._noise)
        if not self.is_whole:
            self._plant.send(action)
        return self.is_whole

    @property
    def steps(self) -> int:
        return max(min(len(self.observations), len(self.decisions)) - 1, 0)

"""The residual's controller in the control loop, with noise on it and a memory of what it decided."""

import numpy as np

from ...common.adaptation.controller import Decision, ResidualController
from ...common.user_controller import UserController


class ExploringPolicy:
    """A LoopPolicy. Before each episode, give `noise` a row for each step that it may take."""

    def __init__(self, controller: ResidualController, outside: UserController | None, remembers_actions: bool) -> None:
        self.controller = controller
        self.remembers_actions = remembers_actions
        self.noise = np.zeros((1, 0), np.float32)
        self.observations: list[np.ndarray] = []  # with the base's action, if the base is outside
        self.decisions: list[Decision] = []
        self._outside = outside

    def forget(self) -> None:
        self.observations = []
        self.decisions = []

    def reset(self) -> None:
        self.controller.reset()
        if self._outside:
            self._outside.reset()

    def act(self, readings: np.ndarray, elapsed: int = 1) -> np.ndarray:
        observation = self._outside.extend(readings) if self._outside else readings
        decision = self.controller.step(observation, self.noise[len(self.decisions) % len(self.noise)], elapsed)
        self.observations.append(observation)
        self.decisions.append(decision)
        return decision.action

    def acted(self, applied: np.ndarray) -> None:
        self.controller.acted(applied)

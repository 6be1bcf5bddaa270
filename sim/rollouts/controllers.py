"""What chooses actions in a simulation, and how one controller serves many copies."""

from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ...common.adaptation.controller import ResidualController
from ...runtime.interface.channels import Interface
from ...runtime.policy import Policy
from ..envs.batched import BatchedEnv


class EpisodeController(Protocol):
    """Plays one episode at a time, from flat observations to flat actions. A Policy is one.

    One that remembers nothing may say so with `is_stateless = True`. It then gets a row from each copy in one call.
    """

    def reset(self) -> None: ...

    def act_batch(self, observations: np.ndarray) -> np.ndarray: ...


@runtime_checkable
class FeatureController(Protocol):
    """Remembers nothing, and reads the features of the task's own front end."""

    def act_on_features(self, features: np.ndarray) -> np.ndarray: ...


Controller = EpisodeController | FeatureController


class IdleController:
    """Always the neutral action."""

    def __init__(self, interface: Interface) -> None:
        self._action = np.array([channel.neutral for channel in interface.actions], np.float32)

    def act_on_features(self, features: np.ndarray) -> np.ndarray:
        return np.tile(self._action, (len(features), 1))


def is_stateless(controller: Controller) -> bool:
    if isinstance(controller, Policy):
        return not (controller.interface.front_end and controller.interface.front_end.has_state)
    return isinstance(controller, FeatureController) or getattr(controller, "is_stateless", False)


class SideBySide:
    """A controller for these copies of `env`. One with a memory is copied for each."""

    def __init__(self, controller: Controller, env: BatchedEnv, copies: range) -> None:
        self._env = env
        self._shared: Any = controller
        self._reads_features = isinstance(controller, FeatureController)
        self._own: dict[int, Any] = {}
        if not is_stateless(controller):
            self._own = {copy: controller if copy == copies[0] else deepcopy(controller) for copy in copies}

    def reset(self, copy: int) -> None:
        if self._own:
            self._own[copy].reset()

    def act(self, copies: np.ndarray) -> np.ndarray:
        """The actions for the latest samples of these copies."""
        env = self._env
        if self._reads_features:
            actions = self._shared.act_on_features(env.features[copies])
        elif not self._own:
            actions = self._shared.act_batch(env.observations[copies])
        else:
            samples = zip(copies.tolist(), env.observations[copies, None], env.elapsed[copies].tolist(), strict=True)
            actions = np.concatenate([_act_once(self._own[copy], row, elapsed) for copy, row, elapsed in samples])
        return np.asarray(actions, np.float32)

    def acted(self, copies: np.ndarray, actions: np.ndarray) -> None:
        """Call it if other actions were taken than those of `act`."""
        if self._own and hasattr(self._shared, "acted"):
            for copy, action in zip(copies.tolist(), actions, strict=True):
                self._own[copy].acted(action)


def _act_once(controller: Any, row: np.ndarray, elapsed: int) -> np.ndarray:
    """Only hdedge's own controllers can be told that samples were lost."""
    if elapsed > 1 and isinstance(controller, ResidualController):
        return controller.step(row[0], elapsed=elapsed).action[None]
    if elapsed > 1 and isinstance(controller, Policy):
        layout = controller.interface.observation_layout
        action = controller.act(layout.build(row[0]) if layout else row[0], elapsed)
        return controller.interface.flatten_action(action)[None]
    return controller.act_batch(row)

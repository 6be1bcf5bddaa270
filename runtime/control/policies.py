"""What chooses the actions in the control loop."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..interface.channels import Interface
from ..interface.front_end import LastAction
from ..policy import Policy


class LoopPolicy(Protocol):
    """It takes and gives what its robot does."""

    remembers_actions: bool  # whether it needs `acted`

    @property
    def act(self) -> Callable[..., Any]:
        """Takes the readings and, if it is not 1, the number of periods since the last."""
        ...

    def acted(self, applied: np.ndarray, /) -> None:
        """What the motors were really given for the last action."""
        ...

    def reset(self) -> None: ...


def reads_last_action(interface: Interface) -> bool:
    features = interface.front_end.features if interface.front_end else ()
    return any(isinstance(feature, LastAction) for feature in features)


class FlatPolicy:
    """An exported policy on flat vectors, whatever spaces its environment had."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._interface = policy.interface
        self.remembers_actions = reads_last_action(policy.interface)
        is_flat = not (policy.interface.observation_layout or policy.interface.action_layout)
        self.act: Callable[..., np.ndarray] = policy.act if is_flat else self._act_through_layouts

    def acted(self, applied: np.ndarray) -> None:
        self._policy.acted(applied)

    def reset(self) -> None:
        self._policy.reset()

    def as_observation(self, readings: np.ndarray) -> Any:
        """The readings in the form that the environment gave."""
        layout = self._interface.observation_layout
        return layout.build(readings) if layout else readings

    def _act_through_layouts(self, readings: np.ndarray, *elapsed: int) -> np.ndarray:
        return self._interface.flatten_action(self._policy.act(self.as_observation(readings), *elapsed))

"""A front end by itself, for training: the features that the exported policy will compute, to the bit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .format.model import IntegerBlock, PolicyModel
from .format.policy_file import encode
from .interface.channels import Interface
from .interface.front_end_twin import FrontEndTwin
from .policy import Kernel


def _idle_policy(interface: Interface) -> bytes:
    """The smallest policy file with this front end, since the kernel runs nothing but policy files."""
    block = IntegerBlock.blank(interface.feature_count, sum(channel.outputs for channel in interface.actions))
    return encode(PolicyModel(interface, block, np.zeros((len(interface.observations), 2), np.float32)))


def _ignore(*_: Any) -> None:
    pass


class FeatureStream:
    """In each step call `step`, and then `acted`. A pickled stream goes on from where it was."""

    step: Callable[[np.ndarray], np.ndarray]
    """Fresh float32 features for a flat observation. With no front end, the observation itself is the features."""

    acted: Callable[[np.ndarray], None]
    """Takes the flat action that was sent, in the task's own units."""

    reset: Callable[[], None]
    """Starts an episode."""

    def __init__(self, interface: Interface) -> None:
        self.interface, self._engine = interface, None
        if interface.front_end is None:
            kept = slice(interface.feature_count)
            self.step = (lambda row: row[kept]) if interface.base_action_inputs else (lambda row: row)
            self.acted = self.reset = _ignore
            return
        flat = replace(interface, observation_layout=None, action_layout=None, base_action_inputs=False)
        if Kernel is None:
            self._engine = twin = FrontEndTwin(flat)
            self.step = lambda observation: twin.features(flat.flatten(observation))
            self.acted = lambda action: twin.acted(flat.checked_action(action))
        else:
            self._engine = kernel = Kernel(_idle_policy(flat), flat.flatten, flat.checked_action)
            self.step, self.acted = kernel.features, kernel.acted
        self.reset = self._engine.reset

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureStream, (self.interface,), self._engine and self._engine.state

    def __setstate__(self, state: np.ndarray) -> None:
        assert self._engine
        self._engine.state = state

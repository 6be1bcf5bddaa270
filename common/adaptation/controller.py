"""A frozen base with a float residual: what runs while the residual learns, and what export imitates."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...runtime.errors import CheckError, NotFiniteError
from ...runtime.features import FeatureStream
from ...runtime.format.policy_file import encode
from ...runtime.interface.channels import Channel, Interface
from ...runtime.interface.contract import Contract
from ...runtime.interface.heads import ActionMap
from ...runtime.policy import Policy
from ..float_block import FloatBlock
from ..perceptron import Perceptron, actor_from_state

_LARGEST_WEIGHT = 1e6


class Decision(NamedTuple):
    """What the controller made of one observation."""

    action: np.ndarray
    inputs: np.ndarray  # the residual's: the features, then the base's unit action
    correction: np.ndarray  # its own r, before any noise


def _on_features(base: Policy) -> Policy:
    """The base without its front end, which must see the corrected action and not the base's own."""
    count = base.interface.feature_count
    interface = Interface(tuple(Channel(f"feature{index}") for index in range(count)), base.interface.actions)
    return Policy(encode(replace(base.model, interface=interface, ranges=np.zeros((count, 2), np.float32), meta={})))


def _arrays_in(node: Any) -> list[np.ndarray]:
    if isinstance(node, dict):
        return _arrays_in(list(node.values()))
    if isinstance(node, list):
        return [array for child in node for array in _arrays_in(child)]
    return [node] if isinstance(node, np.ndarray) else []


class ResidualController:
    """With no `base`, each observation ends in the base's action. Until it is given weights, r is exactly zero."""

    def __init__(self, interface: Interface, contract: Contract, base: Policy | None) -> None:
        self.residual: FloatBlock | Perceptron | None = None
        self.action_map = ActionMap(interface)
        self.heads = self.action_map.heads
        self._contract = contract
        self._features = FeatureStream(interface)
        self._base = _on_features(base) if base else None
        self._zero = np.zeros(len(contract.channels), np.float32)
        self._input_count = interface.feature_count + self.heads.channels

    def use(self, weights: dict[str, Any] | None) -> None:
        """Swap in these weights whole, if they are sound."""
        try:
            residual = None if weights is None else actor_from_state(weights)
            if residual:
                probes = residual.scaler.center + np.zeros((2, self._input_count), np.float32)
                arrays = _arrays_in({key: value for key, value in (weights or {}).items() if key != "scaler"})
                if not all((np.abs(array) < _LARGEST_WEIGHT).all() for array in arrays):
                    raise ValueError("they have diverged")
                outputs = residual.outputs(probes)
                if outputs.shape != (2, len(self._zero)) or not np.isfinite(outputs).all() or not residual.squash:
                    raise ValueError("they do not give one bounded number for each corrected channel")
        except (LookupError, TypeError, ValueError) as error:
            raise CheckError(f"The learner's weights were refused: {error}.") from None
        self.residual = residual

    def reset(self) -> None:
        self._features.reset()

    def step(self, observation: np.ndarray, noise: np.ndarray | float = 0.0, elapsed: int = 1) -> Decision:
        """`noise` is added to r. `elapsed` is the number of periods since the last observation."""
        heads = self.heads
        features = self._features.step(observation, elapsed)
        base = self._base.act(features) if self._base else observation[-heads.channels :]
        base_unit = heads.to_unit(base)
        inputs = np.concatenate([features, base_unit])
        r = np.tanh(self.residual.outputs(inputs[None])[0]) if self.residual else self._zero
        unit = self._contract.combine(base_unit, np.minimum(np.maximum(r + noise, -1), 1))
        if not np.isfinite(unit).all():
            raise NotFiniteError("The residual gave a number that is not finite, so no action was sent.")
        is_the_bases = unit == base_unit  # then it keeps the base's own bits
        is_the_bases[self.action_map.stepped] = False  # without its front end, the base has not taken its step
        action = np.where(is_the_bases, base, self.action_map.to_actions(unit, features))
        self._features.acted(action)
        return Decision(action, inputs, r)

    def acted(self, applied: np.ndarray) -> None:
        """Call it after `step` if the motors were given another action."""
        self._features.acted(applied)

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return np.array([self.step(observation).action for observation in observations])

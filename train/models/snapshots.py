"""Frozen actors in NumPy: what workers run, what checkpoints keep, and what export takes as its teacher."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...common.float_block import FloatBlock, InputScaler
from ...common.perceptron import Perceptron, actor_from_state
from ...runtime.features import FeatureStream
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads

BETA_AVERAGE_DECAY = 0.99
BETA_FACTOR_RANGE = (0.2, 4.0)


@dataclass(frozen=True)
class AdaptiveBlock:
    """An HD actor whose β grows where its output is more sensitive to the observation than on average."""

    block: FloatBlock
    average: float  # the running average of the sensitivity
    output_scale: np.ndarray  # from the block's outputs to the units that the actor learns in

    @property
    def scaler(self) -> InputScaler:
        return self.block.scaler

    @property
    def squash(self) -> bool:
        return self.block.squash

    def _sensitivities(self, features: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """log(1 + ‖J‖), where J is the Jacobian of the outputs with respect to the raw observation."""
        block, scaler = self.block, self.scaler
        by_phase = np.cos(phases)[:, :, None] * block.w_im - np.sin(phases)[:, :, None] * block.w_re
        input_slopes = scaler.inv_scale * (np.abs(scaler(features)) < scaler.clip)
        jacobians = input_slopes[:, :, None] * (block.phi @ by_phase) * self.output_scale
        return np.log1p(np.sqrt(np.square(jacobians).sum((1, 2))))

    def adapt(self, features: np.ndarray, average: float, decay: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The outputs, each row's factor on β, and the average after these rows."""
        phases = self.block.phases(features)
        factors = np.empty(len(features), np.float32)
        for row, sensitivity in enumerate(self._sensitivities(features, phases).tolist()):
            factors[row] = min(max(1 + sensitivity - average, BETA_FACTOR_RANGE[0]), BETA_FACTOR_RANGE[1])
            average = decay * average + (1 - decay) * sensitivity
        return self.block.read_out(phases * factors[:, None]), factors, average

    def outputs(self, features: np.ndarray) -> np.ndarray:
        """Outside training the average stays where training left it, so an action depends on its observation alone."""
        return self.adapt(features, self.average, decay=1.0)[0]


Snapshot = FloatBlock | AdaptiveBlock | Perceptron


def hd_block_of(snapshot: object) -> FloatBlock | None:
    """The snapshot's HD weights at their base β, if it has any."""
    if isinstance(snapshot, AdaptiveBlock):
        return snapshot.block
    return snapshot if isinstance(snapshot, FloatBlock) else None


def snapshot_to_state(snapshot: Snapshot) -> dict[str, Any]:
    return asdict(snapshot)


def snapshot_from_state(state: dict[str, Any]) -> Snapshot:
    if "block" in state:
        fields: dict[str, Any] = state | {"block": actor_from_state(state["block"])}
        return AdaptiveBlock(**fields)
    return actor_from_state(state)


class Greedy:
    """A snapshot as a controller that takes its most likely action."""

    def __init__(self, snapshot: Snapshot, interface: Interface) -> None:
        self.snapshot = snapshot
        self.heads = Heads(interface.actions)
        self._features = FeatureStream(interface)

    def reset(self) -> None:
        self._features.reset()

    def _act(self, features: np.ndarray) -> np.ndarray:
        return self.heads.to_actions(self.heads.greedy(self.snapshot.outputs(features), self.snapshot.squash))

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        if self._features.interface.front_end is None:
            return self._act(observations)
        actions = np.empty((len(observations), self.heads.channels), np.float32)
        for observation, action in zip(observations, actions, strict=True):
            action[:] = self._act(self._features.step(observation)[None])[0]
            self._features.acted(action)
        return actions

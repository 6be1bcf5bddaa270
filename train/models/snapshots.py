"""Frozen actors in NumPy: what workers run, what checkpoints keep, and what export takes as its teacher."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...common.float_block import FloatBlock
from ...common.perceptron import Perceptron, actor_from_state
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import ActionMap
from .. import fused
from ..reference.adaptive_block import AdaptiveBlock

Snapshot = FloatBlock | AdaptiveBlock | Perceptron
_ROWS_FOR_C = 16


def hd_block_of(snapshot: object) -> FloatBlock | None:
    """The snapshot's HD weights at their base β, if it has any."""
    if isinstance(snapshot, AdaptiveBlock):
        return snapshot.block
    return snapshot if isinstance(snapshot, FloatBlock) else None


def quick_outputs(snapshot: Snapshot, features: np.ndarray) -> np.ndarray:
    """Its outputs, in C where that is quicker: the call costs more than NumPy's, and each row far less."""
    if not (isinstance(snapshot, FloatBlock) and len(features) >= _ROWS_FOR_C and fused.is_built()):
        return snapshot.outputs(features)
    arrays = (snapshot.scaler(features), snapshot.phi, snapshot.w_re, snapshot.w_im)
    waves = fused.WavePass(*(np.ascontiguousarray(array, np.float32) for array in arrays), saves=False)
    return waves.outputs + snapshot.bias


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
        self._action_map = ActionMap(interface)
        self.heads = self._action_map.heads

    def act_on_features(self, features: np.ndarray) -> np.ndarray:
        unit_actions = self.heads.greedy(self.snapshot.outputs(features), self.snapshot.squash)
        return self._action_map.to_actions(unit_actions, features)

"""An MLP actor or student in NumPy, and the stored form that it shares with an HD block."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .float_block import FloatBlock, InputScaler

LAYER_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Perceptron:
    scaler: InputScaler
    layers: list[dict[str, np.ndarray]]  # "weight" and "bias"; with "gain" and "shift" it is LayerNorm and ReLU
    squash: bool
    rectifies: bool = False  # layers with no "gain" have ReLU, and not tanh

    @property
    def dimensions(self) -> int:
        """The units of its first layer."""
        return len(self.layers[0]["bias"])

    def outputs(self, features: np.ndarray) -> np.ndarray:
        x = self.scaler(features)
        for layer in self.layers[:-1]:
            x = x @ layer["weight"] + layer["bias"]
            if "gain" in layer:
                x -= x.mean(1, keepdims=True)
                x /= np.sqrt(np.square(x).mean(1, keepdims=True) + LAYER_NORM_EPSILON)
                x = np.maximum(x * layer["gain"] + layer["shift"], 0)
            elif self.rectifies:
                x = np.maximum(x, 0)
            else:
                x = np.tanh(x)
        return x @ self.layers[-1]["weight"] + self.layers[-1]["bias"]


def actor_from_state(state: dict[str, Any]) -> FloatBlock | Perceptron:
    """The inverse of `dataclasses.asdict`."""
    fields: dict[str, Any] = state | {"scaler": InputScaler(**state["scaler"])}
    return Perceptron(**fields) if "layers" in fields else FloatBlock(**fields)

"""A block of rectified layers, which a file may have in place of an encoder."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..errors import InputError
from .model import WAVE_ONE, WEIGHT_TYPES, Block, IntegerBlock, can_wrap

MAX_LAYERS = 4
MAX_ACTIVATION = WAVE_ONE  # of an input or a unit
OFFSET_ROOM = 2**15  # that each sum leaves for its offset


@dataclass(frozen=True)
class MLPBlock(Block):
    """Layers of D units each. `phi` is the first, and `readout` is outputs × D."""

    hidden: np.ndarray  # the later layers × D × D
    offset: np.ndarray  # layers × D
    layer_shift: np.ndarray

    form: ClassVar[str] = "mlp"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bits == 32 or not 1 <= self.layers <= MAX_LAYERS:
            raise InputError(f"an MLP has 1 to {MAX_LAYERS} layers, of 8- or 16-bit weights")
        if (self.limit > MAX_ACTIVATION).any() or (self.layer_shift > 31).any():
            raise InputError("a scale or a weight is out of range or not finite")
        if any(can_wrap(weights, OFFSET_ROOM) for weights in self.layer_weights):
            raise InputError("a layer can overflow 32 bits, which would reverse an action")

    @classmethod
    def blank(cls, inputs: int, outputs: int, width: int, layers: int, bits: int = 8, squash: bool = False) -> Self:
        """A block whose every output is zero."""
        shared = IntegerBlock.blank(inputs, outputs, width, bits, squash).arrays()
        del shared["phase_shift"], shared["squash"]
        shared["readout"] = shared["readout"][:, :, 0]
        return cls(
            **shared,
            squash=squash,
            hidden=np.zeros((layers - 1, width, width), WEIGHT_TYPES[bits]),
            offset=np.zeros((layers, width), np.int16),
            layer_shift=np.zeros(layers, np.uint8),
        )

    @property
    def layers(self) -> int:
        return len(self.layer_shift)

    @property
    def layer_weights(self) -> list[np.ndarray]:
        """Each layer's, with a row for each unit."""
        return [self.phi, *self.hidden]

    @property
    def weight_count(self) -> int:
        return super().weight_count + self.hidden.size

    @property
    def size_text(self) -> str:
        return f"MLP of {self.layers} × {self.dimensions}"

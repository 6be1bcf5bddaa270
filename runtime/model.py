"""The content of a policy file, and the rules that make it safe to run."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from .errors import InputError
from .interface import MAX_MAGNITUDE, Interface

MAX_DIMENSIONS = 8192
MAX_OUTPUTS = 4096
MAX_PHASE_SHIFT = 16
MAX_FLOAT_WEIGHT = 2.0**24

TURN = 65536  # a phase's units in 2π
WAVE_ONE = 4096  # a cosine or sine of 1
WAVE_PEAK = 4100  # no interpolated wave is larger
FULL_SCALE = 16384  # the level of a continuous action at its upper bound
SQUASH_ONE = 4096  # an input of 1 to tanh
MULTIPLIER_BITS = 12
WORK_PADDING = 16
WEIGHT_TYPES = {8: np.dtype("i1"), 16: np.dtype("<i2"), 32: np.dtype("<f4")}


@dataclass(frozen=True)
class IntegerBlock:
    """One encoder and its readout, as the kernel runs them. docs/policy-format.md gives the arithmetic."""

    phi: np.ndarray  # D × inputs
    readout: np.ndarray  # outputs × D × (cosine, sine)
    center: np.ndarray
    inv_scale: np.ndarray
    limit: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    phase_shift: int
    squash: bool

    def __post_init__(self) -> None:
        if not (1 <= self.dimensions <= MAX_DIMENSIONS and 1 <= self.outputs <= MAX_OUTPUTS):
            raise InputError(f"D must be 1 to {MAX_DIMENSIONS}, with 1 to {MAX_OUTPUTS} outputs")
        valid = (
            0 <= self.phase_shift <= MAX_PHASE_SHIFT
            and (np.abs(self.center) < MAX_MAGNITUDE).all()
            and ((self.inv_scale > 0) & (self.inv_scale < MAX_MAGNITUDE)).all()
            and (self.limit > 0).all()
            and (self.multiplier > 0).all()
            and (self.shift <= 31).all()
            and all(
                (np.abs(weights.astype(np.float32)) < MAX_FLOAT_WEIGHT).all() for weights in (self.phi, self.readout)
            )
        )
        if not valid:
            raise InputError("a scale or a weight is out of range or not finite")
        magnitudes = np.abs(self.readout.astype(np.float64))
        bounds = np.floor(magnitudes) + 1 if self.bits == 32 else magnitudes
        if (bounds.sum((1, 2)) * WAVE_PEAK + np.abs(self.bias.astype(np.float64)) >= 2**31).any():
            raise InputError("its readout can overflow 32 bits, which would reverse an action")

    @property
    def dimensions(self) -> int:
        return self.phi.shape[0]

    @property
    def inputs(self) -> int:
        return self.phi.shape[1]

    @property
    def outputs(self) -> int:
        return self.readout.shape[0]

    @property
    def bits(self) -> int:
        return 8 * self.phi.dtype.itemsize

    def arrays(self) -> dict[str, np.ndarray]:
        return {item.name: np.asarray(getattr(self, item.name)) for item in fields(self)}


@dataclass(frozen=True)
class PolicyModel:
    interface: Interface
    base: IntegerBlock
    ranges: np.ndarray  # observations × (lowest, highest) that the policy was fitted on
    meta: dict[str, Any] = field(default_factory=dict)  # JSON: "env" and "gate"

    def __post_init__(self) -> None:
        outputs = sum(channel.outputs for channel in self.interface.actions)
        if (self.base.inputs, self.base.outputs) != (len(self.interface.observations), outputs):
            raise InputError("its weights do not fit its interface")
        if (
            self.ranges.shape != (len(self.interface.observations), 2)
            or not (np.abs(self.ranges) < MAX_MAGNITUDE).all()
        ):
            raise InputError("its observation ranges are malformed")

    @property
    def work_size(self) -> int:
        """The int16 elements of the C kernel's work area."""
        return len(self.interface.actions) + self.base.inputs + 2 * self.base.dimensions + WORK_PADDING

    def arrays(self) -> dict[str, np.ndarray]:
        """The content of policy.npz."""
        actions = self.interface.actions
        bounds = {f"action_{end}": np.array([getattr(a, end) for a in actions], np.float32) for end in ("low", "high")}
        return self.base.arrays() | bounds | {"ranges": self.ranges}

"""The content of a policy file, and the rules that make it safe to run."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import InputError
from ..interface.channels import MAX_MAGNITUDE, Interface
from ..interface.contract import Contract
from ..interface.heads import FULL_SCALE as FULL_SCALE

MAX_DIMENSIONS = 8192
MAX_INPUTS = 4096
MAX_OUTPUTS = 4096
MAX_PHASE_SHIFT = 16
MAX_FLOAT_WEIGHT = 2.0**24

TURN = 65536  # a phase's units in 2π
WAVE_ONE = 4096  # a cosine or sine of 1
WAVE_PEAK = 4100  # no interpolated wave is larger
SQUASH_ONE = 4096  # an input of 1 to tanh
MULTIPLIER_BITS = 12
WORK_PADDING = 16
WEIGHT_TYPES = {8: np.dtype("i1"), 16: np.dtype("<i2"), 32: np.dtype("<f4")}


def can_wrap(weights: np.ndarray, bias: np.ndarray | int) -> bool:
    """Whether the sum of any row of weights can pass 31 bits, on inputs no larger than a wave."""
    magnitudes = np.abs(weights.astype(np.float64)).reshape(len(weights), -1)
    bounds = np.floor(magnitudes) + 1 if weights.dtype.kind == "f" else magnitudes
    return bool((bounds.sum(1) * WAVE_PEAK + np.abs(np.asarray(bias, np.float64)) >= 2**31).any())


@dataclass(frozen=True)
class Block:
    """What leads from features to outputs, as the kernel runs it. docs/policy-format.md gives the arithmetic."""

    phi: np.ndarray  # D × inputs
    readout: np.ndarray  # a row for each output
    center: np.ndarray
    inv_scale: np.ndarray
    limit: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    squash: bool

    form: ClassVar[str]

    def __post_init__(self) -> None:
        if not (1 <= self.dimensions <= MAX_DIMENSIONS and 1 <= self.outputs <= MAX_OUTPUTS):
            raise InputError(f"D must be 1 to {MAX_DIMENSIONS}, with 1 to {MAX_OUTPUTS} outputs")
        if self.inputs > MAX_INPUTS:
            raise InputError(f"a block reads at most {MAX_INPUTS} inputs, not {self.inputs}")
        valid = (
            (np.abs(self.center) < MAX_MAGNITUDE).all()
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
        if can_wrap(self.readout, self.bias):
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

    @property
    def layers(self) -> int:
        return 1

    @property
    def weight_count(self) -> int:
        return self.phi.size + self.readout.size

    @property
    def size_text(self) -> str:
        return f"D={self.dimensions}"

    def arrays(self) -> dict[str, np.ndarray]:
        return {item.name: np.asarray(getattr(self, item.name)) for item in fields(self)}


@dataclass(frozen=True)
class IntegerBlock(Block):
    """An HD encoder and its readout, which is outputs × D × (cosine, sine)."""

    phase_shift: int

    form: ClassVar[str] = "hd"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.phase_shift <= MAX_PHASE_SHIFT:
            raise InputError("a scale or a weight is out of range or not finite")

    @classmethod
    def blank(cls, inputs: int, outputs: int, dimensions: int = 1, bits: int = 8, squash: bool = False) -> Self:
        """A block whose every output is zero."""
        return cls(
            phi=np.zeros((dimensions, inputs), WEIGHT_TYPES[bits]),
            readout=np.zeros((outputs, dimensions, 2), WEIGHT_TYPES[bits]),
            center=np.zeros(inputs, np.float32),
            inv_scale=np.ones(inputs, np.float32),
            limit=np.ones(inputs, np.int16),
            bias=np.zeros(outputs, np.int32),
            multiplier=np.ones(outputs, np.int16),
            shift=np.zeros(outputs, np.uint8),
            phase_shift=0,
            squash=squash,
        )


@dataclass(frozen=True)
class Residual:
    """A bounded correction. The block reads the features, and then the base's unit action in every channel."""

    block: IntegerBlock
    contract: Contract

    def __post_init__(self) -> None:
        if not self.block.squash or self.block.outputs != len(self.contract.channels):
            raise InputError("its residual must be squashed, and have one output for each corrected channel")


@dataclass(frozen=True)
class PolicyModel:
    """All that a policy file holds, as arrays and records."""

    interface: Interface
    base: Block | None  # None if the base is outside the file, and its action arrives with the observation
    ranges: np.ndarray  # observations × (lowest, highest) that the policy was fitted on
    meta: dict[str, Any] = field(default_factory=dict)  # JSON: "env" and "gate"
    residual: Residual | None = None

    def __post_init__(self) -> None:
        interface = self.interface
        actions = self.interface.actions
        if (self.base is None) != interface.base_action_inputs or not self.blocks:
            raise InputError("it needs either a base, or a residual and an interface with base action inputs")
        outputs = sum(channel.outputs for channel in actions)
        if self.base and (self.base.inputs, self.base.outputs) != (interface.feature_count, outputs):
            raise InputError("its weights do not fit its interface")
        if self.residual:
            block = self.residual.block
            contract = self.residual.contract
            if (block.inputs, len(contract.scale)) != (interface.feature_count + len(actions), len(actions)):
                raise InputError("its residual does not fit its interface")
            if any(actions[index].discrete for index in contract.channels):
                raise InputError("its contract corrects a discrete action, whose scale must be 0")
        if self.ranges.shape != (len(interface.observations), 2) or not (np.abs(self.ranges) < MAX_MAGNITUDE).all():
            raise InputError("its observation ranges are malformed")

    @property
    def blocks(self) -> list[Block]:
        """The base and the residual, as far as it has them."""
        return [block for block in (self.base, self.residual and self.residual.block) if block]

    @property
    def dimensions(self) -> int:
        """Of the base, or else of the residual."""
        return self.blocks[0].dimensions

    @property
    def bits(self) -> int:
        """Of the base, or else of the residual."""
        return self.blocks[0].bits

    @property
    def integer_inputs(self) -> int:
        """How many the integer entry point takes: the features for each block, then any outside base's levels."""
        interface = self.interface
        count = len(self.blocks) * interface.feature_count
        if interface.base_action_inputs:
            count += len(interface.actions)
        return count

    @property
    def work_size(self) -> int:
        """The int16 elements of the C kernel's work area."""
        state = self.interface.front_end.state_size if self.interface.front_end else 0
        scratch = max(block.inputs + 2 * block.dimensions for block in self.blocks)
        return 2 * state + len(self.interface.actions) + scratch + WORK_PADDING

    def arrays(self) -> dict[str, np.ndarray]:
        """The content of policy.npz."""
        actions = self.interface.actions
        front_end = self.interface.front_end
        arrays = self.base.arrays() if self.base else {}
        if self.residual:
            arrays |= {f"residual_{name}": array for name, array in self.residual.block.arrays().items()}
            arrays |= {f"contract_{name}": getattr(self.residual.contract, name) for name in ("scale", "low", "high")}
        if front_end:
            arrays["front_end"] = np.array(json.dumps(front_end.to_json()))
        arrays["action_low"] = np.array([action.low for action in actions], np.float32)
        arrays["action_high"] = np.array([action.high for action in actions], np.float32)
        arrays["ranges"] = self.ranges
        return arrays

"""The sections of policy.hde that hold a block: BASE and RESI for an encoder, and RELU for an MLP."""

import math
import struct
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .mlp import MLPBlock
from .model import WEIGHT_TYPES, Block, IntegerBlock

BASE_TAGS = {"hd": b"BASE", "mlp": b"RELU"}

_HEADER = struct.Struct("<HHHBBBB2x")


class _Header(NamedTuple):
    inputs: int
    dimensions: int
    outputs: int
    weight_bytes: int
    phase_shift: int  # 0 for an MLP
    squash: int
    layers: int  # 0 for an encoder


def _layout(header: _Header) -> dict[str, tuple[np.dtype, tuple[int, ...]]]:
    """Each array's type and shape, in the order of the file."""
    weight = WEIGHT_TYPES[8 * header.weight_bytes]
    inputs = header.inputs
    dimensions = header.dimensions
    outputs = header.outputs
    scales = {
        "center": (np.dtype("<f4"), (inputs,)),
        "inv_scale": (np.dtype("<f4"), (inputs,)),
        "limit": (np.dtype("<i2"), (inputs,)),
        "bias": (np.dtype("<i4"), (outputs,)),
        "multiplier": (np.dtype("<i2"), (outputs,)),
        "shift": (np.dtype("u1"), (outputs,)),
    }
    if not header.layers:
        return {"phi": (weight, (dimensions, inputs)), "readout": (weight, (outputs, dimensions, 2)), **scales}
    return {
        "phi": (weight, (dimensions, inputs)),
        "hidden": (weight, (header.layers - 1, dimensions, dimensions)),
        "readout": (weight, (outputs, dimensions)),
        **scales,
        "offset": (np.dtype("<i2"), (header.layers, dimensions)),
        "layer_shift": (np.dtype("u1"), (header.layers,)),
    }


def encode_block(block: Block) -> bytes:
    header = _Header(
        inputs=block.inputs,
        dimensions=block.dimensions,
        outputs=block.outputs,
        weight_bytes=block.bits // 8,
        phase_shift=block.phase_shift if isinstance(block, IntegerBlock) else 0,
        squash=block.squash,
        layers=block.layers if isinstance(block, MLPBlock) else 0,
    )
    arrays = (getattr(block, name).astype(dtype, casting="equiv") for name, (dtype, _) in _layout(header).items())
    return _HEADER.pack(*header) + b"".join(array.tobytes() for array in arrays)


def _decode(payload: bytes, is_mlp: bool) -> tuple[_Header, dict[str, np.ndarray]]:
    if len(payload) < _HEADER.size:
        raise InputError("a block has no header")
    header = _Header._make(_HEADER.unpack_from(payload))
    if 8 * header.weight_bytes not in WEIGHT_TYPES or header.squash > 1:
        raise InputError("it has a kind of weights or squashing that this version does not know. Upgrade hdedge")
    if bool(header.layers) != is_mlp or (is_mlp and header.phase_shift):
        raise InputError("a block's header does not fit its section")
    layout = _layout(header)
    if _HEADER.size + sum(dtype.itemsize * math.prod(shape) for dtype, shape in layout.values()) != len(payload):
        sizes = f"{header.inputs} inputs, D={header.dimensions}, {header.outputs} outputs"
        raise InputError(f"its sizes ({sizes}) do not match its length")
    arrays = {}
    at = _HEADER.size
    for name, (dtype, shape) in layout.items():
        arrays[name] = np.frombuffer(payload, dtype, math.prod(shape), at).reshape(shape).copy()
        at += arrays[name].nbytes
    return header, arrays


def decode_encoder(payload: bytes) -> IntegerBlock:
    header, arrays = _decode(payload, is_mlp=False)
    return IntegerBlock(**arrays, phase_shift=header.phase_shift, squash=bool(header.squash))


def decode_mlp(payload: bytes) -> MLPBlock:
    header, arrays = _decode(payload, is_mlp=True)
    return MLPBlock(**arrays, squash=bool(header.squash))

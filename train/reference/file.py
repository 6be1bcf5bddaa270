"""Reads the weights file of the reference HD-PPO: an npz of plain arrays, taken with its β fixed."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archives import Archive, reading_foreign
from ...common.float_block import FloatBlock, InputScaler
from ...runtime.errors import InputError
from ...runtime.format.model import MAX_DIMENSIONS
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ..models.moments import Moments
from ..runs.checkpoint import Checkpoint
from ..settings.config import Config

SUFFIX = ".npz"
_KIND = "a reference HD-PPO npz"
_NAMES = ("W_actor_re", "W_actor_im", "log_std", "fpe_phi", "beta_base", "feat_lo", "feat_hi")
_BOUNDS = ("action_low", "action_high")
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def _read_array(archive: Archive, name: str) -> np.ndarray:
    """Unlike np.load, it allocates no more than the file holds, whatever shape its header claims."""
    stream = io.BytesIO(archive.read(f"{name}.npy"))
    shape, fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(stream)](stream)
    if dtype.kind not in "fiu":
        raise ValueError(f"{name} does not hold numbers")
    with np.errstate(over="ignore"):
        array = np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C").astype(np.float32)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} is not finite")
    return array


@dataclass(frozen=True)
class ReferenceWeights:
    """In the file's own terms: inputs are mapped from [low, high] to ±1, and outputs are in the action's units."""

    path: Path
    phi: np.ndarray  # with β applied
    w_re: np.ndarray  # with 1/√D applied
    w_im: np.ndarray
    log_std: np.ndarray
    low: np.ndarray
    high: np.ndarray
    action_bounds: np.ndarray  # 2 × actions

    @classmethod
    def load(cls, path: Path) -> "ReferenceWeights":
        with reading_foreign(path, _KIND):
            archive = Archive.open(path)
            w_re, w_im, log_std, phi, beta, low, high = (_read_array(archive, name) for name in _NAMES)
            (inputs, dimensions), actions = phi.shape, log_std.size
            if not (w_re.shape == w_im.shape == (dimensions, actions) and 1 <= dimensions <= MAX_DIMENSIONS):
                raise ValueError(f"its arrays do not agree on a D from 1 to {MAX_DIMENSIONS}")
            low, high = (np.broadcast_to(end, inputs) for end in (low, high))
            if not (low < high).all():
                raise ValueError("feat_lo is not below feat_hi")
            bounds = np.stack([np.broadcast_to(_read_array(archive, name), actions) for name in _BOUNDS])
            gain = 1 / math.sqrt(dimensions)
            return cls(path, beta.item() * phi, gain * w_re, gain * w_im, log_std.ravel(), low, high, bounds)

    def block(self, interface: Interface, clip: float = 1.0) -> FloatBlock:
        """The same function of raw observations, with unit actions, on inputs that are scaled to ±`clip`."""
        heads, observations = Heads(interface.actions), len(interface.observations)
        if (observations, heads.channels) != (len(self.phi), len(self.log_std)) or heads.discrete:
            raise InputError(
                f"{self.path} maps {len(self.phi)} inputs to {len(self.log_std)} continuous actions, and the "
                f"environment has {observations} observations and {len(heads.continuous)} of {heads.channels} actions "
                "continuous. Name its own environment, with --env-arg feature_function=... if it had one."
            )
        if not np.allclose(self.action_bounds, [heads.low, heads.high]):
            raise InputError(f"{self.path} has other action bounds than the environment. Name its own environment.")
        scaler = InputScaler((self.low + self.high) / 2, 2 * clip / (self.high - self.low), clip)
        bias = heads.to_unit(np.zeros(heads.channels, np.float32))
        return FloatBlock(scaler, self.phi / clip, self.w_re / heads.step, self.w_im / heads.step, bias)

    def settings(self) -> dict[str, Any]:
        """What a run must have to start with this very function. Statistics would move the inputs under it."""
        return {"actor": "hd", "D": self.phi.shape[1], "scaling": "bounds"}

    def as_start(self, interface: Interface, config: Config) -> tuple[Checkpoint, FloatBlock]:
        """The `init` and `init_actor` of a plan."""
        if interface.front_end:
            raise InputError(f"{self.path} reads raw observations, and the environment has a front end. Remove that.")
        block, inputs = self.block(interface, config.obs_clip), Moments(len(self.phi))
        inputs.mean, inputs.variance = block.scaler.center.astype(float), block.scaler.inv_scale.astype(float) ** -2
        log_std = self.log_std - config.unit_actions * np.log(Heads(interface.actions).step)
        log_scale = (config.unit_actions - 1) * np.log(Heads(interface.actions).step)
        weights = {"distribution.log_std": log_std, "distribution.log_scale": log_scale}
        learner = {"weights": weights, "statistics": {"observations": inputs.state()}}
        return Checkpoint(self.path, {"learner": learner}, interface, block), block

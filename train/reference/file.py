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
from ...runtime.file_kinds import REFERENCE
from ...runtime.format.model import MAX_DIMENSIONS
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ..models.moments import Moments
from ..runs.checkpoint import Checkpoint
from ..settings.config import Config

SUFFIX = REFERENCE.suffix
_BOUNDS = ("action_low", "action_high")
_NAMES = ("W_actor_re", "W_actor_im", "log_std", "fpe_phi", "beta_base", "feat_lo", "feat_hi", *_BOUNDS)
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
    """The actor of a reference file.

    It is in the file's own terms: inputs are mapped from [low, high] to ±1, and outputs are in the action's units.
    """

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
        with reading_foreign(path, REFERENCE):
            archive = Archive.open(path)
            arrays = {name: _read_array(archive, name) for name in _NAMES if f"{name}.npy" in archive.names}
            if missing := [name for name in _NAMES if name not in arrays]:
                raise InputError(f"{path} lacks the arrays {', '.join(missing)} of {REFERENCE.name}. Add them.")
            inputs, dimensions = arrays["fpe_phi"].shape
            actions = arrays["log_std"].size
            shapes = {arrays["W_actor_re"].shape, arrays["W_actor_im"].shape}
            if shapes != {(dimensions, actions)} or not 1 <= dimensions <= MAX_DIMENSIONS:
                raise ValueError(f"its arrays do not agree on a D from 1 to {MAX_DIMENSIONS}")
            low = np.broadcast_to(arrays["feat_lo"], inputs)
            high = np.broadcast_to(arrays["feat_hi"], inputs)
            if not (low < high).all():
                raise ValueError("feat_lo is not below feat_hi")
            gain = 1 / math.sqrt(dimensions)
            return cls(
                path=path,
                phi=arrays["beta_base"].item() * arrays["fpe_phi"],
                w_re=gain * arrays["W_actor_re"],
                w_im=gain * arrays["W_actor_im"],
                log_std=arrays["log_std"].ravel(),
                low=low,
                high=high,
                action_bounds=np.stack([np.broadcast_to(arrays[name], actions) for name in _BOUNDS]),
            )

    def block(self, interface: Interface, clip: float = 1.0) -> FloatBlock:
        """The same function of raw observations, with unit actions, on inputs that are scaled to ±`clip`."""
        heads = Heads(interface.actions)
        observations = len(interface.observations)
        if (observations, heads.channels) != (len(self.phi), len(self.log_std)) or heads.discrete:
            raise InputError(
                f"{self.path} maps {len(self.phi)} inputs to {len(self.log_std)} continuous actions, and the "
                f"environment has {observations} observations and {len(heads.continuous)} of {heads.channels} actions "
                "continuous. Name its own environment, with --env-arg feature_function=... if it had one."
            )
        if not np.allclose(self.action_bounds, [heads.low, heads.high]):
            raise InputError(f"{self.path} has other action bounds than the environment. Name its own environment.")
        scaler = InputScaler(center=(self.low + self.high) / 2, inv_scale=2 * clip / (self.high - self.low), clip=clip)
        return FloatBlock(
            scaler=scaler,
            phi=self.phi / clip,
            w_re=self.w_re / heads.step,
            w_im=self.w_im / heads.step,
            bias=heads.to_unit(np.zeros(heads.channels, np.float32)),
        )

    def settings(self) -> dict[str, Any]:
        """What a run must have to start with this very function. Statistics would move the inputs under it."""
        return {"actor": "hd", "D": self.phi.shape[1], "scaling": "bounds"}

    def as_start(self, interface: Interface, config: Config) -> tuple[Checkpoint, FloatBlock]:
        """The `init` and `init_actor` of a plan."""
        if interface.front_end:
            raise InputError(f"{self.path} reads raw observations, and the environment has a front end. Remove that.")
        block = self.block(interface, config.obs_clip)
        inputs = Moments(len(self.phi))
        inputs.mean = block.scaler.center.astype(float)
        inputs.variance = block.scaler.inv_scale.astype(float) ** -2
        log_step = np.log(Heads(interface.actions).step)
        if config.unit_actions:
            log_std = self.log_std - log_step
            log_scale = np.zeros_like(log_step)
        else:
            log_std = self.log_std
            log_scale = -log_step
        weights = {"distribution.log_std": log_std, "distribution.log_scale": log_scale}
        learner = {"weights": weights, "statistics": {"observations": inputs.state()}}
        return Checkpoint(path=self.path, learner=learner, interface=interface, actor=block), block

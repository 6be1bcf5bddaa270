"""The file that a VecNormalize's `save` writes."""

from pathlib import Path
from typing import Any

import numpy as np

from ....common.archives import MAX_FOREIGN_BYTES, reading_foreign
from ....common.float_block import InputScaler
from ....runtime.file_kinds import VECNORMALIZE
from ....runtime.files import read_limited
from ..inert_pickle import entries_of, numpy_array, read_pickle


def _scaler(statistics: Any, epsilon: float, clip: float) -> InputScaler:
    mean = numpy_array(statistics.state["mean"]).ravel()
    variance = numpy_array(statistics.state["var"]).ravel() + epsilon
    if not (len(mean) and np.isfinite([mean, variance]).all() and (variance > 0).all() and clip > 0):
        raise ValueError("its statistics are not finite and positive")
    return InputScaler(center=mean, inv_scale=variance**-0.5, clip=clip)


def load_normaliser(path: Path) -> dict[str | None, InputScaler]:
    """What it does to each entry of a Dict observation, by key, or under None to any other observation."""
    with reading_foreign(path, VECNORMALIZE):
        state = read_pickle(read_limited(path, MAX_FOREIGN_BYTES)).state
        if not state["norm_obs"]:
            return {}
        epsilon = numpy_array(state["epsilon"]).item()
        clip = numpy_array(state["clip_obs"]).item()
        statistics = state["obs_rms"]
        if by_key := entries_of(statistics):
            return {key: _scaler(each, epsilon, clip) for key, each in by_key.items()}
        return {None: _scaler(statistics, epsilon, clip)}

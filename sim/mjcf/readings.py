"""The channels of an MJCF task, read from one simulation or from a batch of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Channel
from .model import Source, all_sources, sources_of

COUNTER_WRAP = 65536  # an encoder's counter has 16 bits, with a sign


def _named(sources: Sequence[Source], names: Sequence[str]) -> list[Source]:
    by_name = {source.channel.name: source for source in sources}
    for name in names:
        if name not in by_name:
            raise InputError(f"The model has no channel '{name}'. {suggest(name, by_name)}")
    return [by_name[name] for name in names]


class Readout:
    """Its columns are the `observed` channels, and then the `true` ones."""

    def __init__(
        self, model: Any, *, observe: Sequence[str] | None, truth: Sequence[str], encoders: Mapping[str, float]
    ) -> None:
        available = all_sources(model)
        observed = sources_of(model) if observe is None else _named(available, observe)
        sources = observed + [source for source in _named(available, truth) if source not in observed]
        for source, (name, counts) in zip(_named(available, list(encoders)), encoders.items(), strict=True):
            if source.channel.unit != "rad" or not counts >= 1:
                raise InputError(
                    f"An encoder needs a hinge's angle and its counts in a turn, not '{name}' and {counts}."
                )

        names = [source.channel.name for source in sources]
        channels = [Channel(each.name, "count") if each.name in encoders else each for each, _, _ in sources]
        self.observed = channels[: len(observed)]
        self.true = channels[len(observed) :]
        self._encoder_columns = np.flatnonzero([name in encoders for name in names])
        self._counts_in_a_turn = np.array([encoders[name] for name in names if name in encoders], float)
        self.fields = sorted({source.array for source in sources})  # of MjData
        sizes = {"qpos": model.nq, "qvel": model.nv, "sensordata": model.nsensordata}
        starts = dict(zip(self.fields, np.cumsum([0, *(sizes[field] for field in self.fields)]), strict=False))
        self._addresses = np.array([starts[source.array] + source.address for source in sources], int)

        # How far MuJoCo must compute after a step, for the sensors that are read.
        stages = np.repeat(model.sensor_needstage, model.sensor_dim)
        needed = [int(stages[source.address]) for source in sources if source.array == "sensordata"]
        self.stage = max(needed, default=int(mujoco.mjtStage.mjSTAGE_NONE))

    def read(self, data: Any) -> np.ndarray:
        """One row, from an MjData."""
        return self.read_rows([getattr(data, field)[None] for field in self.fields])

    def read_rows(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """From the rows of each of `fields`."""
        values = np.concatenate(arrays, axis=1).take(self._addresses, axis=1)
        if len(self._encoder_columns):
            counts = np.rint(values[:, self._encoder_columns] * self._counts_in_a_turn / math.tau)
            values[:, self._encoder_columns] = (counts + COUNTER_WRAP / 2) % COUNTER_WRAP - COUNTER_WRAP / 2
        return values

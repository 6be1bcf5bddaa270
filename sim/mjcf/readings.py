"""The channels of an MJCF task, read from one simulation or from a batch of them."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Channel
from .model import Source, all_sources
from .names import channels_under

COUNTER_WRAP = 65536  # an encoder's counter has 16 bits, with a sign


def as_counts(values: np.ndarray) -> np.ndarray:
    """As a chip's 16-bit converter gives them: whole, and stopping at its full scale."""
    return np.minimum(np.maximum(np.rint(values), -COUNTER_WRAP / 2), COUNTER_WRAP / 2 - 1)


def _named(sources: Sequence[Source], names: Iterable[str]) -> list[Source]:
    by_name = {source.channel.name: source for source in sources}
    found = []
    for name in names:
        if not (channels := channels_under(name, by_name)):
            raise InputError(f"The model has no channel '{name}'. {suggest(name, by_name)}")
        found += [by_name[channel] for channel in channels]
    return found


def _checked_encoders(available: Sequence[Source], encoders: Mapping[str, float]) -> Mapping[str, float]:
    for name, counts in encoders.items():
        if [source.channel for source in _named(available, [name])] != [Channel(name, "rad")] or not counts >= 1:
            raise InputError(f"An encoder needs a hinge's angle and its counts in a turn, not '{name}' and {counts}.")
    return encoders


def _counts_by_channel(available: Sequence[Source], counts: Mapping[str, float]) -> dict[str, float]:
    by_channel = {}
    for name, scale in counts.items():
        if not (isinstance(scale, numbers.Real) and 0 < abs(float(scale)) < math.inf):
            raise InputError(f"counts gives the counts in one unit of '{name}', which cannot be {scale!r}.")
        by_channel |= {source.channel.name: float(scale) for source in _named(available, [name])}
    return by_channel


class Readout:
    """Its columns are the `observed` channels, and then the `true` ones."""

    def __init__(
        self,
        model: Any,
        *,
        observe: Sequence[str],
        truth: Sequence[str],
        encoders: Mapping[str, float],
        counts: Mapping[str, float],
    ) -> None:
        available = all_sources(model)
        observed = _named(available, observe)
        sources = observed + [source for source in dict.fromkeys(_named(available, truth)) if source not in observed]
        encoders = _checked_encoders(available, encoders)
        self.counts = _counts_by_channel(available, counts)  # in one unit of each channel that a converter gives
        for name in self.counts.keys() & encoders.keys():
            raise InputError(f"'{name}' is in both encoders and counts. Leave it out of one.")

        self.encoders = dict(encoders)  # the counts in a turn
        names = [source.channel.name for source in sources]
        raw = {*encoders, *self.counts}
        channels = [Channel(each.name, "count") if each.name in raw else each for each, _, _ in sources]
        self.observed = channels[: len(observed)]
        self.true = channels[len(observed) :]
        self._encoder_columns = np.flatnonzero([name in encoders for name in names])
        self._counts_in_a_turn = np.array([encoders[name] for name in names if name in encoders], float)
        self._counted_columns = np.flatnonzero([name in self.counts for name in names])
        self._counts_in_a_unit = np.array([self.counts[name] for name in names if name in self.counts])
        self.fields = sorted({source.array for source in sources})  # of MjData
        sizes = {"qpos": model.nq, "qvel": model.nv, "sensordata": model.nsensordata}
        starts = dict(zip(self.fields, np.cumsum([0, *(sizes[field] for field in self.fields)]), strict=False))
        self._addresses = np.array([starts[source.array] + source.address for source in sources], int)

        sensed = {source.channel.name: source.address for source in sources if source.array == "sensordata"}
        is_gyro = np.repeat(model.sensor_type == mujoco.mjtSensor.mjSENS_GYRO, model.sensor_dim)
        self.gyro_scales = {name: abs(self.counts.get(name, 1.0)) for name in sensed if is_gyro[sensed[name]]}

        # How far MuJoCo must compute after a step, for the sensors that are read.
        stages = np.repeat(model.sensor_needstage, model.sensor_dim)
        needed = [int(stages[address]) for address in sensed.values()]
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
        if len(self._counted_columns):
            values[:, self._counted_columns] = as_counts(values[:, self._counted_columns] * self._counts_in_a_unit)
        return values

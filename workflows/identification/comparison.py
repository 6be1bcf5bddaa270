"""How well a model predicts a log: from the state at one moment and the actions that followed, and nothing else."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .fit import samples_of
from .motion import Motion
from .residuals import WindowProblem
from .simulator import LogSimulator

POOR = 0.25  # of the motion
_IN_DEGREES = {"rad": "°", "rad/s": "°/s"}


@dataclass(frozen=True)
class ChannelError:
    """In SI units."""

    name: str
    unit: str
    rms: float
    motion: float  # the rms error of predicting that the reading stays as it is


class Prediction(NamedTuple):
    rows: np.ndarray  # of the log, by window and sample
    readings: np.ndarray  # by window, sample and sensor
    channels: list[ChannelError]

    @property
    def error(self) -> float:
        """As a share of the motion: 0 is perfect, and 1 is no better than standing still. Each unit counts alike."""
        return float(np.mean([each.rms / each.motion for each in by_unit(self.channels) if each.motion] or [0.0]))


def by_unit(channels: list[ChannelError]) -> list[ChannelError]:
    """Those of one unit together, so that an axis along which nothing moves counts for little."""
    pooled = []
    for unit in dict.fromkeys(channel.unit for channel in channels):
        alike = [channel for channel in channels if channel.unit == unit]
        rms, motion = np.sqrt(np.mean([(each.rms**2, each.motion**2) for each in alike], axis=0)).tolist()
        pooled.append(ChannelError(", ".join(each.name for each in alike), unit, rms, motion))
    return pooled


def as_shown(unit: str) -> tuple[float, str]:
    """The factor and the unit with which a reading is shown."""
    return (math.degrees(1), _IN_DEGREES[unit]) if unit in _IN_DEGREES else (1.0, unit)


def describe_amount(value: float, unit: str) -> str:
    factor, shown = as_shown(unit)
    return f"{float(f'{value * factor:.3g}'):g}{'' if shown.startswith('°') else ' '}{shown}".rstrip()


def _channel_errors(
    motion: Motion, first_rows: np.ndarray, rows: np.ndarray, readings: np.ndarray
) -> list[ChannelError]:
    measured = motion.readings[rows]
    errors = np.sqrt(np.mean((readings - measured) ** 2, axis=(0, 1)))
    movements = np.sqrt(np.mean((measured - motion.readings[first_rows, None]) ** 2, axis=(0, 1)))
    return [
        ChannelError(sensor.name, sensor.unit, float(errors[column]), float(movements[column]))
        for column, sensor in enumerate(motion.sensors)
        if motion.compared[column]
    ]


def predict(simulator: LogSimulator, first_rows: np.ndarray, shifts: np.ndarray) -> Prediction:
    """Each window's start is estimated from the rows just before it."""
    motion = simulator.motion
    samples = samples_of(motion.horizon)
    windows = simulator.windows(first_rows - motion.lead_in, samples + motion.lead_in)
    corrections = np.zeros((len(first_rows), windows.starts.doubts.shape[2]))
    if motion.lead_in:
        lead_ins = WindowProblem(simulator, windows._replace(samples=samples_of(motion.lead_in)), shifts)
        lead_ins.settle_starts(rounds=3)
        corrections = lead_ins.corrections
    readings = simulator.readings(windows, simulator.space.values(shifts)[None], corrections[None])[0]
    return Prediction(windows.rows, readings, _channel_errors(motion, first_rows, windows.rows, readings))

"""Logs as evenly spaced rows in SI units, and the windows of them that are simulated."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...common.logs.recording import Segment, read_recording
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...sim.mjcf.model import substeps_for
from ...sim.mjcf.readings import COUNTER_WRAP
from .robot import DescribedRobot, Sensor, floating_base

_HORIZON_S = 0.5
_FLOATING_HORIZON_S = 0.3  # with no controller to answer it, a balancer's smallest error soon grows into a fall
_LEAD_IN_S = 0.1
_FEWEST_ROWS = 5  # of a window, or of a lead-in
_SAME_STEP = 0.02


@dataclass(frozen=True)
class Motion:
    """All the logs, end to end. No window crosses from one segment to the next."""

    model: Any  # a copy, whose time step divides `step_s`
    sensors: list[Sensor]  # those that the logs have
    step_s: float
    substeps: int
    readings: np.ndarray  # in SI units, and unwrapped
    actions: np.ndarray
    time_s: np.ndarray  # within each row's file
    segments: list[range]
    paths: list[Path]  # of each segment
    notes: list[str]

    def columns(self, kind: str) -> list[int]:
        return [column for column, sensor in enumerate(self.sensors) if sensor.kind == kind]

    def segment_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted([segment.start for segment in self.segments], rows, side="right") - 1

    def rows_in(self, seconds: float) -> int:
        return max(round(seconds / self.step_s), _FEWEST_ROWS)

    @property
    def compared(self) -> np.ndarray:
        """For each sensor, whether a simulation can be held to it. A floating base's place and heading are unknown."""
        is_floating = floating_base(self.model) is not None
        return np.array([not (is_floating and each.kind in ("world", "orientation")) for each in self.sensors])

    @property
    def horizon(self) -> int:
        """The rows of a window."""
        return self.rows_in(_HORIZON_S if floating_base(self.model) is None else _FLOATING_HORIZON_S)

    @property
    def lead_in(self) -> int:
        """The rows before a prediction from which its start is estimated: none, if the whole state is measured."""
        measured = {(each.kind, each.element) for each in self.sensors if each.kind in ("position", "speed")}
        return 0 if len(measured) == 2 * self.model.nv else self.rows_in(_LEAD_IN_S)

    def windows(self) -> np.ndarray:
        """The first row of each, one after the other."""
        horizon = self.horizon
        first = max(self.lead_in, 1)
        starts = [start for each in self.segments for start in range(each.start + first, each.stop - horizon, horizon)]
        if not starts:
            longest = max(map(len, self.segments)) * self.step_s
            raise InputError(
                f"The longest unbroken stretch of the log lasts {longest:.2g} s, and a comparison needs "
                f"{(first + horizon + 1) * self.step_s:.2g} s. Record longer episodes."
            )
        return np.array(starts)


def _joint_range(model: Any, sensor: Sensor) -> tuple[float, float] | None:
    if sensor.kind != "position" or not model.jnt_limited[sensor.element]:
        return None
    low, high = model.jnt_range[sensor.element]
    return float(low), float(high)


def _unwrapped(values: np.ndarray, sensor: Sensor, model: Any) -> np.ndarray:
    """In SI units, without the jumps of a 16-bit counter or of an angle that is kept within one turn."""
    if sensor.kind != "position" or sensor.unit != "rad":
        return values / sensor.scale
    if sensor.logged_as.unit == "count":
        values = np.unwrap(values, period=COUNTER_WRAP)
    angles = values / sensor.scale
    if np.ptp(angles) <= 1.01 * math.tau:
        angles = np.unwrap(angles)
    if limits := _joint_range(model, sensor):
        angles = angles - math.tau * round((np.median(angles) - np.mean(limits)) / math.tau)
    return angles


def _in_si(segment: Segment, sensors: Sequence[Sensor], model: Any) -> Segment:
    columns = [_unwrapped(values, sensor, model) for values, sensor in zip(segment.readings.T, sensors, strict=True)]
    return replace(segment, readings=np.stack(columns, axis=1))


def _simulated_step(log_step_s: float, timestep: float) -> float:
    """A whole number of the model's own steps where that will serve, since its time step is a part of the model."""
    steps = max(round(log_step_s / timestep), 1)
    if log_step_s < timestep or abs(steps * timestep / log_step_s - 1) < _SAME_STEP:
        return steps * timestep
    return log_step_s


def read_motion(logs: Sequence[StrPath], robot: DescribedRobot, columns: Mapping[str, str] | None) -> Motion:
    model = copy.copy(robot.model)
    ranges = {each.name: limits for each in robot.sensors if each.scale == 1 and (limits := _joint_range(model, each))}
    offered = [sensor.logged_as for sensor in robot.sensors]
    recording = read_recording(logs, offered, robot.actions, columns=columns, period_s=robot.period_s, ranges=ranges)
    sensors = [sensor for sensor in robot.sensors if sensor.logged_as in recording.observations]
    step_s = _simulated_step(recording.step_s, model.opt.timestep)
    segments = [_in_si(segment, sensors, model).evenly_spaced(step_s) for segment in recording.segments]
    ends = np.cumsum([len(segment.time_s) for segment in segments]).tolist()
    motion = Motion(
        model=model,
        sensors=sensors,
        step_s=step_s,
        substeps=substeps_for(model, 1 / step_s),
        readings=np.concatenate([segment.readings for segment in segments]),
        actions=np.concatenate([segment.applied for segment in segments]),
        time_s=np.concatenate([segment.time_s for segment in segments]),
        segments=[range(start, end) for start, end in zip([0, *ends], ends, strict=False)],
        paths=[segment.path for segment in segments],
        notes=list(recording.notes),
    )
    if not np.ptp(motion.readings[:, motion.compared], axis=0).any():
        raise InputError(
            "No reading of the log's joints or IMU ever changes, so there is no motion to compare. Check the sensors "
            "and --column, or record with a higher --limit."
        )
    return motion

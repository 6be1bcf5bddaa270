"""Plays a log's actions to many copies of a model at once, each with its own parameters and start."""

import copy
from itertools import pairwise
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from ...runtime.errors import CheckError
from ...sim.mjcf.readings import Readout
from .motion import Motion
from .parameters import ParameterSpace
from .starts import StartGuesser, Starts

_COPIES = 2048  # at a time
_FEW_COPIES = 128  # for which waking other threads takes longer than the work
_SOLVER_TOLERANCE = 1e-12  # so that a small change of a parameter is not lost in it


class Windows(NamedTuple):
    """Stretches of a log, all of one length."""

    first_rows: np.ndarray
    samples: np.ndarray  # the rows at which simulation and log are compared, counted from a window's first
    starts: Starts

    @property
    def rows(self) -> np.ndarray:
        return self.first_rows[:, None] + self.samples


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of rows of quaternions."""
    scalar = first[:, :1] * second[:, :1] - np.sum(first[:, 1:] * second[:, 1:], axis=1, keepdims=True)
    vector = first[:, :1] * second[:, 1:] + second[:, :1] * first[:, 1:] + np.cross(first[:, 1:], second[:, 1:])
    return np.hstack([scalar, vector])


def _move(model: Any, positions: np.ndarray, changes: np.ndarray) -> None:
    """mj_integratePos, for a row of each copy."""
    for joint in range(model.njnt):
        kind, address, dof = model.jnt_type[joint], model.jnt_qposadr[joint], model.jnt_dofadr[joint]
        if kind == mujoco.mjtJoint.mjJNT_FREE:
            positions[:, address : address + 3] += changes[:, dof : dof + 3]
            turn = np.hstack([np.ones((len(changes), 1)), changes[:, dof + 3 : dof + 6] / 2])
            quaternions = positions[:, address + 3 : address + 7]
            quaternions[:] = _product(quaternions, turn / np.linalg.norm(turn, axis=1, keepdims=True))
        elif kind != mujoco.mjtJoint.mjJNT_BALL:
            positions[:, address] += changes[:, dof]


class LogSimulator:
    def __init__(self, motion: Motion, space: ParameterSpace) -> None:
        self.motion = motion
        self.space = space
        self._guesser = StartGuesser(motion)
        self._model = model = copy.copy(motion.model)
        # These shortcuts were compiled for the centres of mass as they were.
        model.body_sameframe[model.body_simple == 0] = 0
        model.geom_sameframe[:] = 0
        model.site_sameframe[:] = 0
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
        model.opt.tolerance = min(model.opt.tolerance, _SOLVER_TOLERANCE)
        self._readout = Readout(model, observe=[each.name for each in motion.sensors], truth=(), encoders={}, counts={})
        self._small = Batch(model, _FEW_COPIES, nthread=1)
        self._large = Batch(model, _COPIES)
        self._segment_starts = np.array([segment.start for segment in motion.segments])

    def windows(self, first_rows: np.ndarray, samples: np.ndarray) -> Windows:
        return Windows(first_rows, samples, self._guesser.guess(first_rows))

    def readings(self, windows: Windows, values: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        """What the sensors would read, by trial, window, sample and sensor.

        Each trial has a row of the parameters' `values`, and for each window `corrections`: a weight for each of its
        start's doubts.
        """
        trials, count = len(values), len(windows.first_rows)
        trial_of, window_of = np.divmod(np.arange(trials * count), count)
        parts = []
        for first in range(0, trials * count, _COPIES):
            trial, window = trial_of[first : first + _COPIES], window_of[first : first + _COPIES]
            chosen = Windows(windows.first_rows[window], windows.samples, windows.starts.of(window))
            try:
                parts.append(self._simulate(chosen, values[trial], corrections[trial, window]))
            except SimulationError as error:
                raise CheckError(f"{error}. Check the model.") from None
        return np.concatenate(parts).reshape(trials, count, len(windows.samples), -1)

    def _simulate(self, windows: Windows, values: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        """With a copy for each window."""
        motion, model, count = self.motion, self._model, len(values)
        batch = self._small if count <= _FEW_COPIES else self._large
        copies = np.arange(count, dtype=np.int32)
        self.space.write(values, lambda field: batch.expand(field)[:count])
        batch.set_const(copies)
        batch.reset(copies, stage=mujoco.mjtStage.mjSTAGE_NONE)

        offsets = self.space.offsets(values, len(motion.sensors))
        states, doubts, by_offset = windows.starts
        changes = np.einsum("csd,cd->cs", doubts, corrections) + np.einsum("cso,co->cs", by_offset, offsets)
        batch.state[:count] = states
        _move(model, batch.bind("qpos")[:count], changes[:, : model.nv])
        batch.bind("qvel")[:count] += changes[:, model.nv : 2 * model.nv]
        batch.bind("act")[:count] += changes[:, 2 * model.nv :]

        actions = self._delayed_actions(windows, values[:, self.space.delay])
        controls = batch.bind("ctrl")[:count]
        sources = [batch.bind(field)[:count] for field in self._readout.fields]
        readings = []
        for first, sample in pairwise([0, *windows.samples.tolist()]):
            if sample - first > 1:
                between = np.repeat(actions[first : sample - 1].swapaxes(0, 1), motion.substeps, axis=1)
                batch.rollout(between.shape[1], between, record=(), ids=copies)
            controls[:] = actions[sample - 1]
            batch.step(copies, motion.substeps, self._readout.stage)
            readings.append(self._readout.read_rows(sources))
        return np.stack(readings, axis=1) + offsets[:, None]

    def _delayed_actions(self, windows: Windows, delays_s: np.ndarray) -> np.ndarray:
        """By step and copy. A delay of part of a step mixes two actions."""
        motion = self.motion
        whole, part = np.divmod(np.maximum(delays_s, 0) / motion.step_s, 1)
        rows = windows.first_rows - whole.astype(int) + np.arange(windows.samples[-1])[:, None]
        earliest = self._segment_starts[motion.segment_of(windows.first_rows)]
        newer = motion.actions[np.maximum(rows, earliest)]
        older = motion.actions[np.maximum(rows - 1, earliest)]
        return newer + part[:, None] * (older - newer)

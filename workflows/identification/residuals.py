"""The least-squares problem: how far a set of windows is from the log, once each start is the best for its window.

The starts are unknowns too, but each touches one window alone. So they are solved for inside the residual, and the
optimiser sees only the parameters (variable projection).
"""

from typing import NamedTuple

import numpy as np

from .motion import Motion
from .simulator import LogSimulator, Windows

_NUDGE = 1e-5  # for a finite difference, in units of an expected error
_CLOSEST = 2e-4  # the share of a sensor's motion below which no error is trusted to be
_OUTLIER = 3.0  # a window with this many times the usual error counts half


class Linearisation(NamedTuple):
    """By window. With the starts solved for, the residuals change by `jacobian` times the change of the shifts."""

    residuals: np.ndarray
    jacobian: np.ndarray


def _correlated_samples(errors: np.ndarray) -> np.ndarray:
    """For each sensor, how many samples in a row tell only as much as one, from their correlation at a lag of one."""
    power = np.maximum(np.sum(errors**2, axis=(0, 1)), 1e-300)
    differences = np.sum(np.diff(errors, axis=1) ** 2, axis=(0, 1))
    correlation = np.clip(1 - differences / power / 2, 0, 0.999)
    return np.minimum((1 + correlation) / (1 - correlation), errors.shape[1])


def weights_for(errors: np.ndarray, motion: Motion, windows: Windows) -> np.ndarray:
    """Those that make each independent part of these errors about 1, and that keep a few bad windows from ruling."""
    movement = np.sqrt(np.mean(motion.readings[windows.rows].var(axis=1), axis=0))
    floor = np.maximum(_CLOSEST * movement, 1e-5)
    by_window = np.mean(errors**2, axis=1) + floor**2
    badness = np.mean((by_window / np.quantile(by_window, 0.75, axis=0))[:, motion.compared], axis=1)
    trust = 1 / (1 + badness / _OUTLIER**2)
    spread = np.sqrt(np.average(by_window, axis=0, weights=trust))
    trusted = errors * np.sqrt(trust)[:, None, None]
    by_sensor = motion.compared / spread / np.sqrt(_correlated_samples(trusted))
    return np.sqrt(trust)[:, None, None] * by_sensor


class WindowProblem:
    """`shifts` and `corrections` are the best parameters and starts so far."""

    def __init__(self, simulator: LogSimulator, windows: Windows, shifts: np.ndarray) -> None:
        self.simulator = simulator
        self.windows = windows
        self.shifts = shifts
        count, _, doubts = windows.starts.doubts.shape
        self.corrections = np.zeros((count, doubts))
        self._measured = simulator.motion.readings[windows.rows]
        self._solver = np.zeros((count, doubts, self._measured[0].size + doubts))  # from residuals to corrections
        self._following = np.zeros((count, doubts, len(shifts)))  # how the best corrections move with the shifts
        self._weights = np.ones(1)
        self.reweigh()

    def _errors(self, shifts: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        return self.simulator.readings(self.windows, self.simulator.space.values(shifts), corrections) - self._measured

    def _residuals(self, shifts: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        """By trial and window. A correction is a residual too, since the guess was no arbitrary one."""
        weighted = self._errors(shifts, corrections) * self._weights
        return np.concatenate([weighted.reshape(*corrections.shape[:2], -1), corrections], axis=2)

    def reweigh(self) -> None:
        errors = self._errors(self.shifts[None], self.corrections[None])[0]
        self._weights = weights_for(errors, self.simulator.motion, self.windows)

    def at(self, shifts: np.ndarray, steps: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The residuals and the corrections, after Gauss-Newton steps on the starts. No step makes a window worse."""
        corrections = self.corrections + self._following @ (shifts - self.shifts)
        residuals = self._residuals(shifts[None], corrections[None])[0]
        stride = np.ones((len(corrections), 1))
        for _ in range(steps):
            tried = corrections - stride * np.einsum("wdr,wr->wd", self._solver, residuals)
            outcome = self._residuals(shifts[None], tried[None])[0]
            is_better = np.sum(outcome**2, axis=1, keepdims=True) < np.sum(residuals**2, axis=1, keepdims=True)
            corrections = np.where(is_better, tried, corrections)
            residuals = np.where(is_better, outcome, residuals)
            stride = np.where(is_better, 1.0, stride / 3)
        return residuals, corrections

    def move_to(self, shifts: np.ndarray, corrections: np.ndarray) -> None:
        self.shifts = shifts
        self.corrections = corrections

    def settle_starts(self, rounds: int) -> None:
        """With the parameters as they are."""
        for _ in range(rounds):
            self.linearise(np.zeros(0, int))
            self.corrections = self.at(self.shifts, steps=2)[1]
            self.reweigh()

    def linearise(self, wanted: np.ndarray) -> Linearisation:
        """The Jacobian has a column for each of the parameters `wanted`."""
        doubts = self.corrections.shape[1]
        shifts = np.tile(self.shifts, (1 + doubts + len(wanted), 1))
        corrections = np.tile(self.corrections, (len(shifts), 1, 1))
        corrections[1 : 1 + doubts] += _NUDGE * np.eye(doubts)[:, None]
        shifts[1 + doubts + np.arange(len(wanted)), wanted] += _NUDGE
        trials = self._residuals(shifts, corrections)
        slopes = np.moveaxis((trials[1:] - trials[0]) / _NUDGE, 0, 2)
        by_start, by_parameter = slopes[..., :doubts], slopes[..., doubts:]
        self._solver = np.linalg.pinv(by_start)
        following = -self._solver @ by_parameter
        self._following[:] = 0
        self._following[..., wanted] = following
        residuals = trials[0] - (by_start @ (self._solver @ trials[0][..., None]))[..., 0]
        return Linearisation(residuals, by_parameter + by_start @ following)

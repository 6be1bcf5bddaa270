"""Fits the parameters: first on short windows, in which even a poor model cannot stray far, and then on long ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mujoco import minimize

from .residuals import Linearisation, WindowProblem
from .simulator import LogSimulator
from .uncertainty import choose_held

_SAMPLES = 25  # that are compared in a window, at most
_ROUGH_WINDOWS = 40
_MOST_WORK = 2e7  # of one Jacobian, in MuJoCo's steps times degrees of freedom
_UNFELT = 0.1  # a parameter that moves the residuals by less than this is not worth its simulations
_DELAYS_TRIED = 13


class FitResult(NamedTuple):
    shifts: np.ndarray
    is_held: np.ndarray
    linearisation: Linearisation  # by every parameter, at `shifts`


def evenly_chosen(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]


def most_windows(simulator: LogSimulator) -> int:
    """That a fit takes, so that its time and memory have a limit."""
    motion = simulator.motion
    trials = len(simulator.space) + 2 * motion.model.nv
    return max(int(_MOST_WORK / (trials * motion.horizon * motion.substeps * motion.model.nv)), _ROUGH_WINDOWS)


def samples_of(rows: int) -> np.ndarray:
    stride = -(-rows // _SAMPLES)
    return np.arange(rows, 0, -stride)[::-1]


def _problem(simulator: LogSimulator, first_rows: np.ndarray, pieces: int, shifts: np.ndarray) -> WindowProblem:
    """With each window cut into `pieces`."""
    motion = simulator.motion
    rows = motion.rows_in(motion.horizon * motion.step_s / pieces)
    starts = first_rows[:, None] + rows * np.arange(motion.horizon // rows)
    problem = WindowProblem(simulator, simulator.windows(starts.ravel(), samples_of(rows)), shifts)
    problem.settle_starts(rounds=2)
    return problem


def _descend(problem: WindowProblem, is_free: np.ndarray, iterations: int) -> None:
    """Levenberg-Marquardt within the bounds. Each shift is a residual too, which keeps it near the user's value."""
    space = problem.simulator.space
    free = np.flatnonzero(is_free)
    first = problem.linearise(free).jacobian
    is_felt = np.linalg.norm(first, axis=(0, 1)) > _UNFELT
    free = free[is_felt]
    if not len(free):
        return
    unused = [first[..., is_felt]]
    tried = {}

    def residual(point: np.ndarray) -> np.ndarray:
        shifts = problem.shifts.copy()
        shifts[free] = point[:, 0]
        residuals, corrections = problem.at(shifts)
        tried[point.tobytes()] = (shifts, corrections)
        return np.concatenate([residuals.ravel(), point[:, 0]])[:, None]

    def jacobian(point: np.ndarray, _: np.ndarray) -> np.ndarray:
        problem.move_to(*tried[point.tobytes()])
        slopes = unused.pop() if unused else problem.linearise(free).jacobian
        return np.vstack([slopes.reshape(-1, len(free)), np.eye(len(free))])

    best, _ = minimize.least_squares(
        problem.shifts[free],
        residual,
        bounds=[space.lowest[free], space.highest[free]],
        jacobian=jacobian,
        mu_min=1.0,
        mu_max=1e6,
        mu_factor=10.0,
        xtol=5e-3,
        max_iter=iterations,
        verbose=minimize.Verbosity.SILENT,
    )
    problem.move_to(*tried[best.tobytes()])
    problem.reweigh()


def _scan_delay(problem: WindowProblem, is_free: np.ndarray) -> None:
    """The error has many dips along the delay. Each is judged by what one step of the other parameters would leave."""
    space, motion = problem.simulator.space, problem.simulator.motion
    others = np.flatnonzero(is_free & (np.arange(len(space)) != space.delay))
    slopes = problem.linearise(others).jacobian
    slopes = np.vstack([slopes.reshape(slopes.shape[0] * slopes.shape[1], len(others)), np.eye(len(others))])
    basis = np.linalg.qr(slopes).Q
    steps = np.arange(int(space.parameters[space.delay].highest / motion.step_s) + 1)
    values = space.values(problem.shifts)
    outcomes = []
    for delay_s in [values[space.delay], *evenly_chosen(steps, _DELAYS_TRIED) * motion.step_s]:
        values[space.delay] = delay_s
        shifts = problem.shifts.copy()
        shifts[space.delay] = space.shifts(values)[space.delay]
        residuals, corrections = problem.at(shifts)
        stacked = np.concatenate([residuals.ravel(), shifts[others]])
        cost = stacked @ stacked - np.sum((basis.T @ stacked) ** 2) + shifts[space.delay] ** 2
        outcomes.append((cost, shifts, corrections))
    _, shifts, corrections = min(outcomes, key=lambda outcome: outcome[0])
    problem.move_to(shifts, corrections)


def fit(
    simulator: LogSimulator, first_rows: np.ndarray, is_known: np.ndarray, progress: Callable[[str], None]
) -> FitResult:
    """On the windows that start at `first_rows`. The parameters that the user knows stay as they are."""
    space = simulator.space
    is_free = ~is_known
    rough_rows = evenly_chosen(first_rows, min(_ROUGH_WINDOWS, most_windows(simulator) // 4))

    progress("Fitting short windows")
    problem = _problem(simulator, rough_rows, pieces=4, shifts=np.zeros(len(space)))
    for _ in range(3):
        if is_free[space.delay]:
            _scan_delay(problem, is_free)
        _descend(problem, is_free, iterations=5)
    problem = _problem(simulator, rough_rows, pieces=2, shifts=problem.shifts)
    _descend(problem, is_free, iterations=5)

    progress("Fitting whole windows")
    problem = _problem(simulator, first_rows, pieces=1, shifts=problem.shifts)
    for _ in range(2):
        _descend(problem, is_free, iterations=4)

    progress("Holding what the log cannot tell")
    everything = np.arange(len(space))
    is_held, shifts = choose_held(problem.linearise(everything), problem.shifts, is_known, space)
    problem.move_to(shifts, problem.at(shifts)[1])
    _descend(problem, ~is_held, iterations=8)
    return FitResult(problem.shifts, is_held, problem.linearise(everything))

"""What a log can and cannot tell of the parameters. All of it is in shifts, whose expected size is 1."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ...common.stats import student_t
from .parameters import ParameterSpace
from .residuals import Linearisation

_OPEN = 0.5  # a parameter is not determined if the log alone leaves this much of its expected error
_WEAK_PRIOR = 0.01
_TOLERATED = 4.0  # the rise in χ² that holding one parameter may cost
_BLOCKS = 20
NORMAL_95 = NormalDist().inv_cdf(0.975)


def _information(jacobian: np.ndarray) -> np.ndarray:
    rows = jacobian.reshape(-1, jacobian.shape[2])
    return rows.T @ rows


def _condition(covariance: np.ndarray, index: int) -> None:
    """On that parameter being known."""
    covariance -= np.outer(covariance[index], covariance[index]) / covariance[index, index]


def choose_held(
    linearisation: Linearisation, shifts: np.ndarray, is_known: np.ndarray, space: ParameterSpace
) -> tuple[np.ndarray, np.ndarray]:
    """Which parameters go back to the user's values, and the shifts with which the others make up for that.

    Where several can stand in for each other, the one that the fit has moved least is held, until none can.
    """
    information = _information(linearisation.jacobian)
    identity = np.eye(len(space))
    covariance = np.linalg.inv(information + identity)
    by_log_alone = np.linalg.inv(information + _WEAK_PRIOR * identity)
    is_held = is_known.copy()
    shifts = shifts.copy()
    for index in np.flatnonzero(is_held).tolist():
        _condition(covariance, index)
        _condition(by_log_alone, index)
    while True:
        candidates = np.flatnonzero(~is_held & (by_log_alone.diagonal() > _OPEN**2))
        variances = covariance.diagonal()[candidates]
        outcomes = shifts - covariance[candidates] * (shifts[candidates] / variances)[:, None]
        beyond = outcomes - np.clip(outcomes, space.lowest, space.highest)
        costs = shifts[candidates] ** 2 / variances + np.sum(beyond**2 * (1 + information.diagonal()), axis=1)
        if not len(candidates) or costs.min() > _TOLERATED:
            return is_held, np.where(is_held, 0.0, shifts)
        index = int(candidates[costs.argmin()])
        shifts = np.clip(outcomes[costs.argmin()], space.lowest, space.highest)
        is_held[index] = True
        _condition(covariance, index)
        _condition(by_log_alone, index)


class Uncertainty(NamedTuple):
    """Each column is an independent error of the shifts, of the size that a 95% interval reaches."""

    of_log: np.ndarray  # if the held parameters are right
    of_held: np.ndarray  # a column for each parameter: what an error of the user's in it would bring


def uncertainty_of(linearisation: Linearisation, is_held: np.ndarray, is_known: np.ndarray) -> Uncertainty:
    """Errors that follow each other are alike, so this leaves out whole stretches of the log in turn: a jackknife."""
    residuals, jacobian = linearisation
    count = len(is_held)
    free = np.flatnonzero(~is_held)
    information = _information(jacobian)
    curvature = information[np.ix_(free, free)] + np.eye(len(free))
    blocks = np.array_split(np.arange(len(residuals)), min(_BLOCKS, len(residuals)))
    moves = []
    for block in blocks:
        slopes = jacobian[block][..., free].reshape(residuals[block].size, len(free))
        moves.append(np.linalg.solve(curvature - slopes.T @ slopes, slopes.T @ residuals[block].ravel()))
    scatter = (moves - np.mean(moves, axis=0)).T * np.sqrt(1 - 1 / len(blocks)) * student_t(len(blocks) - 1)
    pull = NORMAL_95 * np.linalg.inv(curvature)  # toward the user's values, which are off too
    of_log = np.zeros((count, len(blocks) + len(free)))
    of_log[free] = np.hstack([scatter, pull])
    of_held = NORMAL_95 * np.diag(is_held & ~is_known).astype(float)
    of_held[free] = -np.linalg.solve(curvature, information[free] @ of_held)
    return Uncertainty(of_log, of_held)

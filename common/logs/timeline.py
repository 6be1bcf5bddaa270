"""Puts a file's rows on a clock that only goes forward, and cuts them where motion is missing."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from ...runtime.errors import InputError
from .columns import EPISODE, TIME

GAP_STEPS = 5  # a wait of more than this many usual steps ends a segment

Rows = dict[str, np.ndarray]  # columns of one length, by our names


def select(rows: Rows, which: np.ndarray | slice) -> Rows:
    return {name: column[which] for name, column in rows.items()}


def usual_step(times: np.ndarray) -> float:
    """The median time from one stamp to the next that differs, or 0 if none does."""
    steps = np.abs(np.diff(times))
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def oldest_first(path: Path, rows: Rows) -> Rows:
    steps = np.diff(rows[TIME])
    back = (steps < 0).sum() / max(np.count_nonzero(steps), 1)
    if back > 0.9:
        return select(rows, slice(None, None, -1))
    if back > 0.25:
        raise InputError(f"{path}: the time goes back in {back:.0%} of the rows. Sort them by time.")
    return rows


def without_copies(rows: Rows) -> Rows:
    """A row that was written twice counts once."""
    is_new = np.any([np.diff(column, prepend=np.nan) != 0 for column in rows.values()], axis=0)
    return select(rows, is_new)


def split_at_gaps(rows: Rows) -> list[Rows]:
    """Also where an episode ends, or the clock starts again. Each segment has at least two rows."""
    steps = np.diff(rows[TIME])
    is_break = (steps < 0) | (steps > (GAP_STEPS + 0.5) * usual_step(rows[TIME]))
    if EPISODE in rows:
        is_break |= np.diff(rows[EPISODE]) != 0
    edges = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(rows[TIME])]
    segments = [_spread_repeats(select(rows, slice(*pair))) for pair in pairwise(edges)]
    return [segment for segment in segments if len(segment[TIME]) > 1]


def _spread_repeats(rows: Rows) -> Rows:
    """Rows that share a stamp, as from a coarse clock, are spread evenly up to the next. The last stamp keeps one."""
    firsts = np.flatnonzero(np.diff(rows[TIME], prepend=-np.inf))
    count = firsts[-1] + 1
    return select(rows, slice(count)) | {TIME: np.interp(np.arange(count), firsts, rows[TIME][firsts])}

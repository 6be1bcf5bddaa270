"""The numbers of a CSV file, by column."""

import csv
import math
from array import array
from collections.abc import Collection
from pathlib import Path

import numpy as np

from .errors import InputError
from .files import check_readable

_MAX_MAGNITUDE = 1e30  # a chart's own arithmetic overflows near the end of a float's range


def _number(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if abs(value) <= _MAX_MAGNITUDE else math.nan


def read_columns(path: Path, limit: int, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Each column by its header, with NaN for a cell that holds no number. A row that was cut short is dropped.

    With `only`, the other columns are there too, but empty. `limit` is the most bytes that the file may have.
    """
    check_readable(path, limit)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            rows = csv.reader(file)
            header = next(rows, [])
            columns = {name: array("d") for name in header}
            wanted = [(header.index(name), column) for name, column in columns.items() if only is None or name in only]
            for row in rows:
                if len(row) == len(header):
                    for place, column in wanted:
                        column.append(_number(row[place]))
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as CSV: {error}.") from None
    return {name: np.asarray(column) for name, column in columns.items()}

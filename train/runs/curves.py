"""A run's curves, as CSV and for TensorBoard."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter
from tensorboardX.summary import Summary  # pyright: ignore[reportAttributeAccessIssue]

from ...runtime.csv_columns import read_columns
from ...runtime.files import write_atomically

CURVES_FILE = "curves.csv"
MAX_CURVES_BYTES = 2**30


def read_curves(folder: Path) -> dict[str, np.ndarray]:
    """Each column by its name, with NaN where a row has no value."""
    return read_columns(folder / CURVES_FILE, MAX_CURVES_BYTES)


def _rows_up_to(folder: Path, steps: int) -> dict[str, np.ndarray]:
    earlier = read_curves(folder) if (folder / CURVES_FILE).exists() else {}
    return {name: column[earlier["steps"] <= steps] for name, column in earlier.items()} if "steps" in earlier else {}


def _cells(steps: int, values: Mapping[str, float]) -> dict[str, Any]:
    return {name: f"{value:.6g}" for name, value in values.items() if not math.isnan(value)} | {"steps": steps}


class Curves:
    """Rows after `steps` are dropped: a resumed run takes those steps again."""

    def __init__(self, folder: Path, names: Sequence[str], steps: int) -> None:
        self._folder = folder
        self._rewrite(names, steps)
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1, flush_secs=10)
        self._events: Any = self._board.file_writer

    def _rewrite(self, names: Sequence[str], steps: int) -> None:
        """Writes the rows up to `steps` under a header that also has `names`, and opens the file for more."""
        path = self._folder / CURVES_FILE
        earlier = _rows_up_to(self._folder, steps)
        columns = list(dict.fromkeys(["steps", *earlier, *names]))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        for row in zip(*earlier.values(), strict=True):
            values = dict(zip(earlier, row, strict=True))
            writer.writerow(_cells(int(values["steps"]), values))
        write_atomically(path, text.getvalue())
        self._file = path.open("a", encoding="utf-8", newline="", buffering=1)
        self._csv = csv.DictWriter(self._file, columns, lineterminator="\n")

    def add(self, steps: int, values: Mapping[str, float]) -> None:
        if values.keys() - self._csv.fieldnames:  # a reward's terms are known once an episode has ended
            self._file.close()
            self._rewrite(list(values), steps)
        self._csv.writerow(_cells(steps, values))
        # One event for the row: one for each value would take 3% of a fast run.
        summary = Summary(value=[{"tag": name, "simple_value": value} for name, value in values.items()])
        self._events.add_summary(summary, steps)

    def close(self) -> None:
        self._file.close()
        self._board.close()

"""A run's curves, as CSV and for TensorBoard."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter
from tensorboardX.summary import Summary  # pyright: ignore[reportAttributeAccessIssue]

from ...runtime.files import read_limited, write_atomically

CURVES_FILE = "curves.csv"
MAX_CURVES_BYTES = 2**30


def _whole_rows_up_to(path: Path, steps: int) -> list[str]:
    lines = read_limited(path, MAX_CURVES_BYTES).decode(errors="replace").splitlines(keepends=True)
    cells = ((line, line.partition(",")[0]) for line in lines if line.endswith("\n"))
    return [line for line, first in cells if first.isdecimal() and int(first) <= steps]


class Curves:
    """Rows after `steps` are dropped: a resumed run takes those steps again."""

    def __init__(self, folder: Path, names: Sequence[str], steps: int) -> None:
        path, columns = folder / CURVES_FILE, ["steps", *names]
        kept = _whole_rows_up_to(path, steps) if path.exists() else []
        write_atomically(path, "".join([",".join(columns), "\n", *kept]))
        self._file = path.open("a", newline="", buffering=1)
        self._csv = csv.DictWriter(self._file, columns, lineterminator="\n")
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1, flush_secs=10)
        self._events: Any = self._board.file_writer

    def add(self, steps: int, values: Mapping[str, float]) -> None:
        self._csv.writerow({"steps": steps} | {name: f"{value:.6g}" for name, value in values.items()})
        # One event for the row: one for each value would take 3% of a fast run.
        summary = Summary(value=[{"tag": name, "simple_value": value} for name, value in values.items()])
        self._events.add_summary(summary, steps)

    def close(self) -> None:
        self._file.close()
        self._board.close()

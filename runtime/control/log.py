"""The log: one CSV form that every command writes, and its reader.

A row has `time_s` on the robot's own clock, its `episode`, the readings as `obs:NAME`, the action that answered them as
`action:NAME`, and as `applied:NAME` what the motors were really given for it. Only the first, third and fourth of these
are required of a file. The prefixes also keep a spreadsheet from taking a name such as '=A1' for a formula.
"""

import contextlib
import csv
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..csv_columns import read_columns
from ..errors import CheckError, InputError
from ..files import StrPath
from ..interface.channels import Interface

MAX_LOG_BYTES = 2**30
LOOP_COLUMNS = ("lateness_us", "inference_us", "loop_us")


def channel_columns(interface: Interface) -> list[str]:
    sensors, motors = interface.names
    return [f"obs:{name}" for name in sensors] + [f"action:{name}" for name in motors]


class LogRow(NamedTuple):
    """A row, but for the applied action, which only the next sample tells."""

    step: int
    time_ns: int  # from any origin; the log starts at 0
    episode: int
    details: Sequence[object]  # one for each of the writer's `detail_columns`
    readings: np.ndarray
    action: np.ndarray


def check_new_log(path: StrPath) -> None:
    if Path(path).exists():
        raise InputError(f"{path} exists. Log to another file, or remove it.")


class LogWriter:
    """Writes a new file, a whole row at a time, so that a run that fails keeps its log. Use it as a context manager."""

    def __init__(self, path: StrPath, interface: Interface, detail_columns: Sequence[str] = LOOP_COLUMNS) -> None:
        check_new_log(path)
        self._path = path
        self._file = open(path, "xb", buffering=0)  # noqa: SIM115
        self._size = 0
        self._line = io.StringIO()
        self._csv = csv.writer(self._line)
        self._waiting: LogRow | None = None
        self._origin_ns: int | None = None
        self._unknown = np.full(len(interface.actions), np.nan)
        applied = [f"applied:{channel.name}" for channel in interface.actions]
        self._write(["step", "time_s", *detail_columns, *channel_columns(interface), "episode", *applied])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self.complete(None)

    def add(self, row: LogRow) -> None:
        """The row waits for `complete`."""
        self._waiting = row

    def complete(self, applied: np.ndarray | None) -> None:
        """Write the row that waits, if one does. An applied action that was never reported is nan."""
        row = self._waiting
        if row is None:
            return
        if self._origin_ns is None:
            self._origin_ns = row.time_ns
        cells = [row.step, f"{(row.time_ns - self._origin_ns) / 1e9:.6f}", *row.details]
        cells += _texts(row.readings) + _texts(row.action)
        cells += [row.episode, *_texts(self._unknown if applied is None else applied)]
        self._waiting = None
        self._write(cells)

    def _write(self, cells: Sequence[object]) -> None:
        self._line.seek(0)
        self._line.truncate()
        self._csv.writerow(cells)
        line = self._line.getvalue().encode()
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
            raise CheckError(
                f"Cannot write the log {self._path} beyond {self._size:,} bytes: {error.strerror}. Its rows so far are "
                "whole. Free some space, raise the limit on a file's size (ulimit -f), or log to another disk."
            ) from None
        self._size += len(line)


def _texts(values: np.ndarray) -> list[str]:
    return [f"{value:.9g}" for value in values.tolist()]


def read_log(path: StrPath, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Each column by its name, with NaN for a cell that holds no number. With `only`, the others are left empty."""
    return read_columns(Path(path), MAX_LOG_BYTES, only)

"""One or more logs of a robot, as segments of unbroken motion in the model's own channels and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ...runtime.control.log import MAX_LOG_BYTES
from ...runtime.csv_columns import CsvTable, read_form, read_table
from ...runtime.errors import InputError
from ...runtime.files import StrPath, check_readable
from ...runtime.interface.channels import ActionChannel, Channel
from .columns import EPISODE, TIME, ColumnFinder, LogColumn
from .doubts import UnitCheck, check_time_unit
from .timeline import Rows, oldest_first, select, split_at_gaps, usual_step, without_copies

_MOST_FAULTS = 0.2  # the share of a column's cells that may hold no number
_SAME_TIME = 0.02  # of a step: a stamp this near its place on a grid is on it


@dataclass(frozen=True)
class Segment:
    """Rows with no gap between them. Each number is finite. A row's action holds from its reading until the next."""

    path: Path
    time_s: np.ndarray  # rising, perhaps unevenly, from 0 at the file's first row
    readings: np.ndarray  # a column for each of the recording's observations
    actions: np.ndarray  # what was asked for
    applied: np.ndarray  # what the motors were really given, where the log says; else what was asked for

    def evenly_spaced(self, step_s: float) -> Self:
        """With a row every `step_s`. Readings are interpolated, so unwrap them first. An action is its step's mean."""
        start = self.time_s[0]
        count = int((self.time_s[-1] - start) / step_s + _SAME_TIME) + 1
        edges = start + step_s * np.arange(count + 1)
        if count == len(self.time_s) and np.abs(edges[:-1] - self.time_s).max() < _SAME_TIME * step_s:
            return replace(self, time_s=edges[:-1])
        changes = np.append(self.time_s, edges[-1] + step_s)

        def step_means(held: np.ndarray) -> np.ndarray:
            integral = np.cumsum(np.vstack([np.zeros_like(held[:1]), held * np.diff(changes)[:, None]]), axis=0)
            return np.diff(_interpolate(edges, changes, integral), axis=0) / step_s

        return replace(
            self,
            time_s=edges[:-1],
            readings=_interpolate(edges[:-1], self.time_s, self.readings),
            actions=step_means(self.actions),
            applied=step_means(self.applied),
        )


def _interpolate(wanted: np.ndarray, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(wanted, times, column) for column in rows.T], axis=1)


@dataclass(frozen=True)
class Recording:
    observations: tuple[Channel, ...]  # those that the logs have, in the order in which they were offered
    actions: tuple[ActionChannel, ...]
    segments: tuple[Segment, ...]
    notes: tuple[str, ...]  # what was converted or left out, for the user

    @property
    def seconds(self) -> float:
        return float(sum(segment.time_s[-1] - segment.time_s[0] for segment in self.segments))

    @property
    def step_s(self) -> float:
        """The median time between two rows."""
        return float(np.median(np.concatenate([np.diff(segment.time_s) for segment in self.segments])))


def read_recording(
    paths: Sequence[StrPath],
    observations: Sequence[Channel],
    actions: Sequence[ActionChannel],
    *,
    columns: Mapping[str, str] | None = None,
    period_s: float = 0.0,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Recording:
    """The logs must have each of `actions`, and at least one of `observations`.

    `columns` is what --column says. `period_s` is the task's, and `ranges` has the limits of any observations, such as
    a joint's. Both only help to notice a wrong unit.
    """
    files = _checked_files(paths)
    reader = _LogReader(observations, actions, columns or {}, period_s, ranges or {})
    found = {path: reader.find_columns(path) for path in files}
    logged = [each for each in observations if any(f"obs:{each.name}" in own for own in found.values())]
    segments = [segment for path in files for segment in reader.read(path, found[path], logged)]
    return Recording(tuple(logged), tuple(actions), tuple(segments), tuple(reader.notes))


def _checked_files(paths: Sequence[StrPath]) -> list[Path]:
    files = [Path(path) for path in paths]
    if not files:
        raise InputError("Name at least one log. Make one with: hdedge record")
    for place, path in enumerate(files):
        check_readable(path, MAX_LOG_BYTES)
        if any(path.samefile(earlier) for earlier in files[:place]):
            raise InputError(f"{path} is named twice. Name each log once.")
    size = sum(path.stat().st_size for path in files)
    if size > MAX_LOG_BYTES:
        raise InputError(f"The logs have {size:,} bytes together, and the limit is {MAX_LOG_BYTES:,}. Name fewer.")
    return files


class _LogReader:
    def __init__(
        self,
        observations: Sequence[Channel],
        actions: Sequence[ActionChannel],
        chosen: Mapping[str, str],
        period_s: float,
        ranges: Mapping[str, tuple[float, float]],
    ) -> None:
        self.notes: list[str] = []
        self._chosen = chosen
        self._period_s = period_s
        self._motors = [each.name for each in actions]
        self._units = {TIME: "s", EPISODE: ""} | {f"obs:{each.name}": each.unit for each in observations}
        self._ranges = {f"obs:{name}": limits for name, limits in ranges.items()}
        for kind in ("action", "applied"):
            self._units |= {f"{kind}:{each.name}": each.unit for each in actions}
            self._ranges |= {f"{kind}:{each.name}": (each.low, each.high) for each in actions}

    def find_columns(self, path: Path) -> dict[str, LogColumn]:
        finder = ColumnFinder(path, read_form(path, MAX_LOG_BYTES), self._units, self._chosen)
        found = {ours: column for ours in self._units if (column := finder.find(ours))}
        missing = [ours for ours in (TIME, *(f"action:{name}" for name in self._motors)) if ours not in found]
        if not any(ours.startswith("obs:") for ours in found):
            missing += [ours for ours in self._units if ours.startswith("obs:")]
        if missing:
            raise finder.missing_error(missing)
        for name in self._motors:
            # A log's own applied action must not stand in for another column that the user chose.
            if f"action:{name}" in self._chosen and f"applied:{name}" not in self._chosen:
                action = found[f"action:{name}"]
                applied = found.pop(f"applied:{name}", None)
                if applied and action.name == f"action:{name}":
                    found[f"applied:{name}"] = action._replace(name=applied.name)
        return found

    def read(self, path: Path, columns: dict[str, LogColumn], observations: Sequence[Channel]) -> list[Segment]:
        readings = [f"obs:{each.name}" for each in observations]
        if missing := [ours for ours in readings if ours not in columns]:
            raise InputError(f"{path} lacks {', '.join(missing)}, which another log has. Give logs of one kind.")
        table = read_table(path, MAX_LOG_BYTES, only={column.name for column in columns.values()})
        rows = without_copies(oldest_first(path, self._whole_rows(path, table, columns)))
        check_time_unit(path, columns[TIME], usual_step(rows[TIME]), self._period_s)
        rows[TIME] = rows[TIME] - rows[TIME][0]
        parts = split_at_gaps({ours: rows[ours] * columns[ours].factor for ours in rows})
        if not parts:
            raise InputError(f"{path} has no two rows in which '{columns[TIME].name}' goes forward. Check that column.")
        UnitCheck(path, parts, columns, self._units).check(self._ranges)
        for ours, column in columns.items():
            if column.factor != 1:
                self.notes.append(f"{path}: {ours} is '{column.name}' times {column.factor:.6g}.")
        if len(parts) > 1:
            self.notes.append(f"{path}: gaps and episodes part it into {len(parts)} segments.")
        return [
            Segment(
                path=path,
                time_s=part[TIME],
                readings=np.stack([part[ours] for ours in readings], axis=1),
                actions=np.stack([part[f"action:{name}"] for name in self._motors], axis=1),
                applied=np.stack(
                    [part.get(f"applied:{name}", part[f"action:{name}"]) for name in self._motors], axis=1
                ),
            )
            for part in parts
        ]

    def _whole_rows(self, path: Path, table: CsvTable, columns: Mapping[str, LogColumn]) -> Rows:
        """The rows that have a number in each column that is needed."""
        rows = {ours: table.columns[column.name] for ours, column in columns.items()}
        for name in self._motors:
            if (applied := rows.get(f"applied:{name}")) is not None:
                asked = rows[f"action:{name}"] * columns[f"action:{name}"].factor / columns[f"applied:{name}"].factor
                rows[f"applied:{name}"] = np.where(np.isnan(applied), asked, applied)
        count = len(rows[TIME])
        if broken := table.broken_lines:
            finding = f"line {broken[0]:,} is cut short, or has more cells than the header"
            if len(broken) > max(_MOST_FAULTS * count, 1):
                raise InputError(
                    f"{path}: {finding}, like {len(broken):,} lines in all. If the numbers have decimal commas, "
                    "part the columns with semicolons."
                )
            self.notes.append(f"{path}: {finding}. Lines left out so: {len(broken):,}.")
        for ours, values in rows.items():
            faults = int(np.isnan(values).sum())
            if faults and not ours.startswith("applied:"):
                line, text = table.first_faults[columns[ours].name]
                finding = f"'{columns[ours].name}' has no number in {faults:,} of {count:,} rows"
                finding += f", first in line {line:,}: {text!r:.40}"
                if faults > _MOST_FAULTS * count:
                    raise InputError(f"{path}: {finding}. Write plain numbers, or name another column with --column.")
                self.notes.append(f"{path}: {finding}. Those rows are left out.")
        rows = select(rows, np.all([np.isfinite(values) for values in rows.values()], axis=0))
        if len(rows[TIME]) < 2:
            raise InputError(f"{path} has fewer than two whole rows of numbers. Record for longer.")
        return rows

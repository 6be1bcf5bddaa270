"""The numbers of a CSV file, by column, as programs and spreadsheets save it."""

import csv
import math
import re
from array import array
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from .errors import InputError
from .files import check_readable

_MAX_MAGNITUDE = 1e30  # a chart's own arithmetic overflows near the end of a float's range
_SAMPLE_LINES = 400  # in which the header and the form of the file are looked for
_SAMPLE_CHARACTERS = 2**22
_DELIMITERS = "\t;,| "  # a comma comes late, since it may be the decimal mark
_RECENT_ROWS = 20
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")


class CsvForm(NamedTuple):
    """How a file is laid out."""

    names: list[str]  # of the columns; none if there is no header
    subtitles: list[str]  # a row of text under the header, such as units, or else empty strings
    delimiter: str
    decimal_marks: str  # both, if the start of the file does not show which
    rows_above: int  # before the first row of numbers


@dataclass
class CsvTable:
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # with NaN for a cell that holds no number
    first_faults: dict[str, tuple[int, str]] = field(default_factory=dict)  # the line and text of a column's first NaN
    broken_lines: list[int] = field(default_factory=list)  # left out, as cut short or too long


def _number(cell: str, decimal_marks: str = ".,") -> float:
    if "." in cell and "." not in decimal_marks:  # it would mark thousands
        return math.nan
    try:
        value = float(cell.replace(",", ".") if "," in decimal_marks else cell)
    except ValueError:
        return math.nan
    return value if abs(value) <= _MAX_MAGNITUDE else math.nan


@contextmanager
def _opened(path: Path, limit: int) -> Iterator[TextIO]:
    check_readable(path, limit)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            yield file
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as CSV: {error}.") from None


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]


def _delimiter_of(lines: list[str]) -> str:
    """The first that most lines have."""
    filled = [line for line in lines if line.strip()]
    for delimiter in _DELIMITERS:
        if 2 * sum(delimiter in line for line in filled) > len(filled):
            return delimiter
    return ","


def _is_data(row: list[str], width: int) -> bool:
    numbers = sum(not math.isnan(_number(cell)) for cell in row)
    return len(row) >= width and numbers > 0 and not (math.isnan(_number(row[0])) and numbers < 2)


def read_form(path: Path, limit: int) -> CsvForm:
    """The header is the fullest row above the numbers, so a title or comments may come before it."""
    with _opened(path, limit) as file:
        lines = list(islice(file.read(_SAMPLE_CHARACTERS).splitlines(keepends=True), _SAMPLE_LINES))
        if any("\0" in line for line in lines[:2]):
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
        delimiter = _delimiter_of(lines)
        rows = _split([line.lstrip("#% ") for line in lines], delimiter)
    widths = Counter(len(row) for row in rows if any(row))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    rows_above = next((place for place, row in enumerate(rows) if _is_data(row, width)), len(rows))
    titles = rows[:rows_above]
    names = max(titles, key=lambda row: sum(map(bool, row[:width])), default=[])
    below = titles[titles.index(names) + 1 :] if titles else []
    while names and not names[-1]:
        names = names[:-1]
    subtitles = next((row for row in below if any(row)), []) + [""] * len(names)
    marks = Counter(found[1] for row in rows[rows_above:] for cell in row if (found := _DECIMAL.fullmatch(cell)))
    return CsvForm(
        names=names,
        subtitles=subtitles[: len(names)],
        delimiter=delimiter,
        decimal_marks=marks.most_common(1)[0][0] if marks else ".,",
        rows_above=rows_above,
    )


def _ends_inside_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read() not in b"\r\n"


def read_table(path: Path, limit: int, only: Collection[str] | None = None) -> CsvTable:
    """With `only`, the other columns are there too, but empty. `limit` is the most bytes that the file may have."""
    form = read_form(path, limit)
    width = len(form.names)
    table = CsvTable()
    columns = {name: array("d") for name in form.names}
    wanted = [(form.names.index(name), name) for name in columns if only is None or name in only]
    last_cells: deque[str] = deque(maxlen=_RECENT_ROWS)
    last_line = 0
    with _opened(path, limit) as file:
        rows = csv.reader(file, delimiter=form.delimiter, skipinitialspace=True)
        for row in islice(rows, form.rows_above, None):
            if not "".join(row).strip() or row[0].startswith("#") or row == form.names:
                continue
            if len(row) < width or any(row[width:]):
                table.broken_lines.append(rows.line_num)
                continue
            for place, name in wanted:
                value = _number(row[place], form.decimal_marks)
                if math.isnan(value):
                    table.first_faults.setdefault(name, (rows.line_num, row[place]))
                columns[name].append(value)
            last_cells.append(row[-1])
            last_line = rows.line_num
        is_unfinished = last_line == rows.line_num and len(last_cells) > 1 and _ends_inside_a_line(path)
    # A last line that was cut inside its last number has all its cells. It shows by that number's length.
    is_cut = is_unfinished and len(last_cells.pop()) < min(map(len, last_cells))
    if is_cut:
        table.broken_lines.append(last_line)
    table.columns = {name: np.asarray(column[:-1] if is_cut else column) for name, column in columns.items()}
    return table


def read_columns(path: Path, limit: int, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Each column by its header, with NaN for a cell that holds no number. A row that was cut short is dropped."""
    return read_table(path, limit, only).columns

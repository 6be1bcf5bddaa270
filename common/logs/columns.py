"""Which column of a file holds each channel, and in which unit."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from ...runtime.csv_columns import CsvForm
from ...runtime.errors import InputError, suggest

TIME = "time_s"
EPISODE = "episode"
_OTHER_NAMES_OF_TIME = ("time", "t", "timestamp", "time_stamp", "stamp")

# Each unit's SI unit, and its size in that.
UNITS = {
    "s": ("s", 1.0),
    "ms": ("s", 1e-3),
    "us": ("s", 1e-6),
    "ns": ("s", 1e-9),
    "rad": ("rad", 1.0),
    "deg": ("rad", math.pi / 180),
    "rev": ("rad", math.tau),
    "rad/s": ("rad/s", 1.0),
    "deg/s": ("rad/s", math.pi / 180),
    "rpm": ("rad/s", math.tau / 60),
    "m": ("m", 1.0),
    "mm": ("m", 1e-3),
    "m/s": ("m/s", 1.0),
    "mm/s": ("m/s", 1e-3),
    "g": ("m/s^2", 9.80665),
}
_SPELLINGS = {"sec": "s", "seconds": "s", "µs": "us", "°": "deg", "degrees": "deg", "°/s": "deg/s", "dps": "deg/s"}
_NAME_AND_UNIT = re.compile(r"(.+?)(?: *[(\[]([^()\[\]]*)[)\]]|_(ms|us|ns|deg|dps|rpm))")


class LogColumn(NamedTuple):
    """A column of a file, as the source of a channel."""

    name: str
    factor: float = 1.0  # brings its numbers to the channel's unit
    has_unit: bool = False  # the user or the header has said which, so it is not doubted


def _known_unit(text: str) -> str | None:
    unit = text.strip("()[] ").lower()
    unit = _SPELLINGS.get(unit, unit)
    return unit if unit in UNITS else None


def _plain(name: str) -> str:
    """Without its unit, and whatever its capitals and spaces."""
    found = _NAME_AND_UNIT.fullmatch(name)
    return "_".join((found[1] if found else name).lower().split())


def _factor(unit: str, wanted: str) -> float | None:
    """None if the unit measures something else than the channel does. A channel may not say what it measures."""
    base, size = UNITS[unit]
    if wanted not in UNITS:
        return size
    wanted_base, wanted_size = UNITS[wanted]
    return size / wanted_size if wanted_base in (base, f"{base}/s") else None


class ColumnFinder:
    """Finds the channels in one file. `units` has each of our names, such as obs:elbow.pos, with its unit.

    `chosen` is what --column says: for one of our names, THEIRS, THEIRS:UNIT or THEIRS:FACTOR.
    """

    def __init__(self, path: Path, form: CsvForm, units: Mapping[str, str], chosen: Mapping[str, str]) -> None:
        if not form.names:
            raise InputError(f"{path} has no header. Put a line above the numbers that names each column.")
        for ours in chosen:
            if ours not in units:
                raise InputError(f"--column {ours}=...: there is no channel '{ours}'. {suggest(ours, units)}")
        self._path = path
        self._form = form
        self._units = units
        self._chosen = chosen

    def find(self, ours: str) -> LogColumn | None:
        if ours in self._chosen:
            return self._as_chosen(ours, self._chosen[ours])
        kind, _, channel = ours.partition(":")
        candidates = [ours]
        if ours == TIME:
            candidates += _OTHER_NAMES_OF_TIME
        elif kind == "obs" and f"action:{channel}" not in self._units:
            candidates.append(channel)
        name = next(filter(None, map(self._match, candidates)), None)
        return None if name is None else self._with_own_unit(ours, name)

    def missing_error(self, ours: Collection[str]) -> InputError:
        flags = " ".join(f"--column {name}=THEIRS" for name in ours)
        return InputError(
            f"{self._path} has no column for {', '.join(ours)}. Name it with: {flags}\n"
            f"For {next(iter(ours))}: {suggest(next(iter(ours)), filter(None, self._form.names))}"
        )

    def _match(self, wanted: str) -> str | None:
        names = self._form.names
        matches = [name for name in names if name == wanted]
        matches = matches or [name for name in names if _plain(name) == "_".join(wanted.lower().split())]
        if len(matches) > 1:
            raise InputError(
                f"{self._path} has {len(matches)} columns that could be '{wanted}': {', '.join(matches)}. "
                "Rename all but one, or choose with --column."
            )
        return matches[0] if matches else None

    def _with_own_unit(self, ours: str, name: str) -> LogColumn:
        """With the unit that the header gives it, as in 'angle (deg)', 'time_ms' or a row of units."""
        found = None if name == ours else _NAME_AND_UNIT.fullmatch(name)
        stated = (found[2] or found[3] or "") if found else self._form.subtitles[self._form.names.index(name)]
        unit = _known_unit(stated)
        factor = _factor(unit, self._units[ours]) if unit else None
        return LogColumn(name) if factor is None else LogColumn(name, factor, has_unit=True)

    def _as_chosen(self, ours: str, text: str) -> LogColumn:
        if name := self._match(text):
            return self._with_own_unit(ours, name)
        theirs, _, scale = text.rpartition(":")
        name = self._match(theirs) if theirs else None
        if name is None:
            hint = suggest(text, filter(None, self._form.names))
            raise InputError(f"--column {ours}={text}: {self._path} has no such column. {hint}")
        return LogColumn(name, self._chosen_factor(ours, text, scale), has_unit=True)

    def _chosen_factor(self, ours: str, text: str, scale: str) -> float:
        if unit := _known_unit(scale):
            factor = _factor(unit, self._units[ours])
            if factor is None:
                raise InputError(f"--column {ours}={text}: {ours} is in {self._units[ours]}, which {unit} is not like.")
            return factor
        try:
            factor = float(scale)
        except ValueError:
            factor = math.nan
        if not 1e-30 < abs(factor) < 1e30:
            raise InputError(
                f"--column {ours}={text}: '{scale}' is neither a number to multiply by, nor one of {', '.join(UNITS)}."
            )
        return factor

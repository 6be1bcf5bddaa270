"""Finds and reads what a report shows. Nothing here imports code that a file names."""

import csv
import math
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from ...common.newest import ADAPTATION_FILE, LAST_CHECKPOINT, newest_bundle, newest_run
from ...common.stress_file import STRESS_FILE
from ...export.publish.bundle import REPORT_FILE
from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.log import channel_columns
from ...runtime.errors import InputError
from ...runtime.files import check_readable, read_limited
from ...runtime.interface.channels import Interface
from ...runtime.policy import POLICY_FILE, Policy
from ...train.runs.checkpoint import load_tree, reading
from ...train.runs.curves import CURVES_FILE
from ...train.runs.folder import CONFIG_FILE
from ..adaptation.setup import Setup
from ..sweeping.plan import PLAN_FILE

MAX_JSON_BYTES = 2**24
MAX_CSV_BYTES = 2**30
MAX_BUNDLES = 200
_RUN_MARKERS = (CURVES_FILE, LAST_CHECKPOINT, ADAPTATION_FILE)
_MAX_MAGNITUDE = 1e30  # a chart's own arithmetic overflows near the end of a float's range

T = TypeVar("T")
Number = Annotated[float, Meta(ge=-_MAX_MAGNITUDE, le=_MAX_MAGNITUDE)]
Spread = Annotated[float, Meta(ge=0, le=_MAX_MAGNITUDE)]
Whole = Annotated[int, Meta(ge=1, le=2**32)]


class Size(Struct):
    D: Whole
    bits: Whole
    bytes: Whole
    return_mean: Number
    passed: bool


class Gate(Struct):
    """The policy file keeps the first six. report.json has the rest."""

    passed: bool
    episodes: Whole
    keep: Number
    return_mean: Number
    teacher_return: Number
    idle_return: Number
    kept: Number | None = None
    failures: list[str] = []
    decided: bool = True
    failure_rate: Number | None = None


class ExportRecord(Struct):
    checksum: str
    stored_gate: Any = field(name="gate", default=None)
    sizes: Annotated[list[Size], Meta(max_length=1000)] = []
    firmware: dict[str, Any] = {}

    @property
    def gate(self) -> Gate | None:
        """None if no gate ran, as for a robot with no simulation."""
        with suppress(msgspec.ValidationError):
            return msgspec.convert(self.stored_gate, Gate)


class StressPoint(Struct):
    value: Number
    return_mean: Number
    return_ci95: Spread


class Stress(Struct):
    checksum: str
    episodes: Whole
    keep: Number
    return_mean: Number
    idle_return: Number
    curves: Annotated[dict[str, Annotated[list[StressPoint], Meta(max_length=1000)]], Meta(max_length=64)]
    max_delay_steps: int | None = None
    max_delay_ms: Number | None = None


@dataclass(frozen=True)
class Subject:
    """What a page is about. It has a run, a policy or both."""

    folder: Path  # the one that the user named
    run: Path | None
    policy_file: Path | None


def _is_run(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _RUN_MARKERS)


def stage_folders(run: Path) -> list[Path]:
    """The later stages of a chain, in order."""
    stages = [folder for folder in run.glob("D*") if folder.name[1:].isdecimal() and _is_run(folder)]
    return sorted(stages, key=lambda folder: -int(folder.name[1:]))


def policies_of(run: Path) -> list[Path]:
    """The policy files of a run's bundles, newest first."""
    files = [file for folder in (run, *stage_folders(run)) for file in folder.glob(f"[!.]*/{POLICY_FILE}")]
    return sorted(files, key=lambda file: -file.stat().st_mtime_ns)[:MAX_BUNDLES]


def newest_source() -> Path:
    """The newest run under runs/, or the newest bundle if that is newer still."""
    markers = []
    for find in (newest_run, newest_bundle):
        with suppress(InputError):
            folder = find()
            markers += filter(Path.is_file, (folder / name for name in (*_RUN_MARKERS, POLICY_FILE)))
    if not markers:
        raise InputError("There is no run or bundle under runs/. Name one, or make one with: hdedge train")
    return max(markers, key=lambda marker: marker.stat().st_mtime_ns).parent


def find_subject(source: Path) -> Subject:
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    folder = source if source.is_dir() else source.parent
    policy_file = source if source.suffix == ".hde" and source.is_file() else folder / POLICY_FILE
    if policy_file.is_file():
        holder = folder.resolve().parent if folder.name in ("", "..") else folder.parent
        return Subject(folder, next(filter(_is_run, (folder, holder)), None), policy_file)
    if _is_run(folder):
        return Subject(folder, folder, next(iter(policies_of(folder)), None))
    if (folder / PLAN_FILE).is_file():
        raise InputError(f"{source} is a sweep. Name one of the runs or bundles in it.")
    raise InputError(f"{source} is neither a run nor a bundle. Name a folder with {CURVES_FILE} or {POLICY_FILE}.")


def read_json(path: Path, kind: type[T]) -> T | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    content = read_limited(path, MAX_JSON_BYTES).removeprefix(b"\xef\xbb\xbf")
    try:
        return msgspec.json.decode(content, type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {str(error).replace('`', '')}.") from None


def read_export_record(policy_file: Path, policy: Policy) -> ExportRecord:
    """The bundle's report.json if that is this policy's, and otherwise what the policy file itself keeps."""
    checksum = f"{policy.checksum:08x}"
    record = read_json(policy_file.with_name(REPORT_FILE), ExportRecord)
    return record if record and record.checksum == checksum else ExportRecord(checksum, policy.model.meta.get("gate"))


def read_stress(policy_file: Path, policy: Policy) -> Stress | None:
    stress = read_json(policy_file.with_name(STRESS_FILE), Stress)
    return stress if stress and stress.checksum == f"{policy.checksum:08x}" else None


def run_command(run: Path) -> str:
    return "adapt" if (run / ADAPTATION_FILE).is_file() else "train"


def read_run_settings(run: Path) -> dict[str, Any]:
    if setup := read_json(run / ADAPTATION_FILE, dict[str, Any]):
        return {key: setup[key] for key in ("env", "base", "on_robot", "settings", "learner") if key in setup}
    return read_json(run / CONFIG_FILE, dict[str, Any]) or {}


def read_run_interface(run: Path) -> Interface | None:
    if run_command(run) == "adapt":
        return Setup.load(run).interface
    if not (path := run / LAST_CHECKPOINT).is_file():
        return None
    stored = load_tree(path, skip="/").get("interface")
    with reading(path):
        return Interface.from_json(stored) if stored else None


def _number(cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if abs(value) <= _MAX_MAGNITUDE else math.nan


def read_columns(path: Path, names: Sequence[str]) -> tuple[list[str], dict[str, np.ndarray]]:
    """A CSV file's header, and the named columns, with NaN for each gap. A row that was cut short is dropped."""
    check_readable(path, MAX_CSV_BYTES)
    columns = {name: array("d") for name in names}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            rows = csv.reader(file)
            header = next(rows, [])
            places = {name: header.index(name) for name in names if name in header}
            for row in rows:
                if len(row) == len(header):
                    for name, column in columns.items():
                        column.append(_number(row[places[name]]) if name in places else math.nan)
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as CSV: {error}.") from None
    return header, {name: np.asarray(column) for name, column in columns.items()}


def read_loop_times(log: Path, interface: Interface | None) -> LatencyHistogram:
    header, columns = read_columns(log, ["loop_us"])
    times = columns["loop_us"][columns["loop_us"] >= 0]
    if not len(times):
        raise InputError(f"{log} has no times in a loop_us column. Write a log with: hdedge run --log FILE.csv")
    logged = [name for name in header if name.startswith(("obs:", "action:"))]
    if interface and logged and logged != channel_columns(interface):
        raise InputError(f"{log} has other channels than this policy. Pass the log of a run of this one.")
    histogram = LatencyHistogram()
    for microseconds in times.tolist():
        histogram.add(round(microseconds * 1e3))
    return histogram

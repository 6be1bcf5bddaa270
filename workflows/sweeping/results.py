"""A sweep's results: kept trial by trial, then gathered into rows, groups and the best bundle."""

import csv
import io
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from ...common.stats import ci95
from ...runtime.errors import CheckError, InputError
from ...runtime.files import read_limited, staged_folder, write_atomically
from ...runtime.policy import POLICY_FILE
from .files import unpack
from .plan import MAX_JSON_BYTES, SweepPlan, Trial
from .trial import Delivery, Outcome, bundle_name, crashed

TRIALS = "trials"
OUTCOMES_FILE = "outcomes.json"


@dataclass(frozen=True)
class Row:
    """One size of one trial."""

    trial: str
    seed: int
    settings: dict[str, Any]  # those that the sweep varies
    asked_D: int | str
    status: str  # "passed", "failed" (the gate) or "crashed"
    D: int | None
    bits: int | None
    bytes: int | None
    return_mean: float | None
    return_ci95: float | None
    selection_return: float | None
    teacher_return: float | None
    bundle: Path | None
    error: str | None


@dataclass(frozen=True)
class Group:
    """One size of one setting, over its seeds."""

    settings: dict[str, Any]
    asked_D: int | str
    seeds: int
    passed: int
    crashed: int
    bytes: int | None  # the largest
    return_mean: float | None
    return_ci95: float | None  # between seeds; None with fewer than two
    returns: list[float]


def keep(folder: Path, trial: Trial, delivery: Delivery) -> list[Outcome]:
    """One rename commits the trial, so it is there whole or not at all."""
    outcomes = delivery.outcomes
    with staged_folder(folder / TRIALS / trial.name) as staging:
        try:
            unpack(delivery.files, staging)
        except CheckError as error:
            outcomes = [crashed(error)] * len(outcomes)
        (staging / OUTCOMES_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(outcomes)) + b"\n")
    return outcomes


def remove_leftovers(folder: Path) -> None:
    for leftover in (folder / TRIALS).glob(".*.partial"):  # from a sweep that was killed
        shutil.rmtree(leftover, ignore_errors=True)


def stored_outcomes(folder: Path, plan: SweepPlan, trial: Trial) -> list[Outcome]:
    """Empty if the trial has not ended."""
    if not (path := folder / TRIALS / trial.name / OUTCOMES_FILE).parent.exists():
        return []
    try:
        outcomes = msgspec.json.decode(read_limited(path, MAX_JSON_BYTES), type=list[Outcome])
        if len(outcomes) == len(plan.D):
            return outcomes
    except ValueError:
        pass
    raise InputError(f"{path} is missing or damaged. Remove {path.parent} to run that trial again.")


def status_of(outcome: Outcome) -> str:
    return "crashed" if outcome.error is not None else "passed" if outcome.passed else "failed"


def read_rows(folder: Path, plan: SweepPlan) -> list[Row]:
    rows = []
    for trial in plan.trials():
        for size, outcome in zip(plan.D, stored_outcomes(folder, plan, trial), strict=False):
            figures = msgspec.structs.asdict(outcome)
            bundle = folder / TRIALS / trial.name / bundle_name(size)
            figures["bundle"] = bundle if figures.pop("passed") and (bundle / POLICY_FILE).is_file() else None
            rows.append(Row(trial.name, trial.seed, trial.varied, size, status_of(outcome), **figures))
    return rows


def group_rows(rows: Sequence[Row]) -> list[Group]:
    members: dict[str, list[Row]] = {}
    for row in rows:
        members.setdefault(json.dumps([row.settings, row.asked_D]), []).append(row)
    return [_group(each) for each in members.values()]


def _group(rows: list[Row]) -> Group:
    returns = [row.return_mean for row in rows if row.return_mean is not None]
    statuses = [row.status for row in rows]
    return Group(
        settings=rows[0].settings,
        asked_D=rows[0].asked_D,
        seeds=len(rows),
        passed=statuses.count("passed"),
        crashed=statuses.count("crashed"),
        bytes=max((row.bytes for row in rows if row.bytes), default=None),
        return_mean=fmean(returns) if returns else None,
        return_ci95=ci95(returns) if len(returns) > 1 else None,
        returns=returns,
    )


def best_row(rows: Sequence[Row]) -> Row | None:
    """Of those that passed their gate. The smaller wins a tie."""
    candidates = [row for row in rows if row.bundle]
    return max(candidates, key=lambda row: (row.selection_return or 0.0, -(row.bytes or 0)), default=None)


def _cell(value: Any) -> Any:
    """A spreadsheet would take some text for a formula."""
    if isinstance(value, str | Path):
        text = str(value).partition("\n")[0]
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
    return "" if value is None else json.dumps(value)


def write_csv(path: Path, plan: SweepPlan, rows: Sequence[Row]) -> None:
    names = [field.name for field in fields(Row) if field.name != "settings"]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*names[:2], *(f"set:{key}" for key in plan.grid), *names[2:]])
    for row in rows:
        values = asdict(row) | {"bundle": row.bundle and row.bundle.relative_to(path.parent)}
        cells = [values[name] for name in names]
        writer.writerow(map(_cell, [*cells[:2], *row.settings.values(), *cells[2:]]))
    write_atomically(path, text.getvalue())

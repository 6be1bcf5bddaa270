"""A sweep's results: its trials gathered into rows, groups and the best bundle."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

from ...common.stats import ci95
from ...runtime.files import write_atomically
from ...runtime.policy import POLICY_FILE
from .plan import SweepPlan, SweepTrial
from .trial_folder import SizeResult, bundle_name, stored_results, trial_folder


@dataclass(frozen=True)
class SweepRow:
    """One size of one trial. `SizeResult` explains the figures."""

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
    bundle: Path | None  # None unless it passed
    error: str | None
    failure_rate: float | None
    warnings: list[str]


@dataclass(frozen=True)
class SweepGroup:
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
    failure_rate: float | None  # the mean of the seeds' shares of failed episodes
    warned: int  # how many of those that passed have a warning


def _status(result: SizeResult) -> str:
    if result.error is not None:
        return "crashed"
    return "passed" if result.passed else "failed"


def _row(sweep: Path, trial: SweepTrial, size: int | str, result: SizeResult) -> SweepRow:
    bundle = trial_folder(sweep, trial) / bundle_name(size)
    return SweepRow(
        trial=trial.name,
        seed=trial.seed,
        settings=trial.varied,
        asked_D=size,
        status=_status(result),
        D=result.D,
        bits=result.bits,
        bytes=result.bytes,
        return_mean=result.return_mean,
        return_ci95=result.return_ci95,
        selection_return=result.selection_return,
        teacher_return=result.teacher_return,
        bundle=bundle if result.passed and (bundle / POLICY_FILE).is_file() else None,
        error=result.error,
        failure_rate=result.failure_rate,
        warnings=result.warnings,
    )


def read_rows(sweep: Path, plan: SweepPlan) -> list[SweepRow]:
    """The rows of the trials that have ended."""
    return [
        _row(sweep, trial, size, result)
        for trial in plan.trials()
        for size, result in zip(plan.D, stored_results(sweep, plan, trial), strict=False)
    ]


def group_rows(rows: Sequence[SweepRow]) -> list[SweepGroup]:
    members: dict[str, list[SweepRow]] = {}
    for row in rows:
        members.setdefault(json.dumps([row.settings, row.asked_D]), []).append(row)
    return [_group(each) for each in members.values()]


def _group(rows: list[SweepRow]) -> SweepGroup:
    returns = [row.return_mean for row in rows if row.return_mean is not None]
    failure_rates = [row.failure_rate for row in rows if row.failure_rate is not None]
    passed = [row for row in rows if row.status == "passed"]
    return SweepGroup(
        settings=rows[0].settings,
        asked_D=rows[0].asked_D,
        seeds=len(rows),
        passed=len(passed),
        crashed=len([row for row in rows if row.status == "crashed"]),
        bytes=max((row.bytes for row in rows if row.bytes), default=None),
        return_mean=fmean(returns) if returns else None,
        return_ci95=ci95(returns) if len(returns) > 1 else None,
        returns=returns,
        failure_rate=fmean(failure_rates) if failure_rates else None,
        warned=len([row for row in passed if row.warnings]),
    )


def best_row(rows: Sequence[SweepRow]) -> SweepRow | None:
    """The row with the highest selection return, of those that passed their gate. The smaller wins a tie."""
    candidates = [row for row in rows if row.bundle]
    return max(candidates, key=lambda row: (row.selection_return or 0.0, -(row.bytes or 0)), default=None)


def _cell(value: Any) -> str:
    """A value as CSV text: its first line, and nothing that a spreadsheet would take for a formula."""
    if value is None:
        return ""
    if not isinstance(value, str | Path):
        return json.dumps(value)
    text = str(value).partition("\n")[0]
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_csv(path: Path, plan: SweepPlan, rows: Sequence[SweepRow]) -> None:
    """Write a column for each field of a row, with one for each varied setting in the place of `settings`."""
    columns = []
    for field in fields(SweepRow):
        columns += [f"set:{key}" for key in plan.grid] if field.name == "settings" else [field.name]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        values = asdict(row) | {f"set:{key}": value for key, value in row.settings.items()}
        values["bundle"] = row.bundle.relative_to(path.parent) if row.bundle else None
        values["warnings"] = " ".join(row.warnings).replace("\n", " ")
        writer.writerow(_cell(values[column]) for column in columns)
    write_atomically(path, text.getvalue())

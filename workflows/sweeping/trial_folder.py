"""A trial's folder in its sweep: an ordinary run, its bundles, and the record of how each size did."""

import os
import shutil
import traceback
from pathlib import Path

import msgspec
from msgspec import Struct

from ...runtime.errors import HdedgeError, InputError
from ...runtime.files import read_limited, staged_folder
from .plan import MAX_JSON_BYTES, SweepPlan, SweepTrial

TRIALS = "trials"
OUTCOMES_FILE = "outcomes.json"
MAX_ERROR_CHARACTERS = 4000


class SizeResult(Struct, frozen=True, kw_only=True):
    """How one size of one trial did. outcomes.json has one for each of the plan's sizes."""

    passed: bool = False  # the gate
    D: int | None = None
    bits: int | None = None
    bytes: int | None = None  # of policy.hde
    return_mean: float | None = None  # on the seeds of `hdedge eval`
    return_ci95: float | None = None
    selection_return: float | None = None  # on the seeds that choose the best bundle
    teacher_return: float | None = None  # at the gate
    error: str | None = None  # why there are no figures; the cause is on the first line
    failure_rate: float | None = None  # the share of the gate's episodes that failed; older sweeps did not keep it
    warnings: list[str] = []  # of the training and the export


def crashed(error: BaseException | str) -> SizeResult:
    text = str(error).strip()
    if isinstance(error, BaseException) and not isinstance(error, HdedgeError):
        text = f"{type(error).__name__}: {text}\n{''.join(traceback.format_exception(error, limit=-8))}"
    return SizeResult(error=text[:MAX_ERROR_CHARACTERS])


def trial_folder(sweep: Path, trial: SweepTrial) -> Path:
    return sweep / TRIALS / trial.name


def bundle_name(size: int | str) -> str:
    return f"bundle-D{size}"


def draft_folder(sweep: Path, trial: SweepTrial) -> Path:
    """Where a trial's files lie until it ends. It is beside the trial's folder, so relative paths hold in both."""
    return sweep.resolve() / TRIALS / f".{trial.name}-draft.{os.getpid()}.partial"


def remove_drafts(sweep: Path) -> None:
    for draft in (sweep / TRIALS).glob(".*.partial"):
        shutil.rmtree(draft, ignore_errors=True)


def keep_trial(sweep: Path, trial: SweepTrial, results: list[SizeResult]) -> None:
    """Make the draft the trial's folder. One rename commits it, so it is there whole or not at all."""
    draft = draft_folder(sweep, trial)
    with staged_folder(trial_folder(sweep, trial)) as staging:
        if draft.exists():
            draft.replace(staging)
        (staging / OUTCOMES_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")


def stored_results(sweep: Path, plan: SweepPlan, trial: SweepTrial) -> list[SizeResult]:
    """The result of each size, or an empty list if the trial has not ended."""
    folder = trial_folder(sweep, trial)
    if not folder.exists():
        return []
    try:
        results = msgspec.json.decode(read_limited(folder / OUTCOMES_FILE, MAX_JSON_BYTES), type=list[SizeResult])
    except ValueError:
        results = []
    if len(results) != len(plan.D):
        raise InputError(f"{folder / OUTCOMES_FILE} is missing or damaged. Remove {folder} to run that trial again.")
    return results

"""Finds the run and the bundle that a report is about."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...common.newest import ADAPTATION_FILE, LAST_CHECKPOINT, newest_bundle, newest_run
from ...runtime.errors import InputError
from ...runtime.policy import POLICY_FILE
from ...train.runs.curves import CURVES_FILE
from ..sweeping.plan import PLAN_FILE

MAX_BUNDLES = 200
_RUN_MARKERS = (CURVES_FILE, LAST_CHECKPOINT, ADAPTATION_FILE)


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
        run = next(filter(_is_run, (folder, holder)), None)
        return Subject(folder=folder, run=run, policy_file=policy_file)
    if _is_run(folder):
        policy_files = policies_of(folder)
        return Subject(folder=folder, run=folder, policy_file=policy_files[0] if policy_files else None)
    if (folder / PLAN_FILE).is_file():
        raise InputError(f"{source} is a sweep. Name one of the runs or bundles in it.")
    raise InputError(f"{source} is neither a run nor a bundle. Name a folder with {CURVES_FILE} or {POLICY_FILE}.")

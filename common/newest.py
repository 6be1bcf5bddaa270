"""Finds the run or bundle that a command takes when the user names none."""

from pathlib import Path

from ..runtime.errors import InputError
from ..runtime.policy import POLICY_FILE

RUNS = Path("runs")
LAST_CHECKPOINT = "last.safetensors"
ADAPTATION_FILE = "adapt.json"
JOURNAL_FOLDER = "journal"


def _changed_at(marker: Path) -> int:
    """When a folder last changed. An adaptation writes its marker once, and then only adds to its journal."""
    journal = marker.with_name(JOURNAL_FOLDER)
    return max(marker.stat().st_mtime_ns, journal.stat().st_mtime_ns if journal.is_dir() else 0)


def _newest_folder(names: tuple[str, ...], what: str, remedy: str) -> Path:
    found = (path for name in names for path in RUNS.rglob(name))
    markers = [path for path in found if not any(part.startswith(".") for part in path.parts)]
    if not markers:
        raise InputError(f"There is no {what} under {RUNS}/. Name one, or make one with: {remedy}")
    return max(markers, key=_changed_at).parent


def newest_run() -> Path:
    return _newest_folder((LAST_CHECKPOINT, ADAPTATION_FILE), what="run", remedy="hdedge train")


def newest_bundle() -> Path:
    return _newest_folder((POLICY_FILE,), what="bundle", remedy="hdedge export")

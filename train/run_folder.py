"""The folder of a training run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..runtime.errors import InputError
from ..runtime.files import numbered_path, read_limited
from ..runtime.newest import LAST_CHECKPOINT, RUNS
from .checkpoint import reading

BEST_CHECKPOINT = "best.safetensors"
CONFIG_FILE = "config.json"
CHAIN_RESULTS = "results.json"
_LOCK = ".lock"


def create_run_folder(out: Path | None, stem: str) -> Path:
    """`out`, which must hold nothing yet, or else a new folder under runs/."""
    while out is None:
        try:
            (folder := numbered_path(RUNS, stem)).mkdir(parents=True)
            return folder
        except FileExistsError:  # another run took the name just now
            continue
    if out.exists() and not (out.is_dir() and all(entry.name == _LOCK for entry in out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out, or go on with --resume {out}")
    out.mkdir(parents=True, exist_ok=True)
    return out


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock however the process ends."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is in use by another hdedge process. Wait for it, or stop it.") from None
    try:
        for leftover in folder.glob(".*.partial.*"):  # from a save that was killed
            leftover.unlink()
        yield
    finally:
        lock.release()


def last_checkpoint(folder: Path) -> Path:
    if not (folder / LAST_CHECKPOINT).is_file():
        raise InputError(f"{folder} is not a training run: it has no {LAST_CHECKPOINT}. Make one with: hdedge train")
    return folder / LAST_CHECKPOINT


def stage_folder(run: Path, dimensions: int) -> Path:
    return run / f"D{dimensions}"


def own_best_checkpoint(folder: Path) -> Path:
    return folder / BEST_CHECKPOINT if (folder / BEST_CHECKPOINT).is_file() else last_checkpoint(folder)


def best_checkpoint(source: Path) -> Path:
    """A checkpoint file itself, a run's best, or the best of a chain's last finished stage."""
    if not source.is_dir():
        return source
    if (results := source / CHAIN_RESULTS).is_file():
        with reading(results):
            later_stages = json.loads(read_limited(results, 2**20))["stages"][1:]
            source = stage_folder(source, int(later_stages[-1]["D"])) if later_stages else source
    return own_best_checkpoint(source)

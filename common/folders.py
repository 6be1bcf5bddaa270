"""Making a run's folder, and keeping it to one process."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..runtime.errors import InputError
from ..runtime.files import numbered_path
from .newest import RUNS

_LOCK = ".lock"


def create_run_folder(out: Path | None, stem: str) -> Path:
    """The folder `out`, which must hold nothing yet, or else a new one under runs/."""
    while out is None:
        folder = numbered_path(RUNS, stem)
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:  # another run took the name just now
            continue
    if out.exists() and not (out.is_dir() and all(entry.name == _LOCK for entry in out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out, or go on with --resume {out}")
    out.mkdir(parents=True, exist_ok=True)
    return out


def _try_to_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def locked(folder: Path, patience_s: float = 0.0) -> Iterator[None]:
    """Keep other processes out of the folder. The system releases the lock however this one ends."""
    deadline = time.monotonic() + patience_s
    with (folder / _LOCK).open("ab") as file:
        while not _try_to_lock(file):
            if time.monotonic() >= deadline:
                raise InputError(f"{folder} is in use by another hdedge process. Wait for it, or stop it.")
            time.sleep(0.05)
        for leftover in folder.glob(".*.partial.*"):  # from a save that was killed
            leftover.unlink()
        yield

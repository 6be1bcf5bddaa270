"""Reads with a size limit, and writes that leave either the old content or the new."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

StrPath = str | os.PathLike[str]

_BUSY_PAUSES_S = (0.05, 0.1, 0.25, 0.5, 1.0)


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")


def check_readable(path: Path, limit: int) -> None:
    """Refuse anything but a plain file of at most `limit` bytes."""
    check_is_file(path)
    if path.stat().st_size > limit:
        raise InputError(f"{path} is too large: {path.stat().st_size:,} bytes, and the limit is {limit:,}.")


def read_limited(path: Path, limit: int) -> bytes:
    check_readable(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _sync(path: Path) -> None:
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: Path) -> None:
    """Rename, over any file there. Windows refuses while a file is open, as it is briefly for a virus scanner."""
    for pause_s in _BUSY_PAUSES_S if sys.platform == "win32" else ():
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause_s)
    source.replace(target)


def _remove_folder(folder: Path) -> None:
    if sys.platform == "win32":  # which deletes no read-only file, such as those of a git repository
        for path in folder.rglob("*"):
            if not path.is_symlink():
                with suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _hidden_sibling(path: Path, kind: str) -> Path:
    return path.with_name(f".{path.stem}.{os.getpid()}.{kind}{path.suffix}")


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends well."""
    staging = _hidden_sibling(path, "partial")
    try:
        yield staging
        _sync(staging)
        move(staging, path)
        _sync(path.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(staging)):  # the user knows the file by its own name
            error.filename = str(path)
        raise
    finally:
        staging.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with staged_file(path) as staging:
        staging.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` if the block ends well."""
    path = path.resolve()
    staging = _hidden_sibling(path, "partial")
    previous = _hidden_sibling(path, "previous")
    staging.mkdir(parents=True)
    try:
        yield staging
        for written in [*staging.rglob("*"), staging]:
            if not written.is_symlink():  # a link may lead nowhere
                _sync(written)
        if path.exists():
            move(path, previous)
        move(staging, path)
        _sync(path.parent)
        _remove_folder(previous)
    finally:
        if previous.exists() and not path.exists():
            move(previous, path)
        _remove_folder(staging)


def numbered_path(folder: Path, stem: str) -> Path:
    """The first of stem-1, stem-2, ... that is not in the folder."""
    number = 1
    while (folder / f"{stem}-{number}").exists():
        number += 1
    return folder / f"{stem}-{number}"

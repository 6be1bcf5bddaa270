"""Tells the user's work in a bundle from what export wrote, and carries it over to the bundle that replaces it."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from ...firmware_bridge.codegen.toolchain import BUILD_FOLDER
from ...runtime.errors import InputError
from .report import REPORT_FILE, Report, load_report

FIRMWARE_FOLDER = "firmware"
EDITED_SUFFIX = ".edited"  # no build takes a file that ends so
_DIGEST_CHARACTERS = 16


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_CHARACTERS]


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _entries(folder: Path) -> Iterator[Path]:
    """Everything under a folder, each folder before what it holds. Links are not followed."""
    for path in sorted(folder.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _entries(path)


def digests_of(folder: Path) -> dict[str, str]:
    """Of each file under a folder, by its path from there."""
    return {path.relative_to(folder).as_posix(): _digest(path) for path in _entries(folder) if _is_plain_file(path)}


def _is_same(first: Path, second: Path) -> bool:
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and first.readlink() == second.readlink()
    return first.is_file() and second.is_file() and _digest(first) == _digest(second)


def _free_name(path: Path, old_place: Path) -> Path:
    """A name beside `path` that is taken neither in the new bundle nor beside `old_place` in the old."""
    name = path.name + EDITED_SUFFIX
    number = 1
    while os.path.lexists(path.with_name(name)) or os.path.lexists(old_place.with_name(name)):
        number += 1
        name = f"{path.name}{EDITED_SUFFIX}-{number}"
    return path.with_name(name)


class OldBundle:
    """A folder that an export wrote earlier. It may also be empty, or not be there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._report = load_report(folder) or Report()
        except InputError:
            self._report = Report()  # with no list of what export wrote, everything is taken for the user's
        self._written = set(self._report.files)

    def board_folders(self) -> dict[str, str]:
        """Where each board of the user's own was, by its name."""
        return {
            name: figures["board_folder"]
            for name, figures in self._report.firmware.items()
            if isinstance(figures, dict) and isinstance(figures.get("board_folder"), str)
        }

    def is_users(self, name: str) -> bool:
        """Whether the user added or edited the file of this name."""
        path = self.folder / name
        if name not in self._written or not _is_plain_file(path):
            return True
        if self._report.digests:
            return _digest(path) != self._report.digests.get(name)
        # Bundles without digests: the report was written last, and a copy of the folder may have lost the times.
        # So what does not depend on the policy, such as a sketch or a Makefile, is taken to be edited.
        is_newer = path.stat().st_mtime_ns > (self.folder / REPORT_FILE).stat().st_mtime_ns
        return is_newer or path.suffix == ".ino" or path.name == "Makefile"

    def generated_files(self, new: Path) -> dict[str, str]:
        """The digest of each file in `new`, but for the user's that a board's project has taken over."""
        return {name: value for name, value in digests_of(new).items() if not self._was_taken_over(name, new)}

    def _was_taken_over(self, name: str, new: Path) -> bool:
        is_in_project = name.startswith(f"{FIRMWARE_FOLDER}/")
        return is_in_project and _is_same(self.folder / name, new / name) and self.is_users(name)

    def carry_over(self, new: Path, boards: Collection[str]) -> list[str]:
        """Copy the user's files, links and folders to `new`. Returns a warning for each that had to take a new name.

        What was built for `boards` from the old policy is left behind.
        """
        if not self.folder.exists():
            return []
        builds = [PurePosixPath(FIRMWARE_FOLDER, board, BUILD_FOLDER) for board in boards]
        warnings = []
        for path in _entries(self.folder):
            relative = PurePosixPath(path.relative_to(self.folder).as_posix())
            target = new / relative
            if str(relative) == REPORT_FILE or any(relative.is_relative_to(build) for build in builds):
                continue
            if path.is_dir() and not path.is_symlink():
                target.mkdir(exist_ok=True)
                target.chmod(path.stat().st_mode | stat.S_IRWXU)
            elif (path.is_symlink() or path.is_file()) and self.is_users(str(relative)) and not _is_same(path, target):
                if os.path.lexists(target):
                    target = _free_name(target, path)
                    warnings.append(
                        f"{relative} was written anew, and your version is beside it as {target.name}. "
                        "Copy your changes over: until then they have no effect."
                    )
                shutil.copy2(path, target, follow_symlinks=False)
        return warnings

"""The files that go to a node and come back, since a cluster may share no disk."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ...common.newest import ADAPTATION_FILE, LAST_CHECKPOINT
from ...common.user_code import split_reference
from ...runtime.errors import CheckError, InputError
from ...runtime.files import read_limited
from ...runtime.policy import POLICY_FILE
from ...sim.envs.spec import BASE_CONTROLLER, FEATURE_FUNCTION
from ...sim.mjcf.files import MAX_MODEL_BYTES, MODEL_SUFFIXES, model_files
from .plan import PLAN_FILE, SweepPlan

MAX_FILES = 10_000
MAX_CARRIED_BYTES = 2**28
MAX_RETURNED_BYTES = 2**30

# By absolute path, without the first slash. A node lays them out under a root of its own, so relative paths hold.
TaskFiles = dict[str, bytes]

_MESH_AND_TEXTURE_SUFFIXES = (".stl", ".obj", ".msh", ".png")
_DATA_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".csv", ".txt", ".npy", ".npz")
_TASK_SUFFIXES = (".py", ".mjb", *MODEL_SUFFIXES, *_MESH_AND_TEXTURE_SUFFIXES, *_DATA_SUFFIXES)
# A folder that holds one of these is a Python environment, or something that hdedge wrote.
_NOT_TASK_FOLDERS = {"pyvenv.cfg", "conda-meta", LAST_CHECKPOINT, ADAPTATION_FILE, POLICY_FILE, PLAN_FILE}


def under(root: Path, path: Path) -> Path:
    """The place of the user's absolute `path` on a node."""
    return root / path.relative_to("/")


def _walk(folder: Path, *, everything: bool) -> Iterator[Path]:
    """The files in and below `folder` that are not hidden: `everything`, or those that may be part of a task."""
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        is_foreign = Path(place) != folder and not _NOT_TASK_FOLDERS.isdisjoint(folders + names)
        if (is_foreign and not everything) or os.path.realpath(place) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(place))
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        for name in sorted(names):
            if not name.startswith(".") and (everything or name.lower().endswith(_TASK_SUFFIXES)):
                yield Path(place, name)


def _code_folders(plan: SweepPlan) -> Iterator[Path]:
    """The folder of each script, and the working folder for a module that lies in it."""
    arguments = plan.env.get("args", {})
    for reference in (plan.env["name"], arguments.get(FEATURE_FUNCTION, ""), arguments.get(BASE_CONTROLLER, "")):
        source, _ = split_reference(reference)
        package = source.partition(".")[0]
        if source.endswith(".py"):
            yield Path(source).parent
        elif package and (Path(package).is_dir() or Path(f"{package}.py").is_file()):
            yield Path.cwd()


def _needed(plan: SweepPlan) -> Iterator[Path]:
    for folder in _code_folders(plan):
        yield from _walk(folder, everything=False)
    for value in plan.env.get("args", {}).values():
        if isinstance(value, str) and os.path.isfile(value):
            yield Path(os.path.abspath(value))
    for name in plan.carry:
        path = Path(os.path.abspath(name))
        if path.is_dir():
            yield from _walk(path, everything=True)
        else:
            yield path


def gather(plan: SweepPlan) -> TaskFiles:
    """The files that a node needs for the plan's task."""
    sizes: dict[Path, int] = {}
    for path in filter(Path.is_file, _needed(plan)):
        sizes[path] = path.stat().st_size
        if path.suffix.lower() in MODEL_SUFFIXES:
            model = model_files(path)
            sizes |= {part: part.stat().st_size for part in model.paths}
            if not (model.is_complete or plan.carry):
                raise InputError(
                    f"Cannot list the files that {path} uses, so a node might lack some: a part of it is unreadable "
                    f"or over {MAX_MODEL_BYTES >> 20} MB, or it has too many. Name their folders with --carry."
                )
        if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_CARRIED_BYTES:
            raise InputError(
                f"The task's files are over the limit of {MAX_FILES:,} files or {MAX_CARRIED_BYTES >> 20} MB; the "
                f"largest is {max(sizes, key=sizes.__getitem__)}. Give the task a folder with only what it needs."
            )
    return {str(path).lstrip("/"): read_limited(path, MAX_CARRIED_BYTES) for path in sizes}


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def on_node(value: Any, root: Path) -> Any:
    """JSON values, with each absolute path of something that was carried moved under `root`."""

    def move(text: str) -> str:
        path = text.rpartition(":")[0] if ".py:" in text else text
        is_carried = path.startswith("/") and path.strip("/") and os.path.exists(f"{root}{path}")
        return f"{root}{text}" if is_carried else text

    return _map_text(value, move)


def at_home(value: Any, root: Path) -> Any:
    """JSON values, with the user's own paths again."""
    return _map_text(value, lambda text: text.replace(str(root), ""))


def pack(folder: Path, limit: int = MAX_RETURNED_BYTES) -> tuple[dict[str, bytes], list[str]]:
    """The folder's files from the smallest up, and the names of those that did not fit in `limit` bytes."""
    files = {}
    left_out = []
    total = 0
    sizes = {path: path.stat().st_size for path in folder.rglob("[!.]*") if path.is_file() and not path.is_symlink()}
    for path in sorted(sizes, key=sizes.__getitem__):
        name = path.relative_to(folder).as_posix()
        total += sizes[path]
        if total <= limit and len(files) < MAX_FILES:
            files[name] = path.read_bytes()
        else:
            left_out.append(name)
    return files, left_out


def unpack(files: Mapping[str, bytes], folder: Path, limit: int = MAX_RETURNED_BYTES) -> None:
    """Write the files into an empty folder, and nowhere else."""
    if len(files) > MAX_FILES or sum(map(len, files.values())) > limit:
        raise CheckError(f"The files are over the limit of {MAX_FILES:,} files or {limit:,} bytes.")
    for name in files:
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in name or "\\" in name:
            raise CheckError(f"The file name {name!r} leads out of its folder, so no file was kept.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

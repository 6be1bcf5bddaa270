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
from ...sim.envs.spec import FEATURE_FUNCTION
from ...sim.mjcf.files import MODEL_SUFFIXES, model_files
from .plan import PLAN_FILE, SweepPlan

MAX_FILES = 10_000
MAX_CARRIED_BYTES = 2**28
MAX_RETURNED_BYTES = 2**30

# By absolute path, without the first slash. A node lays them out under a root of its own, so relative paths hold.
TaskFiles = dict[str, bytes]

_TASK_SUFFIXES = (
    *(".py", *MODEL_SUFFIXES, ".mjb", ".stl", ".obj", ".msh", ".png"),
    *(".json", ".toml", ".yaml", ".yml", ".csv", ".txt", ".npy", ".npz"),
)
# A folder that holds one of these is a Python environment, or something that hdedge wrote.
_NOT_TASK_FOLDERS = ("pyvenv.cfg", "conda-meta", LAST_CHECKPOINT, ADAPTATION_FILE, POLICY_FILE, PLAN_FILE)


def _walk(folder: Path, *, everything: bool) -> Iterator[Path]:
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        foreign = Path(place) != folder and not everything and {*folders, *names}.intersection(_NOT_TASK_FOLDERS)
        if foreign or os.path.realpath(place) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(place))
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        wanted = (name for name in sorted(names) if everything or name.lower().endswith(_TASK_SUFFIXES))
        yield from (Path(place, name) for name in wanted if not name.startswith("."))


def _code_folders(plan: SweepPlan) -> Iterator[Path]:
    """The folder of each script, and the working folder for a module that lies in it."""
    references = (plan.env["name"], plan.env.get("args", {}).get(FEATURE_FUNCTION, ""))
    for source in (split_reference(reference)[0] for reference in references):
        top = source.partition(".")[0]
        if source.endswith(".py"):
            yield Path(source).parent
        elif top and (Path(top).is_dir() or Path(f"{top}.py").is_file()):
            yield Path.cwd()


def _needed(plan: SweepPlan) -> Iterator[Path]:
    for folder in _code_folders(plan):
        yield from _walk(folder, everything=False)
    arguments = [value for value in plan.env.get("args", {}).values() if isinstance(value, str)]
    yield from (Path(os.path.abspath(value)) for value in arguments if os.path.isfile(value))
    for path in (Path(os.path.abspath(name)) for name in plan.carry):
        yield from _walk(path, everything=True) if path.is_dir() else [path]


def gather(plan: SweepPlan) -> TaskFiles:
    sizes: dict[Path, int] = {}
    for path in filter(Path.is_file, _needed(plan)):
        for part in model_files(path).paths if path.suffix.lower() in MODEL_SUFFIXES else [path]:
            sizes[part] = part.stat().st_size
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
    """The folder's files from the smallest up, and the names of those that did not fit."""
    files, left_out = {}, []
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and not path.is_symlink())
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        name, limit = path.relative_to(folder).as_posix(), limit - path.stat().st_size
        if limit >= 0 and len(files) < MAX_FILES:
            files[name] = path.read_bytes()
        else:
            left_out.append(name)
    return files, left_out


def unpack(files: Mapping[str, bytes], folder: Path, limit: int = MAX_RETURNED_BYTES) -> None:
    """Write into an empty folder, and nowhere else."""
    if len(files) > MAX_FILES or sum(map(len, files.values())) > limit:
        raise CheckError(f"The files are over the limit of {MAX_FILES:,} files or {limit:,} bytes.")
    for name in files:
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in name or "\\" in name:
            raise CheckError(f"The file name {name!r} leads out of its folder, so no file was kept.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

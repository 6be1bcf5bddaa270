"""From an MJCF model to a task file that trains as it is."""

import filecmp
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from ...runtime.errors import InputError
from ...runtime.files import StrPath, write_atomically
from ...sim.envs.make import quieten_mujoco
from ...sim.mjcf.files import model_files
from ...sim.mjcf.model import action_names, load_model
from .channels import notes_on, observed_sources
from .template import task_text

TASK_FILE = "task.py"


@dataclass(frozen=True)
class NewTask:
    """A task file that has been written, and its channels."""

    task: Path
    observations: list[str]
    actions: list[str]
    notes: list[str]  # what the model lacks, though it trains


def _place_model(model: Path, folder: Path) -> str:
    """Copies the model beside the task if its files all lie in its own folder. Returns its path from the task."""
    files, is_complete = model_files(model)
    if model.is_relative_to(folder) or not is_complete or not all(path.is_relative_to(model.parent) for path in files):
        return Path(os.path.relpath(model, folder)).as_posix()
    copies = {path: folder / path.relative_to(model.parent) for path in files}
    for path, copy in copies.items():
        if copy.exists() and not filecmp.cmp(copy, path, shallow=False):
            raise InputError(f"{copy} exists and differs from {path}, so it was left alone. Choose another --out.")
    for path, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return model.name


def new_task(model: StrPath, out: StrPath) -> NewTask:
    """Write `out`/task.py for the MJCF file `model`, with a copy of the model beside it. Nothing is overwritten."""
    quieten_mujoco()
    path = Path(model).resolve()
    task = Path(out) / TASK_FILE
    loaded = load_model(path)
    if task.exists():
        raise InputError(f"{task} exists, so it was left alone. Choose another --out.")
    observed = observed_sources(loaded)
    task.parent.mkdir(parents=True, exist_ok=True)
    model_path = _place_model(path, task.parent.resolve())
    write_atomically(task, task_text(loaded, model_path, observed))
    return NewTask(
        task=task,
        observations=[source.channel.name for source in observed],
        actions=action_names(loaded),
        notes=notes_on(loaded, observed),
    )

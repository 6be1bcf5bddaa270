"""From a URDF or an MJCF model to a task file that trains as it is."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import mujoco

from ...runtime.errors import InputError, suggest
from ...runtime.files import StrPath, read_limited, write_atomically
from ...runtime.shell import quoted
from ...sim.envs.make import quieten_mujoco
from ...sim.mjcf.controls import start_state
from ...sim.mjcf.files import is_urdf, model_files
from ...sim.mjcf.model import action_names, check_model, load_model
from .anatomy import Anatomy
from .contacts import has_slow_contacts
from .draft import Draft
from .drive import drive_task
from .hold import hold_task
from .meshes import MAX_MESH_BYTES
from .models import draft_of_mjcf, draft_of_urdf
from .reach import reach_task
from .rigging import add_site, ensure_imu, rest_servos
from .servo_presets import ServoPreset, fit_servos, preset_named
from .task_text import TaskText

TASK_FILE = "task.py"
_BASE_OF_TASK = {"hold": None, "drive": "free", "reach": "fixed"}
_BASES = ("free", "fixed")


@dataclass(frozen=True)
class NewTask:
    """A task file that has been written, and its channels."""

    task: Path
    observations: list[str]
    actions: list[str]
    notes: list[str]  # what was assumed, and what the model lacks though it trains
    model: Path | None = None  # the MJCF that the task loads
    set_points: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # those that train it and export its policy


class _Project(NamedTuple):
    """What is to be written."""

    model: Any  # compiled
    model_path: str  # from the task
    files: dict[str, bytes]  # the model's, by their paths from the task
    task: TaskText


def _as_it_is(model: Path, folder: Path) -> tuple[str, dict[str, bytes]]:
    """The model's path from the task, and its files to copy there. They come along if all lie in its own folder."""
    files, is_complete = model_files(model)
    if model.is_relative_to(folder) or not is_complete or not all(path.is_relative_to(model.parent) for path in files):
        return Path(os.path.relpath(model, folder)).as_posix(), {}
    return model.name, {str(path.relative_to(model.parent)): read_limited(path, MAX_MESH_BYTES) for path in files}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Nothing is written if any of them would replace a different file."""
    for name, content in files.items():
        path = folder / name
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(f"{path} exists and differs from the new one, so it was left alone. Choose another --out.")
    for name, content in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)


def _hold_as_it_is(draft: Draft, model_path: str) -> TaskText:
    return hold_task(draft.compile()[0], model_path, upright=None)


def _hold_upright(draft: Draft, model_path: str) -> TaskText:
    """A free base gets an IMU, and is rewarded for staying level too."""
    if Anatomy(*draft.compile()).free_joint is None:
        return _hold_as_it_is(draft, model_path)
    ensure_imu(draft)
    anatomy = Anatomy(*draft.compile())
    centre = add_site(draft, anatomy, "centre", anatomy.root, anatomy.centre)
    return hold_task(draft.compile()[0], model_path, upright=centre)


_WRITERS = {"hold": _hold_upright, "drive": drive_task, "reach": reach_task}


def _from_draft(
    draft: Draft, writer: Callable[[Draft, str], TaskText], folder: Path, servo: ServoPreset | None = None
) -> _Project:
    source = draft.source
    if servo:
        fit_servos(draft, servo)
    model_path = f"{source.stem}.xml"
    if folder / model_path == source:
        model_path = f"{source.stem}_task.xml"
    task = writer(draft, model_path)
    rest_servos(draft)
    xml = draft.to_xml(short_numbers=is_urdf(source))
    try:
        model = mujoco.MjModel.from_xml_string(xml, draft.asset_files())
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load the MJCF made of {source}: {' '.join(str(error).split())}") from None
    check_model(model, source)
    files = draft.asset_files() | {model_path: xml.encode()}
    return _Project(model, model_path, files, task._replace(notes=draft.notes + task.notes))


def _project(path: Path, folder: Path, task: str, base: str | None, servo: ServoPreset | None) -> _Project:
    if is_urdf(path):
        return _from_draft(draft_of_urdf(path, base), _WRITERS[task], folder, servo)
    model = load_model(path)
    if base:
        if not model.njnt:
            raise InputError(f"{path} has no joints. Add one for each part that moves.")
        return _from_draft(draft_of_mjcf(path, base), _WRITERS[task], folder, servo)
    if servo:
        return _from_draft(draft_of_mjcf(path, base=None), _hold_as_it_is, folder, servo)
    if model.njnt and has_slow_contacts(Anatomy(model, start_state(model))):
        with suppress(InputError):  # a model that MuJoCo cannot write again still serves as it is
            return _from_draft(draft_of_mjcf(path, base=None), _hold_as_it_is, folder)
    model_path, files = _as_it_is(path, folder)
    return _Project(model, model_path, files, hold_task(model, model_path, upright=None))


def _commands(folder: Path, train_options: str) -> list[str]:
    task, run, bundle = (quoted(folder / name) for name in (f"{TASK_FILE}:make", "run", "bundle"))
    return [f"hdedge train {task} {train_options}".strip() + f" --out {run}", f"hdedge export {run} --out {bundle}"]


def new_task(
    model: StrPath, out: StrPath, *, task: str = "hold", base: str | None = None, servo: str | None = None
) -> NewTask:
    """Write `out`/task.py for a URDF or an MJCF file, with an MJCF model beside it. Nothing is overwritten.

    `task` is "hold", "drive" or "reach". `base` is "free" or "fixed"; by default it suits the task and the robot.
    `servo` is "sts3215" or "xl330", whose measured constants the position servos then get.
    """
    if task not in _BASE_OF_TASK:
        raise InputError(f"There is no task '{task}'. {suggest(task, _BASE_OF_TASK)}")
    if base not in (None, *_BASES):
        raise InputError(f"There is no base '{base}'. {suggest(str(base), _BASES)}")
    if base and _BASE_OF_TASK[task] not in (None, base):
        raise InputError(f"--task {task} needs a {_BASE_OF_TASK[task]} base. Leave out --base {base}.")
    preset = preset_named(servo) if servo else None
    folder = Path(out)
    if (folder / TASK_FILE).exists():
        raise InputError(f"{folder / TASK_FILE} exists, so it was left alone. Choose another --out.")
    quieten_mujoco()
    project = _project(Path(model).resolve(), folder.resolve(), task, base or _BASE_OF_TASK[task], preset)
    _write(folder, project.files | {TASK_FILE: project.task.text.encode()})
    return NewTask(
        task=folder / TASK_FILE,
        observations=[source.channel.name for source in project.task.observed],
        actions=action_names(project.model),
        notes=project.task.notes,
        model=folder / project.model_path,
        set_points=list(project.task.set_points),
        commands=_commands(folder, project.task.train_options),
    )

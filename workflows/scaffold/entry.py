"""From an MJCF model to a task file that trains as it is."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco

from ...runtime.errors import InputError
from ...runtime.files import StrPath, write_atomically
from ...sim.envs.make import quieten_mujoco
from ...sim.mjcf.controls import controls_of
from ...sim.mjcf.files import model_files
from ...sim.mjcf.model import action_names, load_model, sources_of, unmeasured_joints

TASK_FILE = "task.py"
_HZ = 50

_TEMPLATE = '''\
"""Train with: hdedge train task.py:make

`reward`, `terminated` and `reset` also serve the real robot in `hdedge adapt --port`, where MuJoCo is not needed.
"""

from pathlib import Path

import numpy as np

MODEL = Path(__file__).parent / {model!r}
HZ = {hz}
MAX_EPISODE_STEPS = 500

# Delete any channel that the real robot cannot measure.
OBSERVE = [
{observe}
]

# What each motor does when the robot is not armed: a value, "hold" or "off". Check these before you connect it.
SAFE_ACTION = [
{safe}
]

# The readings at the model's start.
TARGET = {{
{target}
}}


def reward(observation, action):
    """Edit this. Both arguments are dicts by channel name. As it is, the robot learns to hold its starting pose."""
    error = np.mean([(observation[name] - value) ** 2 for name, value in TARGET.items() if name in observation])
    return 1 / (1 + 10 * error)


def terminated(observation):
    """Whether the episode is over, such as after a fall."""
    return False


def reset(robot):
    """Runs before each episode on the real robot, while its motors have their safe action."""
    input("Put the robot at its start, then press Enter. ")


def make(render_mode=None):
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        hz=HZ,
        max_episode_steps=MAX_EPISODE_STEPS,
        observe=OBSERVE,
        safe_action=SAFE_ACTION,
        perturbations={{}},  # such as {{"action_delay": "0..1", "mass_scale": "0.8..1.2"}}
        render_mode=render_mode,
    )
'''


@dataclass(frozen=True)
class NewTask:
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
        if copy.exists() and copy.read_bytes() != path.read_bytes():
            raise InputError(f"{copy} exists and differs from {path}, so it was left alone. Choose another --out.")
    for path, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return model.name


def _safe_action(model: Any, actuator: int) -> float | str:
    low, high = model.actuator_ctrlrange[actuator]
    return "hold" if controls_of(model)[actuator].rest is not None else 0.0 if low <= 0 <= high else "off"


def _task_text(model: Any, model_path: str) -> str:
    data, sources = mujoco.MjData(model), sources_of(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    mujoco.mj_forward(model, data)
    poses = [source for source in sources if source.channel.unit in ("rad", "m", "")] or sources
    ranges = model.actuator_ctrlrange
    return _TEMPLATE.format(
        model=model_path,
        hz=_HZ,
        observe="\n".join(f"    {each.name!r},  # {each.unit or 'no unit'}" for each, _, _ in sources),
        safe="\n".join(
            f"    {_safe_action(model, at)!r},  # {name!r}, from {ranges[at, 0]:g} to {ranges[at, 1]:g}"
            for at, name in enumerate(action_names(model))
        ),
        target="\n".join(f"    {each.name!r}: {round(getattr(data, array).item(at), 4)}," for each, array, at in poses),
    )


def new_task(model: StrPath, out: StrPath) -> NewTask:
    """Write `out`/task.py for the MJCF file `model`, with a copy of the model beside it. Nothing is overwritten."""
    quieten_mujoco()
    path, folder = Path(model).resolve(), Path(out)
    loaded = load_model(path)
    if (folder / TASK_FILE).exists():
        raise InputError(f"{folder / TASK_FILE} exists, so it was left alone. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / TASK_FILE, _task_text(loaded, _place_model(path, folder.resolve())))
    notes = [
        f"The joint '{name}' is free or a ball, and no sensor measures it, so the policy cannot tell how that body "
        "lies. Add a <site> to it, with a <gyro> and an <accelerometer>, and a <jointpos> for each encoder."
        for name in unmeasured_joints(loaded)
    ]
    return NewTask(folder / TASK_FILE, [each.channel.name for each in sources_of(loaded)], action_names(loaded), notes)

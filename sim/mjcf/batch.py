"""Copies of an MJCF task, stepped by one call of MuJoCo."""

from typing import Any, TypeGuard

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS, Batch, SimulationError

from ...runtime.errors import CheckError
from ..envs.simulation import INSTABILITIES, Prepare, RawStep
from .task import MujocoTask

_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_WARNING_COUNT = 1  # its place in an mjWarningStat
_LIGHT_JOINT_STEPS = 16  # degrees of freedom, times substeps
_OPTION = "opt."
_SHARED_FIELDS = {"bvh_aabb"}  # it holds the meshes' trees too, so it is as large as they are


def steps_on_batch(env: gym.Env) -> TypeGuard[MujocoTask]:
    """A wrapper, a subclass or a replaced method needs its own `step` to be called."""
    if type(env) is not MujocoTask or {"step", "reset"} & vars(env).keys():
        return False
    return env.functions.can_serve_many_copies


def has_light_physics(env: gym.Env) -> bool:
    """Whether a batch of dozens of copies steps in about the time of one."""
    return steps_on_batch(env) and env.model.nv * env.substeps <= _LIGHT_JOINT_STEPS


class _ModelEdits:
    """Finds the fields in which a model differs from how it began, and undoes that."""

    def __init__(self, model: Any) -> None:
        self._options = model.opt
        options = {name for name in MODEL_FIELDS if name.startswith(_OPTION)}
        arrays = {name: getattr(model, name) for name in MODEL_FIELDS - options - _SHARED_FIELDS}
        self._arrays = {name: array for name, array in arrays.items() if array.size}
        self._first: dict[str, Any] = {name: np.array(self._value(name)) for name in [*self._arrays, *options]}
        self._edited: list[str] = []
        self._watch_the_rest()

    def _value(self, name: str) -> Any:
        if name in self._arrays:
            return self._arrays[name]
        return np.asarray(getattr(self._options, name.removeprefix(_OPTION)))

    def _watch_the_rest(self) -> None:
        self._rest = [name for name in self._first if name not in self._edited]
        self._rest_unchanged = b"".join([self._first[name] for name in self._rest])

    def values(self) -> dict[str, Any]:
        """Of each field that has ever been edited."""
        if b"".join(map(self._value, self._rest)) != self._rest_unchanged:
            changed = [name for name in self._rest if self._value(name).tobytes() != self._first[name].tobytes()]
            self._edited = sorted([*self._edited, *changed])
            self._watch_the_rest()
        return {name: self._value(name) for name in self._edited}

    def undo(self) -> None:
        for name in self._edited:
            if name in self._arrays:
                self._arrays[name][:] = self._first[name]
            else:
                setattr(self._options, name.removeprefix(_OPTION), self._first[name].tolist())


class MujocoBatch:
    """A Simulation. Each episode is set up on the task's own model and data, and then moved to its copy.

    So a copy gets its own value of just those fields that a perturbation or `start` changes, and shares the meshes.
    """

    def __init__(self, task: MujocoTask, copies: int) -> None:
        self._task = task
        self._observed = len(task.readout.observed)
        self._batch = Batch(task.model, copies, nthread=1, persistent=True)  # each worker has a core to itself
        self._controls = self._batch.bind("ctrl")
        self._forces = self._batch.bind("xfrc_applied")
        self._sources = [self._batch.bind(field) for field in task.readout.fields]
        self._warning_counts = self._batch.warning[:, INSTABILITIES, _WARNING_COUNT]
        self._edits = _ModelEdits(task.model)
        self._copies = copies
        self._judge = task.make_judge(copies)
        task.steer({each.name: each.rest for each in task.set_points})  # so that its resets draw none

    def reset(self, copy: int, seed: int | None, prepare: Prepare | None) -> tuple[np.ndarray, np.ndarray]:
        task, batch = self._task, self._batch
        inertia = task.model.stat.meaninertia
        if prepare:
            prepare(task.model, task.data)
        readings, _ = task.reset(seed=seed)
        self._judge.begin(copy, task.readout_row)
        for name, value in self._edits.values().items():
            batch.expand(name)[copy] = value
        if task.model.stat.meaninertia != inertia:  # it scales the solver's tolerance, and only this call sets it
            batch.set_const([copy])
            task.model.stat.meaninertia = inertia
        batch.reset([copy], stage=mujoco.mjtStage.mjSTAGE_NONE)
        mujoco.mj_getState(task.model, task.data, batch.state[copy], _STATE)
        self._edits.undo()
        return readings, task.truth

    def step(self, copies: np.ndarray, actions: np.ndarray) -> RawStep:
        task = self._task
        self._controls[copies] = actions
        try:
            self._batch.step(None if len(copies) == self._copies else copies, task.substeps, task.readout.stage)
        except SimulationError as error:
            raise CheckError(f"{error}. Check the model.") from None
        values = task.readout.read_rows([source[copies] for source in self._sources])
        rewards, terms, terminated = self._judge.step(copies, values, actions)
        readings = values[:, : self._observed].astype(np.float32)
        if task.set_points:
            readings = np.concatenate([readings, self._judge.set_points[copies]], axis=1)
        return RawStep(
            readings=readings,
            truth=values[:, self._observed :].astype(np.float32),
            rewards=rewards,
            terminated=terminated,
            truncated=np.zeros(len(copies), bool),  # the batched environment keeps the time limit
            unstable=self._warning_counts[copies].any(axis=1),
            terms=terms,
        )

    def steer(self, copies: np.ndarray, set_points: np.ndarray) -> None:
        self._judge.set_points[copies] = set_points

    def final_info(self, copy: int) -> dict[str, Any]:
        return self._judge.verdict(copy)

    def joint_states(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the state, in which they follow the time. A bound field would not know of a reset."""
        model = self._task.model
        states = self._batch.state[copies, 1 : 1 + model.nq + model.nv]
        return states[:, : model.nq], states[:, model.nq :]

    def applied_forces(self, copy: int) -> np.ndarray:
        return self._forces[copy]

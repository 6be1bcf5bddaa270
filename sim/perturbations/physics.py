"""Perturbations of a MuJoCo model: its masses and friction, and pushes."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

_MASS_FIELDS = ("body_mass", "body_inertia")
_JOINT_FRICTION_FIELDS = (
    "dof_frictionloss",
    "dof_damping",
    "dof_dampingpoly",
    "tendon_frictionloss",
    "tendon_damping",
    "tendon_dampingpoly",
    "actuator_damping",
    "actuator_dampingpoly",
)
_FRICTION_FIELDS = ("geom_friction", "pair_friction", *_JOINT_FRICTION_FIELDS)
_PUSH_SECONDS = 0.1
_PUSHES_PER_SECOND = 0.5
_GRAVITY = 9.81


def has_friction(model: Any) -> bool:
    """False if `friction_scale` is sure to change nothing."""
    if any(getattr(model, field).any() for field in _JOINT_FRICTION_FIELDS):
        return True
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return False
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    can_rub = colliding.sum() > 1 and (model.geom_condim[colliding] > 1).any()  # a condim of 1 is frictionless
    return bool(can_rub or (model.pair_dim > 1).any())


class ModelScaler:
    """Scales a model's masses and friction, each time from the values that it was made with."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._original = {field: getattr(model, field).copy() for field in (*_MASS_FIELDS, *_FRICTION_FIELDS)}
        self._friction_fields = [field for field in _FRICTION_FIELDS if self._original[field].any()]

    def scale_masses(self, factors: np.ndarray, data: Any) -> None:
        self.model.body_mass[1:] = self._original["body_mass"][1:] * factors
        self.model.body_inertia[1:] = self._original["body_inertia"][1:] * factors[:, None]
        mujoco.mj_setConst(self.model, data)

    def scale_friction(self, factor: float) -> None:
        for field in self._friction_fields:
            getattr(self.model, field)[:] = self._original[field] * factor


class Pushes:
    """Brief level forces on random bodies of each copy. `forces_of(copy)` gives its `xfrc_applied`."""

    def __init__(self, forces_of: Callable[[int], np.ndarray], copies: int, period_s: float) -> None:
        self._forces_of = forces_of
        self._period_s = period_s
        self._steps_to_change = np.zeros(copies, int)  # until a push begins or ends
        self._is_pushing = np.zeros(copies, bool)
        self._episodes: dict[int, tuple[np.random.Generator, np.ndarray, np.ndarray]] = {}

    def begin_episode(self, copy: int, model: Any, strength: float, rng: np.random.Generator) -> None:
        self._period_s = self._period_s or model.opt.timestep
        bodies = np.flatnonzero(model.body_weldid)
        self._episodes[copy] = (rng, bodies, strength * _GRAVITY * model.body_subtreemass)
        self._rest(copy)

    def step(self, copies: np.ndarray) -> None:
        self._steps_to_change[copies] -= 1
        for copy in copies[self._steps_to_change[copies] == 0].tolist():
            if self._is_pushing[copy]:
                self._rest(copy)
            else:
                self._push(copy)

    def _rest(self, copy: int) -> None:
        rng = self._episodes[copy][0]
        self._forces_of(copy)[:] = 0
        self._is_pushing[copy] = False
        self._steps_to_change[copy] = rng.geometric(min(_PUSHES_PER_SECOND * self._period_s, 1))

    def _push(self, copy: int) -> None:
        rng, bodies, sizes = self._episodes[copy]
        if len(bodies):
            body = rng.choice(bodies)
            heading = rng.uniform(0, 2 * np.pi)
            self._forces_of(copy)[body, :2] = sizes[body] * np.cos(heading), sizes[body] * np.sin(heading)
        self._is_pushing[copy] = True
        self._steps_to_change[copy] = max(round(_PUSH_SECONDS / self._period_s), 1)

"""What of a robot collides, and with which shape."""

from typing import Any

import mujoco
import numpy as np

from .anatomy import Anatomy, Wheel
from .draft import Draft, listed, rounded
from .shapes import collides, in_frame_of, solid_geoms

_HULL_VERTICES = 32
_MOST_VERTICES = 2000  # in the meshes that collide with each other, before they slow a simulation down
_HIDDEN_GROUP = 3  # which MuJoCo does not draw at first
_ROUND = (mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE)


def _colliding_meshes(anatomy: Anatomy) -> list[int]:
    model = anatomy.model
    meshes = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH).tolist()
    return [geom for geom in meshes if model.geom_bodyid[geom] in anatomy.bodies and collides(model, geom)]


def has_slow_contacts(anatomy: Anatomy) -> bool:
    model = anatomy.model
    return bool(model.mesh_vertnum[model.geom_dataid[_colliding_meshes(anatomy)]].sum() > _MOST_VERTICES)


def _coarsen_hulls(draft: Draft, geoms: list[Any]) -> None:
    for geom in geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_MESH:
            draft.spec.mesh(geom.meshname).maxhullvert = _HULL_VERTICES


def simplify_meshes(draft: Draft, anatomy: Anatomy) -> None:
    """For an MJCF: the robot's meshes go on meeting all else, but not each other."""
    model = anatomy.model
    by_id = {geom.id: geom for geom in draft.spec.geoms}
    meshes = _colliding_meshes(anatomy)
    others = np.setdiff1d(np.arange(model.ngeom), meshes)
    for geom in meshes:
        # A pair collides if either's contype meets the other's conaffinity.
        meets_it = model.geom_contype[others] & model.geom_conaffinity[geom] != 0
        if (model.geom_conaffinity[others[meets_it]] & model.geom_contype[geom]).all():
            by_id[geom].conaffinity = 0
    _coarsen_hulls(draft, [by_id[geom] for geom in meshes])
    draft.notes.append(
        f"For speed, the robot's meshes collide as hulls of {_HULL_VERTICES} corners, and not with each other."
    )


def _add_tyre(draft: Draft, anatomy: Anatomy, wheel: Wheel) -> Any:
    turn = np.zeros(4)
    mujoco.mju_quatZ2Vec(turn, anatomy.model.jnt_axis[wheel.joint])
    return draft.spec.bodies[wheel.body].add_geom(
        type=mujoco.mjtGeom.mjGEOM_CYLINDER,
        size=[rounded(wheel.radius), rounded(max(wheel.half_width, wheel.radius / 20)), 0],
        pos=in_frame_of(anatomy.data, wheel.body, wheel.centre),
        quat=turn,
        density=0,
    )


def set_contacts(draft: Draft, anatomy: Anatomy, *, is_free: bool) -> None:
    """For a URDF, whose links often overlap: each part meets the floor and nothing else."""
    model = anatomy.model
    by_id = {geom.id: geom for geom in draft.spec.geoms}
    wheels = {wheel.body: wheel for wheel in anatomy.wheels if is_free}
    solids, rounded_wheels = [], []
    for body in sorted({anatomy.root, *model.jnt_bodyid.tolist()}):
        part = anatomy.part_of(body)
        geoms = [by_id[geom] for geom in solid_geoms(model, part)]
        has_visuals_too = len(geoms) < model.body_geomnum[part].sum()
        for geom in geoms:
            if has_visuals_too:
                geom.group = _HIDDEN_GROUP
            geom.contype = geom.conaffinity = 0
        if body in wheels and not (geoms and all(geom.type in _ROUND for geom in geoms)):
            geoms = [_add_tyre(draft, anatomy, wheels[body])]
            geoms[0].group = _HIDDEN_GROUP
            rounded_wheels.append(model.body(body).name)
        for geom in geoms:
            geom.contype = 1
            if wheels and body not in wheels:  # a skid or a ball caster slides
                geom.condim = 1
                geom.priority = 1
        solids += geoms
    _coarsen_hulls(draft, solids)

    has_meshes = any(geom.type == mujoco.mjtGeom.mjGEOM_MESH for geom in solids)
    hulls = f" Meshes collide as hulls of {_HULL_VERTICES} corners." if has_meshes else ""
    draft.notes.append(f"The links collide with the floor, and not with each other.{hulls}")
    if wheels:
        cylinders = f" {listed(rounded_wheels)} roll as cylinders." if rounded_wheels else ""
        draft.notes.append(f"Only the wheels grip the floor, with a friction of 1.{cylinders}")

"""Where a model's geoms are, as points on their surfaces."""

import itertools
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_TURN = np.radians(np.arange(0, 360, 15))
_RING = np.stack([np.cos(_TURN), np.sin(_TURN), np.zeros_like(_TURN)], axis=1)
_UP = np.array([0.0, 0.0, 1.0])
_SPHERE = np.concatenate([_RING * np.cos(angle) + _UP * np.sin(angle) for angle in np.radians(range(-90, 91, 15))])


def _own_points(model: Any, geom: int) -> np.ndarray:
    size = model.geom_size[geom]
    match mujoco.mjtGeom(model.geom_type[geom]):
        case mujoco.mjtGeom.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return _SPHERE * size[0]
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return _SPHERE * size
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            return np.concatenate([_SPHERE * size[0] + end * size[1] * _UP for end in (-1, 1)])
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            return np.concatenate([_RING * size[0] + end * size[1] * _UP for end in (-1, 1)])
        case _:
            return _CORNERS * size


def surface_points(model: Any, data: Any, geoms: Iterable[int]) -> np.ndarray:
    """In the world's frame."""
    points = [_own_points(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom] for geom in geoms]
    return np.concatenate([np.zeros((0, 3)), *points])


def in_frame_of(data: Any, body: int, points: np.ndarray) -> np.ndarray:
    """Points of the world, in a body's frame."""
    return (points - data.xpos[body]) @ data.xmat[body].reshape(3, 3)


def collides(model: Any, geom: int) -> bool:
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom])


def solid_geoms(model: Any, bodies: Iterable[int]) -> list[int]:
    """The geoms of these bodies that collide, or all of them if none does."""
    geoms = np.flatnonzero(np.isin(model.geom_bodyid, list(bodies))).tolist()
    return [geom for geom in geoms if collides(model, geom)] or geoms

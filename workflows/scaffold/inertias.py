"""Mends the masses and inertias of a URDF's links, and gives a shape to links whose meshes are lost."""

import math
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from .draft import Draft, listed, rounded
from .shapes import in_frame_of, solid_geoms, surface_points

_DENSITY = 500.0  # kg/m³ of the box around a link: a printed or hollow part
_SMALLEST_HALF_SIZE = 0.005  # m
_LARGEST_ROBOT = 20.0  # m
_LEAST_MASS = 1e-5  # kg
_LEAST_MASS_SHARE = 1e-3  # of the robot, for a moving link with neither a mass nor a shape


def _link_boxes(draft: Draft) -> tuple[dict[str, np.ndarray], dict[str, int], float]:
    """The two corners around each link's shapes, a number that links fixed together share, and the robot's size."""
    probe = replace(draft, spec=draft.spec.copy())
    for body in probe.spec.bodies[1:]:
        _set_inertial(body, mass=1.0, half_sizes=np.ones(3), centre=np.zeros(3))
    model, data = probe.compile()
    boxes = {}
    for body in range(1, model.nbody):
        points = in_frame_of(data, body, surface_points(model, data, solid_geoms(model, [body])))
        if len(points):
            boxes[model.body(body).name] = np.array([points.min(axis=0), points.max(axis=0)])
    parts = {model.body(body).name: int(model.body_weldid[body]) for body in range(1, model.nbody)}
    everything = np.concatenate([data.xpos[1:], surface_points(model, data, range(model.ngeom))])
    return boxes, parts, float(np.linalg.norm(np.ptp(everything, axis=0)))


def _set_inertial(body: Any, *, mass: float, half_sizes: np.ndarray, centre: np.ndarray) -> None:
    """That of a solid box."""
    squares = np.maximum(half_sizes, _SMALLEST_HALF_SIZE) ** 2
    body.mass = mass
    body.ipos = centre
    body.iquat = [1, 0, 0, 0]
    body.fullinertia = [np.nan, 0, 0, 0, 0, 0]
    body.inertia = [rounded(moment, 5) for moment in mass * (squares.sum() - squares) / 3]
    body.explicitinertial = True


def _make_diagonal(body: Any) -> np.ndarray:
    """Writes its inertia as principal moments and their axes, and returns the moments."""
    xx, yy, zz, xy, xz, yz = np.nan_to_num(body.fullinertia, posinf=0, neginf=0)
    moments, axes = np.array([xx, yy, zz]), np.eye(3)
    if xy or xz or yz:
        moments, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
        axes[:, 2] *= np.linalg.det(axes)
    # A flat part's largest moment is the sum of the others, and rounding must not take it past that.
    others = moments.sum() - moments.max()
    if moments.max() < 1.01 * others:
        moments = np.minimum(moments, 0.9999 * others)
    turn = np.zeros(4)
    mujoco.mju_mat2Quat(turn, axes.ravel())
    mujoco.mju_mulQuat(body.iquat, body.iquat.copy(), turn)
    body.fullinertia = [np.nan, 0, 0, 0, 0, 0]
    body.inertia = moments
    return moments


def _is_plausible(moments: np.ndarray, mass: float, size: float) -> bool:
    """Whether some solid has these moments, with its mass no further out than `size`, nor all in a point."""
    low, middle, high = np.sort(moments)
    return bool(low > 1e-14 and low + middle >= high and size / 1000 < np.sqrt(high / mass) < size)


def _add_stand_in(body: Any) -> None:
    """The box that has the link's inertia."""
    half_sizes = np.sqrt(1.5 * np.maximum(body.inertia.sum() - 2 * body.inertia, 0) / body.mass)
    size = [rounded(half) for half in np.maximum(half_sizes, _SMALLEST_HALF_SIZE)]
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=body.ipos, quat=body.iquat)


def mend_inertias(draft: Draft, shapeless: set[str]) -> None:
    """`shapeless` names the links whose collision meshes could not be read."""
    boxes, parts, robot_size = _link_boxes(draft)
    links = draft.spec.bodies[1:]
    has_mass = {link.name: bool(_LEAST_MASS <= link.mass < np.inf) for link in links}
    weighed_parts = {parts[name] for name in parts if has_mass[name]}
    shaped_parts = {parts[name] for name in boxes}
    total = sum(link.mass for link in links if has_mass[link.name]) or 1.0
    doubtful, guessed, boxed = [], [], []
    for link in links:
        low, high = boxes.get(link.name, np.zeros((2, 3)))
        half_sizes = (high - low) / 2 if link.name in boxes else np.full(3, robot_size / 50)
        part = parts[link.name]
        if has_mass[link.name]:
            # A link's shape may be only a part of it, so allow for more.
            size = max(2 * math.hypot(*half_sizes), robot_size / 4) if link.name in boxes else max(robot_size, 0.5)
            if not _is_plausible(_make_diagonal(link), link.mass, size):
                _set_inertial(link, mass=link.mass, half_sizes=half_sizes, centre=np.nan_to_num(link.ipos))
                doubtful += [link.name] if link.name in boxes or link.mass > _LEAST_MASS_SHARE * total else []
        elif part not in weighed_parts and (link.name in boxes or part not in shaped_parts):
            mass = max(_DENSITY * np.prod(high - low), _LEAST_MASS_SHARE * total)
            _set_inertial(link, mass=rounded(mass), half_sizes=half_sizes, centre=(low + high) / 2)
            guessed += [link.name] if part or link.name in boxes else []
        elif link.explicitinertial:
            _set_inertial(link, mass=0.0, half_sizes=half_sizes, centre=np.zeros(3))
        if link.name in shapeless and link.name not in boxes and link.mass:
            _add_stand_in(link)
            boxed.append(link.name)
    for geom in draft.spec.geoms:
        geom.density = 0  # the links have all the mass

    if robot_size > _LARGEST_ROBOT:
        draft.notes.append(
            f"The robot is {robot_size:.0f} m across. If its meshes are in millimetres, give each "
            'scale="0.001 0.001 0.001" in the URDF.'
        )
    if doubtful:
        draft.notes.append(
            f"The inertias of {listed(doubtful)} are missing or impossible. Each is now that of the box around its "
            "link, with the URDF's mass."
        )
    if guessed:
        draft.notes.append(f"The masses of {listed(guessed)} are missing, and are guessed from their size. Weigh them.")
    if boxed:
        draft.notes.append(f"In place of their meshes, {listed(boxed)} are boxes with the same inertia.")

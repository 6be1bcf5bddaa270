"""Poses by inverse kinematics: a stance for legs, and a box that an arm reaches all over."""

import itertools
import math
from typing import NamedTuple

import mujoco
import numpy as np

from .anatomy import Anatomy, Limb
from .shapes import in_frame_of

_LIMIT_MARGIN = 0.05  # of a joint's range
_STANCE = 0.75  # a standing leg's height, as a share of its length
_LARGEST_SWING = 1.2  # rad from the home pose, within which an arm must reach its whole box
_FACE_STEP = 0.03  # of an arm's length
_FLOOR_CLEARANCE = 0.08  # likewise
_HOME_CANDIDATES = 12


class _Solver:
    """Damped least squares for the place of a limb's end, within the joints' limits."""

    def __init__(self, anatomy: Anatomy, limb: Limb) -> None:
        model = self._model = anatomy.model
        self._data = mujoco.MjData(model)
        self._data.qpos[:] = anatomy.data.qpos
        self._body = limb.body
        self._joints = limb.joints
        self._end = in_frame_of(anatomy.data, limb.body, limb.end)
        self.addresses = model.jnt_qposadr[limb.joints]
        self.start = anatomy.data.qpos[self.addresses].copy()
        self.length = anatomy.length_of(limb)
        ranges = np.where(model.jnt_limited[limb.joints, None], model.jnt_range[limb.joints], [-math.pi, math.pi])
        margins = _LIMIT_MARGIN * np.ptp(ranges, axis=1)
        self.low = ranges[:, 0] + margins
        self.high = ranges[:, 1] - margins

    def place(self, pose: np.ndarray) -> np.ndarray:
        self._data.qpos[self.addresses] = pose
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.xpos[self._body] + self._data.xmat[self._body].reshape(3, 3) @ self._end

    def lowest_joint(self) -> float:
        """Of those after the second, in the last pose."""
        return float(self._data.xanchor[self._joints[2:], 2].min(initial=math.inf))

    def jacobian(self, pose: np.ndarray) -> np.ndarray:
        place = self.place(pose)
        mujoco.mj_comPos(self._model, self._data)
        jacobian = np.zeros((3, self._model.nv))
        mujoco.mj_jac(self._model, self._data, jacobian, None, place, self._body)
        return jacobian[:, self._model.jnt_dofadr[self._joints]]

    def solve(self, target: np.ndarray, axes: list[int], pose: np.ndarray, swing: float) -> tuple[np.ndarray, float]:
        """A pose within `swing` of `pose`, and how far it leaves the end from the target along these axes."""
        low = np.maximum(self.low, pose - swing)
        high = np.minimum(self.high, pose + swing)
        damping = (0.05 * self.length) ** 2 * np.eye(len(axes))
        for _ in range(40):
            error = (target - self.place(pose))[axes]
            if np.linalg.norm(error) < 1e-3 * self.length:
                break
            jacobian = self.jacobian(pose)[axes]
            step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + damping, error)
            pose = np.clip(pose + step / max(1, np.abs(step).max() / 0.3), low, high)
        return pose, float(np.linalg.norm((target - self.place(pose))[axes]))


def stance(anatomy: Anatomy, legs: list[Limb]) -> np.ndarray:
    """A qpos with the knees bent and the feet level: below the hips, or below the knees of legs that sprawl."""
    anchors = anatomy.data.xanchor
    qpos = anatomy.data.qpos.copy()
    sprawls = all(anatomy.is_upright(leg.joints[0]) for leg in legs)
    thighs = [leg._replace(joints=leg.joints[-1:] if sprawls else leg.joints[-2:]) for leg in legs]
    height = min(anchors[thigh.joints[0], 2] - _STANCE * anatomy.length_of(thigh) for thigh in thighs)
    for leg, thigh in zip(legs, thighs, strict=True):
        solver = _Solver(anatomy, leg)
        hip = anchors[thigh.joints[0]]
        target = np.array([hip[0], hip[1] if sprawls else leg.end[1], height])
        # A straight leg can bend either way. Prefer the knee that points backward, as most quadrupeds' do.
        bend = np.zeros(len(leg.joints))
        bend[-1] = -0.5 * np.sign(anatomy.data.xaxis[leg.joints[-1], 1])
        starts = [np.clip(solver.start + sign * bend, solver.low, solver.high) for sign in (1, -1)]
        solutions = [solver.solve(target, [0, 1, 2], start, swing=math.pi) for start in starts]
        qpos[solver.addresses] = min(solutions, key=lambda each: round(each[1] / solver.length * 20))[0]
    return qpos


class Workspace(NamedTuple):
    """A box of places that an arm's end can reach."""

    qpos: np.ndarray  # the home pose
    axes: list[int]  # in which the end can be steered: fewer than three for a flat arm
    home: np.ndarray
    low: np.ndarray
    high: np.ndarray
    swings: dict[int, float]  # by joint: how far from the home pose it must go


def _steerable_axes(solver: _Solver, poses: np.ndarray) -> list[int]:
    """As many as the end has freedoms, taking those along which it moves most."""
    freedoms = max(np.linalg.matrix_rank(solver.jacobian(pose), tol=0.02 * solver.length) for pose in poses[:20])
    spread = np.std([solver.place(pose) for pose in poses], axis=0)
    return sorted(np.argsort(-spread)[:freedoms].tolist())


def _grow_box(solver: _Solver, axes: list[int], home: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Moves each face out in turn while nine points of it can be reached. Returns the corners and the swings."""
    box = np.array([solver.place(home)] * 2)
    swings = np.zeros(len(home))
    faces = list(itertools.product(axes, (0, 1)))
    for _ in range(round(0.4 / _FACE_STEP)):
        for axis, side in list(faces):
            larger = box.copy()
            larger[side, axis] += (2 * side - 1) * _FACE_STEP * solver.length
            lines = [np.unique(np.linspace(low, high, 3)) for low, high in larger.T]
            lines[axis] = larger[side, axis, None]
            poses = []
            for target in itertools.product(*lines):
                pose, error = solver.solve(np.array(target), axes, home, _LARGEST_SWING)
                if error > 0.005 * solver.length or min(solver.place(pose)[2], solver.lowest_joint()) < floor:
                    faces.remove((axis, side))
                    break
                poses.append(pose)
            else:
                box = larger
                swings = np.maximum(swings, np.abs(np.array(poses) - home).max(axis=0))
    return box, swings


def workspace(anatomy: Anatomy, arm: Limb, *, floor: float, may_move_home: bool) -> Workspace | None:
    """The largest box around the start pose, or around a better home. None if the end cannot move."""
    solver = _Solver(anatomy, arm)
    poses = np.random.default_rng(0).uniform(solver.low, solver.high, (200, len(arm.joints)))
    axes = _steerable_axes(solver, poses)
    if not axes:
        return None
    floor = min(floor + _FLOOR_CLEARANCE * solver.length, arm.end[2] - 1e-6) if 2 in axes else -math.inf
    start = np.clip(solver.start, solver.low, solver.high)

    def best_of(homes: list[np.ndarray]) -> Workspace | None:
        """The first that is nearly as good as any."""
        grown = [(home, *_grow_box(solver, axes, home, floor)) for home in homes]
        volumes = [np.prod(np.ptp(box, axis=0)[axes]) for _, box, _ in grown]
        home, box, swings = next(each for each, size in zip(grown, volumes, strict=True) if size >= max(volumes) / 2)
        if np.ptp(box, axis=0)[axes].min() < 0.1 * solver.length:
            return None
        qpos = anatomy.data.qpos.copy()
        qpos[solver.addresses] = home
        by_joint = dict(zip(arm.joints, swings.tolist(), strict=True))
        return Workspace(qpos, axes, home=solver.place(home), low=box[0], high=box[1], swings=by_joint)

    if not may_move_home and (found := best_of([start])):
        return found
    # First try in front of the arm, where it does not meet itself, and then anywhere.
    shoulder = anatomy.data.xanchor[arm.joints[0]]
    outward = (arm.end - shoulder) * [1, 1, 0]
    outward = outward / np.linalg.norm(outward) if np.linalg.norm(outward) > 0.2 * solver.length else np.eye(3)[0]
    rise = np.array([0, 0, -0.45 if anatomy.hangs() else 0.25])
    targets = [shoulder + solver.length * (distance * outward + rise) for distance in (0.55, 0.4)]
    nearby = start + 0.25 * (poses[:2] - start)  # a straight arm cannot tell which way to bend
    solutions = [solver.solve(target, axes, pose, math.pi) for target in targets for pose in [start, *nearby]]
    homes = [pose for pose, error in solutions if error < 0.01 * solver.length]
    found = best_of(homes) if homes else None
    return found or best_of([start, *poses[:_HOME_CANDIDATES]])

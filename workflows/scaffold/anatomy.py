"""Tells a robot's base, wheels, legs and arm from the shape of its model."""

import math
import re
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...sim.mjcf.names import JOINT_UNITS
from .shapes import solid_geoms, surface_points

GRIPPER = re.compile("grip|finger|thumb|jaw|claw", re.IGNORECASE)
_TOOL_FRAME = re.compile("tcp|tool|tip|grasp|effector|(^|_)(ee|eef|eff)($|_)|frame", re.IGNORECASE)
_ALIGNED = 0.9  # the cosine between two axes that count as parallel
UP = np.array([0.0, 0.0, 1.0])


class Wheel(NamedTuple):
    body: int
    joint: int
    centre: np.ndarray
    radius: float
    half_width: float
    swivel: int | None  # a caster's other joint


class Limb(NamedTuple):
    body: int  # at its end
    joints: list[int]  # from the base outward
    end: np.ndarray  # the foot or the tool


class Anatomy:
    """Of the tree with the most joints, as it stands in `data`. Places are in the world's frame."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model = model
        self.data = data
        self.root = int(np.bincount(model.body_rootid[model.jnt_bodyid]).argmax())
        self.bodies = np.flatnonzero(model.body_rootid == self.root).tolist()
        own = [joint for joint in range(model.njnt) if model.jnt_bodyid[joint] in self.bodies]
        self.joints = [joint for joint in own if int(model.jnt_type[joint]) in JOINT_UNITS]  # hinges and slides
        self.free_joint = next((joint for joint in own if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE), None)
        self.mass = float(model.body_subtreemass[self.root])
        self.centre = data.subtree_com[self.root].copy()  # of mass
        moving = {int(model.jnt_bodyid[joint]) for joint in self.joints}
        parents = {int(model.body_weldid[model.body_parentid[body]]) for body in moving}
        self._ends = sorted(moving - parents)
        self._points = {body: self.points_of(body) for body in {self.root, *moving}}
        everything = np.concatenate(list(self._points.values()))
        self.lowest = float(everything[:, 2].min())
        self.size = max(float(np.linalg.norm(np.ptp(everything, axis=0))), 0.01)
        self.base_bottom = float(self._points[self.root][:, 2].min())
        self.limbs_bottom = min((float(self._points[body][:, 2].min()) for body in moving), default=math.inf)
        self.wheels = [wheel for body in self._ends if (wheel := self._wheel(body))]
        self.driven_wheels = [wheel for wheel in self.wheels if wheel.swivel is None]

    def part_of(self, body: int) -> list[int]:
        """The bodies that are fixed to this one, and itself."""
        return [other for other in self.bodies if self.model.body_weldid[other] == self.model.body_weldid[body]]

    def points_of(self, body: int) -> np.ndarray:
        """On the shapes of its part. With no shapes, its links' origins and centres of mass."""
        part = self.part_of(body)
        points = surface_points(self.model, self.data, solid_geoms(self.model, part))
        return points if len(points) else np.concatenate([self.data.xpos[part], self.data.xipos[part]])

    def chain_to(self, body: int) -> list[int]:
        """The hinges and slides between the base and a body."""
        ancestors = []
        while body:
            ancestors.append(body)
            body = self.model.body_parentid[body]
        return [joint for joint in self.joints if self.model.jnt_bodyid[joint] in ancestors]

    def spins(self, joint: int) -> bool:
        """Whether it is a hinge that can go round and round."""
        is_endless = not self.model.jnt_limited[joint] or np.ptp(self.model.jnt_range[joint]) > 5 * math.pi
        return bool(is_endless and self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)

    def is_upright(self, joint: int) -> bool:
        return bool(abs(self.data.xaxis[joint] @ UP) > _ALIGNED)

    def _wheel(self, body: int) -> Wheel | None:
        """A wheel spins about a level axis through its middle, and is among the lowest parts."""
        *before, joint = self.chain_to(body)
        axis = self.data.xaxis[joint]
        if not self.spins(joint) or abs(axis @ UP) > 0.5:
            return None
        offsets = self._points[body] - self.data.xanchor[joint]
        across = np.cross(axis, UP) / np.linalg.norm(np.cross(axis, UP))
        spans = offsets @ np.array([across, np.cross(axis, across)]).T
        reaches = np.concatenate([spans.max(axis=0), -spans.min(axis=0)])
        radius = float(reaches.max())
        if reaches.min() <= 0.65 * radius or self._points[body][:, 2].min() > self.lowest + radius / 2:
            return None
        along = offsets @ axis
        swivels = [other for other in before[-1:] if self.spins(other) and self.is_upright(other)]
        trail = [np.linalg.norm((self.data.xanchor[other] - self.data.xanchor[joint]) @ across) for other in swivels]
        return Wheel(
            body=body,
            joint=joint,
            centre=self.data.xanchor[joint] + axis * (along.min() + along.max()) / 2,
            radius=radius,
            half_width=float(np.ptp(along)) / 2,
            swivel=swivels[0] if swivels and trail[0] > radius / 10 else None,
        )

    def forward(self) -> np.ndarray:
        """+x, as in ROS, unless the wheels roll another way."""
        if not self.driven_wheels:
            return np.array([1.0, 0.0, 0.0])
        rolling = np.cross(self.data.xaxis[self.driven_wheels[0].joint], UP)
        return rolling / np.linalg.norm(rolling) * np.sign(rolling[np.abs(rolling).argmax()])

    def balances(self) -> bool:
        """Whether it has only one axle to stand on, with its weight above that."""
        if len(self.wheels) < 2:
            return False
        wheel = self.wheels[0]
        wheelbase = np.ptp([other.centre @ self.forward() for other in self.wheels])
        has_skid = self.base_bottom < self.lowest + wheel.radius / 5
        return bool(wheelbase < wheel.radius / 2 and not has_skid and self.centre[2] > wheel.centre[2])

    def hangs(self) -> bool:
        """Whether its moving parts are mostly below the base, as a pendulum's are, or it has no base to speak of."""
        moving = [body for body in self.bodies if body not in self.part_of(self.root)]
        if not moving or not np.ptp(self._points[self.root], axis=0).any():
            return True
        return bool(np.average(self.data.xipos[moving, 2], weights=self.model.body_mass[moving]) < self.base_bottom)

    def _far_end(self, body: int, joints: list[int]) -> np.ndarray:
        """The middle of the points of its part that are furthest from the last joint."""
        points = self._points[body]
        distances = np.linalg.norm(points - self.data.xanchor[joints[-1]], axis=1)
        furthest = points[distances >= 0.9 * distances.max()]
        return (furthest.min(axis=0) + furthest.max(axis=0)) / 2

    def legs(self, *, may_be_splayed: bool = False) -> list[Limb]:
        """The limbs that reach well below the base. Splayed legs do not, so they count only if they are asked for."""
        if self.driven_wheels:
            return []
        drop = self.base_bottom - self.lowest
        ends = [body for body in self._ends if self._points[body][:, 2].min() < self.lowest + drop / 4]
        if drop < self.size / 20 or len(ends) < 2:
            low = [body for body in self._ends if self._points[body][:, 2].min() < self.lowest + self.size / 8]
            ends = low if may_be_splayed else []
        chains = {self.chain_to(body)[-2:][0]: body for body in ends}  # one toe stands for a foot
        legs = [Limb(body, self.chain_to(body), self._far_end(body, self.chain_to(body))) for body in chains.values()]
        shared = set.intersection(*(set(leg.joints) for leg in legs)) if legs else set()
        legs = [leg._replace(joints=[joint for joint in leg.joints if joint not in shared]) for leg in legs]
        fewest_joints = 1 if len(legs) > 3 else 2  # or a gripper's fingers would count
        return legs if len(legs) > 1 and all(len(leg.joints) >= fewest_joints for leg in legs) else []

    def arm(self, driven: list[int]) -> Limb | None:
        """The longest chain of driven joints, up to the hand. Its end is a tool's frame if the model has one."""
        model = self.model
        wheels = [wheel.joint for wheel in self.wheels]
        candidates = [joint for joint in self.joints if joint in driven and joint not in wheels]
        inner = {other for joint in candidates for other in self.chain_to(model.jnt_bodyid[joint])[:-1]}
        leaders = set(model.eq_obj2id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT].tolist())
        fingers = {joint for joint in candidates if GRIPPER.search(model.joint(joint).name)} | (leaders - inner)
        moving = [joint for joint in candidates if joint not in fingers] or candidates
        chains = [[other for other in self.chain_to(model.jnt_bodyid[joint]) if other in moving] for joint in moving]
        if not chains:
            return None
        joints = max(chains, key=len)
        body = int(model.jnt_bodyid[joints[-1]])
        part = self.part_of(body)
        named = [(model.site(site).name, self.data.site_xpos[site]) for site in range(model.nsite)]
        frames = [each for each, owner in zip(named, model.site_bodyid, strict=True) if owner in part]
        frames += [(model.body(link).name, self.data.xpos[link]) for link in part if link != body]
        tools = [place for name, place in frames if _TOOL_FRAME.search(name)]
        if not tools:
            return Limb(body, joints, self._far_end(body, joints))
        return Limb(body, joints, max(tools, key=lambda place: np.linalg.norm(place - self.data.xanchor[joints[-1]])))

    def length_of(self, limb: Limb) -> float:
        """Stretched out, from its first joint."""
        places = np.array([*self.data.xanchor[limb.joints], limb.end])
        slides = [joint for joint in limb.joints if self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE]
        travel = np.ptp(self.model.jnt_range[slides], axis=1).sum()
        return max(float(np.linalg.norm(np.diff(places, axis=0), axis=1).sum() + travel), 0.01)

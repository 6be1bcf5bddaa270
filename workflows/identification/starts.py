"""A first guess at the whole state where each window starts, from the little that a robot measures.

A change of state is a vector of three parts: the positions (one for each degree of freedom), speeds and activations.
"""

import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ...sim.mjcf.controls import controls_of, start_state
from ...sim.mjcf.names import JOINT_UNITS
from ...sim.mjcf.start import fill_histories, fill_targets
from .imu import BaseImu
from .motion import Motion
from .robot import floating_base

STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)

# The errors to expect of a guess, in SI units.
_UNMEASURED_POSITION = 0.1
_UNMEASURED_SPEED = 1.0
_TILT = 0.07
_HEIGHT = 0.1
_CONSTRAINT = 3e-4
_SLIP = 0.01
_SMALLEST = 1e-5

_FLOOR_REACH = 0.2  # m: a part that is higher than this is not thought to touch
_TOUCHING = 2.5  # a part touches the floor unless it is further from it than this many expected errors
_SETTLED = 0.05  # the share of a variance below which the constraints are taken to have fixed a direction
_FILTERS = (mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)


class Starts(NamedTuple):
    """With an entry for each window."""

    states: np.ndarray  # as mj_getState gives them
    doubts: np.ndarray  # each column is a change of state by which the guess may well be off
    by_offset: np.ndarray  # the change of state that each sensor's offset calls for

    def of(self, windows: np.ndarray) -> "Starts":
        return Starts(*(array[windows] for array in self))


def _noise(values: np.ndarray) -> float:
    """The size of what is not smooth in a signal. Third differences of white noise are √20 times as large as it."""
    differences = np.abs(np.diff(values, n=3))
    return max(float(np.quantile(differences, 0.9)) / 1.645 / np.sqrt(20), _SMALLEST)


def _resting_depth(model: Any) -> float:
    """How far the robot's weight presses it into MuJoCo's soft floor."""
    data = start_state(model)
    data.ctrl[:] = [each.rest or 0.0 for each in controls_of(model)]
    mujoco.mj_step(model, data, round(0.15 / model.opt.timestep))
    return -float(np.median(data.contact.dist)) if data.ncon else 0.0


class StartGuesser:
    def __init__(self, motion: Motion) -> None:
        self._motion = motion
        self._model = model = copy.copy(motion.model)
        self._data = start_state(model)
        self._size = 2 * model.nv + model.na
        self._errors = np.zeros(self._size)
        self._by_offset = np.zeros((self._size, len(motion.sensors)))
        self._positions: dict[int, np.ndarray] = {}  # by address in qpos
        self._speeds: dict[int, np.ndarray] = {}
        self._read_joints()
        self._filters = [each for each in range(model.nactuator) if model.actuator_dyntype[each] in _FILTERS]
        for actuator in self._filters:
            changes = np.diff(motion.actions[:, model.actuator_ctrladr[actuator]])
            self._errors[2 * model.nv + model.actuator_actadr[actuator]] = 3 * changes.std()
        self._free = floating_base(model)
        self._imu = None if self._free is None else BaseImu(motion, int(model.jnt_bodyid[self._free]))
        self._depth = _resting_depth(model) if self._imu else 0.0
        model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        model.geom_margin[model.body_weldid[model.geom_bodyid] == 0] = _FLOOR_REACH if self._imu else 0.0

    def _read_joints(self) -> None:
        motion, model, nv = self._motion, self._model, self._model.nv
        for joint in range(model.njnt):
            if int(model.jnt_type[joint]) in JOINT_UNITS:
                play = np.ptp(model.jnt_range[joint]) / 2 if model.jnt_limited[joint] else np.inf
                self._errors[model.jnt_dofadr[joint]] = min(_UNMEASURED_POSITION, play)
                self._errors[nv + model.jnt_dofadr[joint]] = _UNMEASURED_SPEED
        for column in motion.columns("position"):
            joint, values = motion.sensors[column].element, motion.readings[:, column]
            dof = int(model.jnt_dofadr[joint])
            self._positions[int(model.jnt_qposadr[joint])] = values
            self._errors[dof] = _noise(values)
            self._by_offset[dof] = -np.eye(len(motion.sensors))[column]
            parts = [np.gradient(values[rows]) if len(rows) > 1 else [0.0] for rows in motion.segments]
            self._speeds[dof] = np.concatenate(parts) / motion.step_s
            self._errors[nv + dof] = 3 * _noise(values) / motion.step_s
        for column in motion.columns("speed"):
            dof = int(model.jnt_dofadr[motion.sensors[column].element])
            self._speeds[dof] = motion.readings[:, column]
            self._errors[nv + dof] = _noise(self._speeds[dof])

    def guess(self, rows: np.ndarray) -> Starts:
        states, doubts, by_offset = zip(*map(self._guess_one, rows.tolist()), strict=True)
        width = max(each.shape[1] for each in doubts)
        doubts = [np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in doubts]
        return Starts(np.array(states), np.array(doubts), np.array(by_offset))

    def _guess_one(self, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        model, data = self._model, self._data
        mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
        data.qvel[:] = 0
        for address, values in self._positions.items():
            data.qpos[address] = values[row]
        for dof, values in self._speeds.items():
            data.qvel[dof] = values[row]
        doubts = np.diag(self._errors)
        by_offset = self._by_offset.copy()
        if self._imu:
            self._place_base(self._imu, row, doubts, by_offset)
        doubts = doubts[:, doubts.any(axis=0)]
        if self._imu or model.neq:
            doubts, by_offset = self._meet_constraints(doubts, by_offset)
        self._fill_memories(row)
        state = np.zeros(mujoco.mj_stateSize(model, STATE))
        mujoco.mj_getState(model, data, state, STATE)
        return state, doubts, by_offset

    def _fill_memories(self, row: int) -> None:
        model, data, motion = self._model, self._data, self._motion
        segment = motion.segments[int(motion.segment_of(np.array(row)))]
        data.ctrl[:] = motion.actions[max(row - 1, segment.start)]
        if model.na:
            fill_targets(model, data)
        for actuator in self._filters:
            data.act[model.actuator_actadr[actuator]] = data.ctrl[model.actuator_ctrladr[actuator]]
        if model.nhistory:
            fill_histories(motion.model, data, data.ctrl.copy())

    def _place_base(self, imu: BaseImu, row: int, doubts: np.ndarray, by_offset: np.ndarray) -> None:
        """Its place on the floor and its heading make no difference, so they are not in doubt."""
        model, data = self._model, self._data
        address, dof = model.jnt_qposadr[self._free], model.jnt_dofadr[self._free]
        tilt = slice(dof + 3, dof + 6)
        moving = slice(model.nv + dof, model.nv + dof + 3)
        turning = slice(model.nv + dof + 3, model.nv + dof + 6)
        up = imu.up[row]
        quaternion = np.zeros(4)
        mujoco.mju_quatZ2Vec(quaternion, up)
        data.qpos[address + 3 : address + 7] = quaternion * [1, -1, -1, -1]
        data.qvel[dof + 3 : dof + 6] = imu.turning[row]
        level_axes = np.linalg.svd(up[None])[2][1:].T
        doubts[tilt, dof + 3 : dof + 5] = _TILT * level_axes
        doubts[dof + 2, dof + 2] = _HEIGHT
        doubts[moving, moving] = _UNMEASURED_SPEED * np.eye(3)
        is_measured = np.abs(imu.gyro).sum(axis=1) > 0.5
        doubts[turning, turning] = np.diag(np.where(is_measured, 0.1, 1.0) * _UNMEASURED_SPEED)
        by_offset[turning] = -imu.gyro
        by_offset[tilt] = np.cross(up, imu.accelerometer.T).T / max(np.linalg.norm(model.opt.gravity), 1.0)

    def _floor_contacts(self) -> list[tuple[float, np.ndarray]]:
        """The height of each point that is near the floor, and its Jacobian, from the lowest up."""
        model, data = self._model, self._data
        found = []
        for contact in data.contact:
            first, second = sorted(model.geom_bodyid[contact.geom].tolist(), key=lambda body: model.body_weldid[body])
            is_robot = model.body_rootid[second] == model.jnt_bodyid[self._free]
            if is_robot and not model.body_weldid[first] and abs(contact.frame[2]) > 0.7:
                jacobian = np.zeros((3, model.nv))
                point = contact.pos + np.array([0, 0, contact.dist / 2])  # `pos` is midway to the floor
                mujoco.mj_jac(model, data, jacobian, None, point, second)
                found.append((contact.dist + self._depth, jacobian))
        return sorted(found, key=lambda each: each[0])

    def _constraints(self, doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equations in the change of state, each in units of its tolerance: what stands on the floor does not slip."""
        model, data, nv = self._model, self._data, self._model.nv
        mujoco.mj_fwdPosition(model, data)
        matrix, wanted = np.zeros((0, self._size)), np.zeros(0)

        def require(of_position: np.ndarray, distance: np.ndarray, of_speed: np.ndarray) -> None:
            nonlocal matrix, wanted
            rows = np.zeros((len(of_position) + len(of_speed), self._size))
            rows[: len(of_position), :nv] = of_position / _CONSTRAINT
            rows[len(of_position) :, nv : 2 * nv] = of_speed / _SLIP
            matrix = np.vstack([matrix, rows])
            wanted = np.concatenate([wanted, -distance / _CONSTRAINT, -of_speed @ data.qvel / _SLIP])

        equalities = data.efc_J.reshape(-1, nv)[: data.ne]
        require(equalities, data.efc_pos[: data.ne], equalities)
        for height, jacobian in self._floor_contacts() if self._imu else []:
            covariance, gain = _conditioned(matrix @ doubts)
            rise = jacobian[2] @ doubts[:nv]
            if height + rise @ gain @ wanted < _TOUCHING * np.sqrt(rise @ covariance @ rise + _CONSTRAINT**2):
                require(jacobian[2:], np.array([height]), jacobian)
        return matrix, wanted

    def _step_toward_constraints(self, doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns their matrix, and the covariance and the gain that it gives."""
        model, data, nv = self._model, self._data, self._model.nv
        matrix, wanted = self._constraints(doubts)
        covariance, gain = _conditioned(matrix @ doubts)
        change = doubts @ gain @ wanted
        mujoco.mj_integratePos(model, data.qpos, change[:nv], 1.0)
        data.qvel += change[nv : 2 * nv]
        return matrix, covariance, gain

    def _meet_constraints(self, doubts: np.ndarray, by_offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Moves the state onto the floor and its equality constraints, and returns what is then left of its doubts."""
        for _ in range(2):
            self._step_toward_constraints(doubts)
        matrix, covariance, gain = self._step_toward_constraints(doubts)
        variances, directions = np.linalg.eigh(covariance)
        is_open = variances > _SETTLED
        remaining = doubts @ directions[:, is_open] * np.sqrt(variances[is_open])
        return remaining, by_offset - doubts @ gain @ matrix @ by_offset


def _conditioned(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance and the Kalman gain of a standard normal vector, of which `matrix` measures with unit noise."""
    covariance = np.linalg.inv(np.eye(matrix.shape[1]) + matrix.T @ matrix)
    return covariance, covariance @ matrix.T

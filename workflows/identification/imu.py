"""What an IMU tells of a floating base: which way is up, and how fast it turns."""

from typing import Any

import mujoco
import numpy as np

from ...sim.mjcf.controls import start_state
from .motion import Motion

_AVERAGE_S = 1.0  # over which a robot's own acceleration comes to little


def _moving_sum(rows: np.ndarray, reach: int) -> np.ndarray:
    sums = np.cumsum(np.vstack([np.zeros_like(rows[:1]), rows]), axis=0)
    places = np.arange(len(rows))
    return sums[np.minimum(places + reach + 1, len(rows))] - sums[np.maximum(places - reach, 0)]


def _steady_acceleration(turning: np.ndarray, acceleration: np.ndarray, step_s: float) -> np.ndarray:
    """The acceleration, averaged in a frame that the gyro keeps still. A complementary filter with no lag."""
    quaternion = np.array([1.0, 0.0, 0.0, 0.0])
    matrices = np.tile(np.eye(3).ravel(), (len(turning), 1))
    for row, speed in enumerate((turning[:-1] + turning[1:]) / 2, start=1):
        mujoco.mju_quatIntegrate(quaternion, speed, step_s)
        mujoco.mju_quat2Mat(matrices[row], quaternion)
    matrices = matrices.reshape(-1, 3, 3)
    reach = round(_AVERAGE_S / 2 / step_s)
    in_still_frame = np.einsum("rij,rj->ri", matrices, acceleration)
    return np.einsum("rji,rj->ri", matrices, _moving_sum(_moving_sum(in_still_frame, reach), reach))


class BaseImu:
    """The sensors on the base, in its frame. `gyro` and `accelerometer` turn a row of readings into their vectors."""

    def __init__(self, motion: Motion, base: int) -> None:
        self._motion = motion
        self._base = base
        self._start = start_state(motion.model)
        self.gyro = self._vector_map("gyro")
        self.accelerometer = self._vector_map("accelerometer")
        self.turning = motion.readings @ self.gyro.T
        self.up = self._up()

    def _mounting(self, column: int) -> np.ndarray | None:
        """The rotation from a sensor's frame to the base's. None if it is on another part."""
        model, data, sensor = self._motion.model, self._start, self._motion.sensors[column]
        if sensor.element_type == mujoco.mjtObj.mjOBJ_SITE:
            body, axes = model.site_bodyid[sensor.element], data.site_xmat[sensor.element]
        elif sensor.element_type == mujoco.mjtObj.mjOBJ_XBODY:
            body, axes = sensor.element, data.xmat[sensor.element]
        else:
            return None
        return self._base_axes.T @ axes.reshape(3, 3) if model.body_weldid[body] == self._base else None

    @property
    def _base_axes(self) -> Any:
        return self._start.xmat[self._base].reshape(3, 3)

    def _vector_map(self, kind: str) -> np.ndarray:
        """An axis that is not measured is zero."""
        directions = np.zeros((len(self._motion.sensors), 3))
        for column in self._motion.columns(kind):
            if (mounting := self._mounting(column)) is not None:
                directions[column] = mounting[:, self._motion.sensors[column].axis]
        return np.linalg.pinv(directions)

    def _up(self) -> np.ndarray:
        """For each row. With nothing to tell it, that of the model's start."""
        motion = self._motion
        columns = motion.columns("orientation")
        if len(columns) == 4 and (mounting := self._mounting(columns[0])) is not None:
            w, x, y, z = motion.readings[:, sorted(columns, key=lambda column: motion.sensors[column].axis)].T
            up = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z], axis=1)
            up = up @ mounting.T
        elif np.linalg.matrix_rank(self.accelerometer) >= 2:
            acceleration = motion.readings @ self.accelerometer.T
            parts = [
                _steady_acceleration(self.turning[rows], acceleration[rows], motion.step_s) for rows in motion.segments
            ]
            up = np.concatenate(parts)
        else:
            up = np.zeros_like(self.turning)
        lengths = np.linalg.norm(up, axis=1, keepdims=True)
        return np.where(lengths > 0, up / np.where(lengths > 0, lengths, 1), self._base_axes[2])

"""How an episode of an MJCF task starts."""

from typing import Any

import mujoco
import numpy as np

from .controls import remembered_target

_START_NOISE = 0.01


def nudge(model: Any, data: Any, rng: np.random.Generator) -> None:
    """The default `start`."""
    mujoco.mj_integratePos(model, data.qpos, rng.uniform(-_START_NOISE, _START_NOISE, model.nv), 1.0)
    data.qvel += rng.uniform(-_START_NOISE, _START_NOISE, model.nv)


def fill_targets(model: Any, data: Any) -> None:
    """MuJoCo starts a servo's remembered target at zero, which swings its joint there. Make it the joint's place."""
    mujoco.mj_fwdPosition(model, data)
    for actuator in np.flatnonzero(model.actuator_actnum).tolist():
        address = model.actuator_actadr[actuator]
        is_unset = data.act[address] == 0  # by the keyframe, or by `start`
        if is_unset and (target := remembered_target(model, data, actuator)) is not None:
            data.act[address] = target


def read_accelerometers_as_held(model: Any, data: Any) -> None:
    """A robot is held or stands until it is armed, but a simulation may start in free fall, a hair above the floor.

    A tilt's filter starts from its first sample, and would take seconds to forget that one.
    """
    for sensor in np.flatnonzero(model.sensor_type == mujoco.mjtSensor.mjSENS_ACCELEROMETER):
        axes = data.site_xmat[model.sensor_objid[sensor]].reshape(3, 3)
        data.sensor(sensor).data[:] = -model.opt.gravity @ axes


def fill_histories(model: Any, data: Any, rests: np.ndarray) -> None:
    """A sensor or an actuator with a delay reads its past, which MuJoCo starts as zeros. Make it the start instead."""
    for actuator in np.flatnonzero(model.actuator_history[:, 0]):
        first = model.actuator_ctrladr[actuator]
        rest = rests[first : first + model.actuator_ctrlnum[actuator]]
        mujoco.mj_initCtrlHistory(model, data, actuator, None, np.tile(rest, (model.actuator_history[actuator, 0], 1)))
    delays, intervals = model.sensor_delay.copy(), model.sensor_interval.copy()
    model.sensor_delay[:] = model.sensor_interval[:] = 0
    mujoco.mj_forward(model, data)
    model.sensor_delay[:] = delays
    model.sensor_interval[:] = intervals
    for sensor in np.flatnonzero(model.sensor_history[:, 0]):
        past = np.tile(data.sensor(sensor).data, (model.sensor_history[sensor, 0], 1))
        phase = data.history[model.sensor_historyadr[sensor]]
        mujoco.mj_initSensorHistory(model, data, sensor, None, past, phase)

"""Which of a task's sensors are gyros, and which give a chip's raw counts."""

import gymnasium as gym
import numpy as np

from ...runtime.interface.channels import Interface
from ..mjcf.task import MujocoTask


def gyro_scales(env: gym.Env, interface: Interface) -> np.ndarray:
    """For each sensor, its units in 1 rad/s, or 0 unless the model or the front end takes it for a gyro."""
    scales = {}
    for feature in interface.front_end.features if interface.front_end else ():
        gyro = getattr(feature, "gyro", ())
        if scale := getattr(feature, "scale", 0):
            scales |= dict.fromkeys([gyro] if isinstance(gyro, str) else gyro, 1 / abs(scale))
    if isinstance(env.unwrapped, MujocoTask):
        scales |= env.unwrapped.readout.gyro_scales
    return np.array([scales.get(channel.name, 0.0) for channel in interface.sensors])


def counted_columns(env: gym.Env, interface: Interface) -> np.ndarray:
    """The sensors that a task's `counts` names."""
    names = env.unwrapped.readout.counts if isinstance(env.unwrapped, MujocoTask) else {}
    return np.flatnonzero([channel.name in names for channel in interface.sensors])

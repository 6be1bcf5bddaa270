"""Drive a two-wheeled balancer, from an MPU6050's and two encoders' raw counts. docs/balancer.md is the tutorial."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from hdedge.runtime import FrontEnd, LastAction, OutOfRange, Reading, SetPoint, Tilt, Velocity, rewards

MODEL = Path(__file__).parent / "balancer.xml"
HZ = 100
MAX_EPISODE_STEPS = 1000
GYRO_COUNTS = 65.5 * 180 / math.pi  # in 1 rad/s, at the range of ±500 °/s
ACCEL_COUNTS = 8192 / 9.81  # in 1 m/s², at ±4 g
WHEEL_COUNTS = 660  # in a turn: both edges of 11 pulses, geared 30:1
METRES = math.tau * 0.034 / WHEEL_COUNTS  # rolled for each count
FALLEN = 0.7  # rad

SET_POINTS = [
    SetPoint("speed", -0.5, 0.5, unit="m/s", tracks="chassis.vel.x"),
    SetPoint("turn", -2, 2, unit="rad/s", tracks="chassis.angvel.z"),
]

# Positive when it leans back. Speeding up fools the accelerometer, so the gyro is trusted for about a second.
TILT = Tilt("gyro.y", accel=("accel.x", "accel.z"), scale=-1 / GYRO_COUNTS, smoothing=0.99)
FRONT_END = FrontEnd(
    [
        TILT,
        Reading("gyro.y", scale=1 / GYRO_COUNTS),
        Reading("gyro.z", scale=1 / GYRO_COUNTS),
        Velocity("left", scale=METRES, wrap=65536, smoothing=0.5),
        Velocity("right", scale=METRES, wrap=65536, smoothing=0.5),
        LastAction("left_motor"),
        LastAction("right_motor"),
    ]
)
TRIPS = [OutOfRange(TILT, -FALLEN, FALLEN)]

# Drawn afresh for each episode. The noise is a few times the data sheet's, since motors shake the chip.
RANDOMISED = {
    "mass_scale": "0.8..1.2",
    "friction_scale": "0.7..1.3",
    "motor_gain": "0.9..1.1",
    "action_delay": "0..1",
    "sensor_noise": {"gyro": 0.005 * GYRO_COUNTS, "accel": 0.1 * ACCEL_COUNTS},
    "sensor_offset": {"accel.x": "-170..170"},  # counts: the chip is mounted up to 1.2° off level
    "gyro_bias": 0.02,
    "push": 0.2,
    "jerk_penalty": 0.2,
}

Channels = dict[str, np.ndarray]  # each value has an entry for each simulated copy


def reward(observation: Channels, action: Channels) -> dict[str, Any]:
    speed_error = observation["chassis.vel.x"] - observation["speed"]
    return {
        "alive": 1.0,
        "speed": rewards.closeness(speed_error, width=0.2),
        "runaway": -(speed_error**2),  # far from the set-point, closeness is flat
        "turn": 0.5 * rewards.closeness(observation["chassis.angvel.z"] - observation["turn"], width=0.5),
        "lean": -3 * observation["chassis.up.x"] ** 2,
    }


def terminated(observation: Channels) -> np.ndarray:
    return observation["chassis.up.z"] < math.cos(FALLEN)


def start(model: Any, data: Any, rng: Any) -> None:
    """As a careless hand lets go of it. A policy that has never been far from upright cannot catch itself there."""
    lean = rng.uniform(-0.3, 0.3)
    data.qvel[4] = rng.uniform(-2, 2)
    data.qpos[3:7] = math.cos(lean / 2), 0, math.sin(lean / 2), 0


def make(randomised: bool = True, render_mode: str | None = None) -> Any:
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        batched=True,
        hz=HZ,
        max_episode_steps=MAX_EPISODE_STEPS,
        truth=["chassis.up.x", "chassis.up.z", "chassis.angvel.y"],
        encoders={"left": WHEEL_COUNTS, "right": WHEEL_COUNTS},
        counts={"gyro": GYRO_COUNTS, "accel": ACCEL_COUNTS},
        front_end=FRONT_END,
        set_points=SET_POINTS,
        safe_action="off",
        trips=TRIPS,
        perturbations=RANDOMISED if randomised else {},
        start=start,
        render_mode=render_mode,
    )

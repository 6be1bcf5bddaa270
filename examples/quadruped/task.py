"""Walk a quadruped as it is told, from an IMU's counts and its servos' places. docs/quadruped.md is the tutorial."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from hdedge.runtime import Clock, FrontEnd, Gravity, OutOfRange, Reading, SetPoint, Tilt, rewards

MODEL = Path(__file__).parent / "quadruped.xml"
HZ = 50
MAX_EPISODE_STEPS = 500
GYRO_COUNTS = 65.5 * 180 / math.pi  # in 1 rad/s: an MPU6050 at ±500 °/s
ACCEL_COUNTS = 8192 / 9.81  # in 1 m/s², at ±4 g
FOOT_RADIUS = 0.012
STEP_HEIGHT = 0.03
FALLEN = 0.8  # rad

TROT = {"fl": 1, "fr": -1, "bl": -1, "br": 1}  # diagonal legs swing together, each pair in its half of the clock
STANDING = {f"{leg}_{joint}": angle for leg in TROT for joint, angle in [("hip", 0), ("thigh", 0.7), ("knee", -1.4)]}
SPANS = {servo: 0.25 if servo.endswith("hip") else 0.6 for servo in STANDING}
GYRO = ("gyro.x", "gyro.y", "gyro.z")
ACCEL = ("accel.x", "accel.y", "accel.z")
PLACES = [f"{servo}.pos" for servo in STANDING]

SET_POINTS = [
    SetPoint("forward", -0.3, 0.3, unit="m/s", tracks="trunk.vel.x"),
    SetPoint("sideways", -0.15, 0.15, unit="m/s", tracks="trunk.vel.y"),
    SetPoint("turn", -1, 1, unit="rad/s", tracks="trunk.angvel.z"),
]

FRONT_END = FrontEnd(
    [
        Clock(hz=2),
        Gravity(gyro=GYRO, accel=ACCEL, scale=1 / GYRO_COUNTS),
        *(Reading(axis, scale=1 / GYRO_COUNTS) for axis in GYRO),
        *(Reading(place) for place in PLACES),
    ]
)
TRIPS = [
    OutOfRange(Tilt("gyro.x", accel=("accel.y", "accel.z"), scale=1 / GYRO_COUNTS), -FALLEN, FALLEN),
    OutOfRange(Tilt("gyro.y", accel=("accel.x", "accel.z"), scale=-1 / GYRO_COUNTS), -FALLEN, FALLEN),
]

# Drawn afresh for each episode. The IMU's noise is a few times the data sheet's, since servos shake the chip.
RANDOMISED = {
    "mass_scale": "0.8..1.2",
    "friction_scale": "0.7..1.3",
    "action_delay": "0..1",
    "sensor_noise": {"gyro": 0.005 * GYRO_COUNTS, "accel": 0.1 * ACCEL_COUNTS},
    "sensor_offset": {"accel": "-170..170"} | dict.fromkeys(PLACES, "-0.01..0.01"),  # about 1.2° and 0.6°
    "sensor_resolution": dict.fromkeys(PLACES, math.tau / 4096),
    "gyro_bias": 0.02,
    "push": 0.2,
    "jerk_penalty": 0.3,
}

Channels = dict[str, np.ndarray]  # each value has an entry for each simulated copy


def gait(observation: Channels) -> np.ndarray:
    """How well the feet follow a trot. With the set-points at rest, they stay down."""
    asked = rewards.squares(*(observation[each.name] / each.high for each in SET_POINTS))
    height = STEP_HEIGHT * np.minimum(5 * np.sqrt(asked), 1)
    errors = [
        observation[f"{leg}_foot.pos.z"] - FOOT_RADIUS - rewards.swing(side * observation["clock.sin"], height)
        for leg, side in TROT.items()
    ]
    return rewards.closeness(*errors, width=0.025)


def reward(observation: Channels, action: Channels) -> dict[str, Any]:
    forward_error = observation["trunk.vel.x"] - observation["forward"]
    sideways_error = observation["trunk.vel.y"] - observation["sideways"]
    return {
        "speed": rewards.closeness(forward_error, sideways_error, width=0.15),
        "turn": 0.6 * rewards.closeness(observation["trunk.angvel.z"] - observation["turn"], width=0.45),
        "gait": gait(observation),
        "tilt": -5 * rewards.squares(observation["trunk.up.x"], observation["trunk.up.y"]),
        "pose": -1.0 * rewards.off_pose(action, STANDING),
    }


def terminated(observation: Channels) -> np.ndarray:
    return (observation["trunk.up.z"] < math.cos(FALLEN)) | (observation["trunk.pos.z"] < 0.09)


def make(randomised: bool = True, render_mode: str | None = None) -> Any:
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        batched=True,
        hz=HZ,
        max_episode_steps=MAX_EPISODE_STEPS,
        observe=[*GYRO, *ACCEL, *PLACES],
        truth=["trunk.vel", "trunk.up", "trunk.pos.z", *(f"{leg}_foot.pos.z" for leg in TROT)],
        counts={"gyro": GYRO_COUNTS, "accel": ACCEL_COUNTS},
        front_end=FRONT_END,
        set_points=SET_POINTS,
        action_span=SPANS,
        safe_action="hold",
        trips=TRIPS,
        perturbations=RANDOMISED if randomised else {},
        render_mode=render_mode,
    )

"""Swing a rotary pendulum up and balance it, from two encoder counts. docs/furuta.md is the tutorial."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from hdedge.runtime import Angle, FrontEnd, LastAction, Reading, Stuck, Velocity

MODEL = Path(__file__).parent / "furuta.xml"
HZ = 100
MAX_EPISODE_STEPS = 500
COUNTS = 2048  # in a turn: 512 lines, with every edge counted. Both counts are 0 at power-on, hanging down.
COUNTER = 65536
RADIANS = math.tau / COUNTS

FRONT_END = FrontEnd(
    [
        Reading("arm", scale=RADIANS),
        Angle("pendulum", per_turn=COUNTS),
        Velocity("arm", scale=RADIANS, wrap=COUNTER),
        Velocity("pendulum", scale=RADIANS, wrap=COUNTER),
        LastAction("motor"),
    ]
)

# An encoder whose plug has fallen out keeps its count, and the policy would push for ever.
TRIPS = [Stuck("arm", "motor", effort=0.2), Stuck("pendulum", "motor", effort=0.1, seconds=1.0)]

# Drawn afresh for each episode, and wider than what the real pendulum is expected to need.
RANDOMISED = {
    "action_delay": "0..1",
    "mass_scale": "0.7..1.3",
    "friction_scale": "0.5..2",
    "motor_gain": "0.85..1.15",
    "jerk_penalty": 0.1,
}


# Each value is an array with an entry for each simulated copy, so these functions use NumPy and no `if`.
Channels = dict[str, np.ndarray]


def height(observation: Channels) -> np.ndarray:
    """From 0, hanging down, to 1."""
    return (1 - np.cos(observation["pendulum"] * RADIANS)) / 2


def reward(observation: Channels, action: Channels) -> np.ndarray:
    centred = 1 - 0.6 * np.minimum(abs(observation["arm"]) / COUNTS, 1)
    up = height(observation)  # a pendulum that only lingers at the top must earn far less than one that stays there
    return (0.2 * up + 0.8 * up**16) * centred - 0.05 * action["motor"] ** 2


def terminated(observation: Channels) -> np.ndarray:
    """The pendulum's encoder has a cable, so the arm may not go round and round."""
    return abs(observation["arm"]) > COUNTS


def succeeded(observation: Channels) -> np.ndarray:
    return (height(observation) > 0.98) & np.logical_not(terminated(observation))


def reset(robot: Any) -> None:
    input("Turn the arm back to the front, let the pendulum hang still, then press Enter. ")


def start_either_way(model: Any, data: Any, rng: Any) -> None:
    """Some episodes start near the top, so that balancing is learned long before swinging up can get there."""
    data.qpos[:] = rng.uniform(-0.05, 0.05, 2)
    if rng.random() < 0.25:
        data.qpos[:] = rng.uniform(-0.5, 0.5), math.pi + rng.uniform(-0.3, 0.3)


def make(randomised: bool = True, hanging: bool = False, render_mode: str | None = None) -> Any:
    from hdedge.sim import MujocoTask

    return MujocoTask(
        MODEL,
        reward,
        terminated,
        batched=True,
        hz=HZ,
        max_episode_steps=MAX_EPISODE_STEPS,
        encoders={"arm": COUNTS, "pendulum": COUNTS},
        front_end=FRONT_END,
        safe_action=["off"],
        trips=TRIPS,
        perturbations=RANDOMISED if randomised else {},
        start=None if hanging else start_either_way,
        succeeded=succeeded,
        render_mode=render_mode,
    )

"""The balancer's task for a robot, which has no truth: it is judged by the front end's features."""

from typing import Any

from hdedge.runtime import rewards

MAX_EPISODE_STEPS = 1000


def reward(observation: dict[str, Any], action: dict[str, Any]) -> dict[str, Any]:
    speed_error = (observation["left.velocity"] + observation["right.velocity"]) / 2 - observation["speed"]
    return {
        "alive": 1.0,
        "speed": rewards.closeness(speed_error, width=0.2),
        "turn": 0.5 * rewards.closeness(observation["gyro.z.scaled"] - observation["turn"], width=0.5),
        "lean": -3 * observation["tilt"] ** 2,
    }


def terminated(observation: dict[str, Any]) -> bool:
    return abs(observation["tilt"]) > 0.5

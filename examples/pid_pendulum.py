"""A roughly tuned PID for InvertedPendulum-v5, as the base of an adaptation.

hdedge adapt examples/pid_pendulum.py:PID --env examples/pid_pendulum.py:make --steps 20k
"""

from typing import Any

import numpy as np

PERIOD_S = 0.04


class PID:
    """It holds the pole up, and knows nothing of where the cart is."""

    def __init__(self) -> None:
        self.integral = 0.0

    def reset(self) -> None:
        self.integral = 0.0

    def __call__(self, observation: np.ndarray) -> list[float]:
        _, angle, _, turning = observation
        self.integral += angle * PERIOD_S
        return [3.0 * angle + 1.0 * self.integral + 0.3 * turning]


def make() -> Any:
    """The pendulum, with a cost for straying from the middle of the rail."""
    import gymnasium as gym

    class Centred(gym.Wrapper):
        def step(self, action: Any) -> Any:
            observation, reward, *rest = self.env.step(action)
            return observation, float(reward) * (1 - abs(observation[0])), *rest

    return Centred(gym.make("InvertedPendulum-v5", max_episode_steps=250))

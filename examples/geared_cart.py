"""A task with mixed actions: park a cart on a mark, with a throttle, a three-way gear and a brake relay.

    hdedge train examples/geared_cart.py:make --steps 200k --set gamma=0.95 --set beta=2
    hdedge export --D 64
    hdedge eval

An episode succeeds if it ends with the cart within 10 cm of the mark and slower than 10 cm/s. The `failed` figure
of `hdedge eval` is the share that do not.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACCELERATION = 4.0  # m/s² at full throttle
BRAKING = 6.0  # 1/s: the relay shorts the motor, which then resists in proportion to its speed
DRAG = 0.3  # 1/s
STEPS = 80


class GearedCart(gym.Env):
    dt = 0.05
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Dict(
        {"brake": spaces.MultiBinary(1), "gear": spaces.Discrete(3, start=-1), "throttle": spaces.Box(0, 1, (1,))}
    )
    # Optional. These go into the policy file, and are checked against a robot before it is armed.
    observation_names = ("distance", "speed")
    observation_units = ("m", "m/s")
    safe_action = (1, 0, 0.0)  # brake on, neutral gear, no throttle

    def _observe(self) -> np.ndarray:
        return np.array([self.distance, self.speed], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.distance, self.speed, self.steps = self.np_random.uniform(-2, 2), self.np_random.uniform(-1, 1), 0
        return self._observe(), {}

    def step(self, action: dict[str, Any]) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        throttle = float(action["throttle"][0])
        drag = DRAG + BRAKING * int(action["brake"][0])
        self.speed += (ACCELERATION * throttle * int(action["gear"]) - drag * self.speed) * self.dt
        self.distance += self.speed * self.dt
        self.steps += 1
        parked = abs(self.distance) < 0.1 and abs(self.speed) < 0.1
        reward = parked - abs(self.distance) ** 0.5 - 0.1 * throttle
        return self._observe(), reward, False, self.steps >= STEPS, {"is_success": parked}


def make() -> gym.Env:
    return GearedCart()

"""A robot with one set-point of each kind, and a task for it."""

import gymnasium as gym
import numpy as np

from hdedge.runtime import ActionChannel, Channel, FrontEnd, Interface, Reading, SetPoint, Velocity

SET_POINTS = (
    SetPoint("speed", -0.5, 0.5, unit="m/s", tracks="place.velocity"),
    SetPoint("turn", -2, 2, rest=0.25, rate=10),
    SetPoint("height", 0, 1, rest=0.5, stale="hold", rate=5),
)
REST = [0, 0.25, 0.5]
FRONT_END = FrontEnd([Reading("place"), Velocity("place")])
CART = Interface((Channel("place"),), (ActionChannel("motor", safe=0.0),), 10_000, front_end=FRONT_END)
STEERED = CART.with_set_points(SET_POINTS)
CART_ENV = f"{__file__}:Cart"
MAX_EPISODE_STEPS = 50


class Cart(gym.Env):
    """Its speed is its motor's action."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    observation_names = tuple(STEERED.names[0])
    observation_units = tuple(channel.unit for channel in STEERED.observations)
    action_names = ("motor",)
    safe_action = 0.0
    dt = 0.01
    max_episode_steps = MAX_EPISODE_STEPS
    set_points = SET_POINTS
    set_point_seconds = 0.1
    front_end = FRONT_END

    def steer(self, values):
        self._wanted = [values[each.name] for each in SET_POINTS]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place = 0.0
        self._wanted = getattr(self, "_wanted", REST)
        return np.float32([self._place, *self._wanted]), {}

    def step(self, action):
        self._place += self.dt * float(action[0])
        reward = -abs(float(action[0]) - self._wanted[0])
        return np.float32([self._place, *self._wanted]), reward, False, False, {}


def reward(observation, action):
    return {"error": -abs(observation["speed"] - observation["place.velocity"]), "effort": -0.01 * action["motor"] ** 2}


def follow(observation):
    """A base controller, which is told the speed and gives half of it."""
    return [0.5 * observation[1]]

"""Controllers with a memory, as a user would write them, and a cart that measures only its place."""

PERIOD_S = 0.02
MAX_EPISODE_STEPS = 60


class PD:
    """It works out the speed itself, so with no memory it never settles. It refuses to act unless it was reset."""

    def reset(self):
        self.last = None

    def __call__(self, observation):
        place = float(observation[0])
        speed = 0.0 if self.last is None else (place - self.last) / PERIOD_S
        self.last = place
        return [-2 * place - 0.5 * speed]


SHARED = PD()


class NeedsGains:
    def __init__(self, gain): ...


def two_numbers(observation):
    return [0, 0]


def reward(observation, action):
    return 1 - min(4 * abs(observation["place"]), 1)


def make():
    import gymnasium as gym
    import numpy as np

    class Cart(gym.Env):
        dt, observation_names, action_names, safe_action = PERIOD_S, ["place"], ["motor"], 0.0
        observation_space = gym.spaces.Box(-9, 9, (1,), np.float32)
        action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place = self.np_random.uniform(0.2, 0.4, 1) * self.np_random.choice([-1, 1])
            self.speed = 0.0
            return self.place, {}

        def step(self, action):
            self.speed += 25 * action[0] * PERIOD_S
            self.place = self.place + self.speed * PERIOD_S
            return self.place, reward({"place": self.place[0]}, {}), False, False, {}

    return gym.wrappers.TimeLimit(Cart(), MAX_EPISODE_STEPS)

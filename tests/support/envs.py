"""Small environments with one oddity each. Tests name them as `spec("Reach")`."""

import os
import random
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def spec(name):
    return f"{__file__}:{name}"


class Reach(gym.Env):
    """Answer each random target in [-1, 1]. Doing nothing scores about -5 an episode, and the best play 0."""

    dt = 0.02
    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=10):
        self.length = length

    def observe(self):
        return np.array([self.target], np.float32)

    def error(self, action):
        return abs(action[0] - self.target)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.target = 0, self.np_random.uniform(-1, 1)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = -self.error(action)
        self.time, self.target = self.time + 1, self.np_random.uniform(-1, 1)
        return self.observe(), reward, False, self.time >= self.length, {}


class Awkward(Reach):
    """Dict observations in float64: one channel is constant, and the signal rides on 1e5. Uneven float64 bounds."""

    observation_space = spaces.Dict(
        {"signal": spaces.Box(-np.inf, np.inf, (1,), np.float64), "still": spaces.Box(0, 9, (2, 1), np.float64)}
    )
    action_space = spaces.Box(np.array([0.1, -300.0]), np.array([0.7, 100.0]), dtype=np.float64)

    def __init__(self):
        super().__init__()
        self.reused = {"signal": np.zeros(1), "still": np.full((2, 1), 7.3)}

    def observe(self):
        self.reused["signal"][0] = 1e5 + self.target / 2
        return self.reused

    def error(self, action):
        return abs((action[0] - 0.4) / 0.3 - self.target) + abs((action[1] + 100) / 200 + self.target)


class Sign(Reach):
    action_space = spaces.Discrete(3, start=-1)

    def error(self, action):
        return float(action != round(1.4 * self.target))


class Switches(Reach):
    action_space = spaces.Tuple(
        [spaces.MultiDiscrete([2, 3], start=[5, -1]), spaces.MultiBinary(2), Reach.action_space]
    )

    def error(self, action):
        gears, relays, level = action
        wanted = [5 + (self.target > 0), round(1.4 * self.target), self.target > 0.3, self.target < 0.3]
        return np.mean(np.array([*gears, *relays]) != wanted) + super().error(level)


class ScoredAtTheEnd(Sign):
    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        self.score = reward + (self.score if self.time > 1 else 0)
        return observation, 0.0, terminated, truncated, {"episode_score": self.score} if truncated else {}


class Counter(Reach):
    """Observes its step number, in one reused array. Even seeds terminate at 3, and odd ones are truncated at 4."""

    def __init__(self):
        self.reused = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.even, self.reused[0] = seed % 2 == 0, 0
        return self.reused, {}

    def step(self, action):
        self.reused += 1
        return self.reused, float(self.reused[0]), self.even and self.reused[0] == 3, self.reused[0] == 4, {}


class Unrepeatable(Reach):
    def observe(self):
        return super().observe() + np.float32(np.random.default_rng().normal(0, 1e-3))


class Faulty(Reach):
    """Fails in the named way after 150 steps, for as long as the file `switch` exists."""

    def __init__(self, fault, switch):
        super().__init__()
        self.fault, self.switch, self.steps = fault, Path(switch), 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps > 150 and self.switch.exists():
            if self.fault == "raise":
                raise RuntimeError("the gearbox jammed")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            observation, reward = (observation, np.nan) if self.fault == "reward" else (observation * np.nan, reward)
        return observation, reward, *rest


class Noisy(Reach):
    """Prints, and refuses to step in a process that has torch."""

    def step(self, action):
        print("chatter")
        assert "torch" not in sys.modules
        return super().step(action)


def with_spaces(observation="vector", action="box"):
    env = Reach()
    env.observation_space = {
        "vector": Reach.observation_space,
        "image": spaces.Dict({"camera": spaces.Box(0, 255, (24, 24, 3), np.uint8)}),
        "text": spaces.Text(5),
    }[observation]
    env.action_space = {
        "box": Reach.action_space,
        "infinite": spaces.Box(np.array([-1, -np.inf], "f"), np.array([1, np.inf], "f")),
        "flat": spaces.Box(np.array([-1, 2], "f"), np.array([1, 2], "f")),
        "huge": spaces.Discrete(1000),
    }[action]
    return env


class Described(Reach):
    observation_names = ("=target */ <script>",)
    observation_units = ("m",)
    action_names = ("motor",)
    action_units = ("V",)
    safe_action = "off"


class Exploding(gym.Wrapper):
    """InvertedPendulum, whose velocity blows up before the third step of each episode."""

    def __init__(self):
        super().__init__(gym.make("InvertedPendulum-v5"))

    def step(self, action):
        if 1.5 < self.unwrapped.data.time / self.unwrapped.dt < 2.5:
            self.unwrapped.data.qvel[:] = 1e30
        return super().step(action * 0)


def squared(observation):
    return np.concatenate([observation, observation**2])


class Proportional:
    """A controller with no state, whose actions do not depend on how many rows it gets."""

    is_stateless = True

    def act_batch(self, observations):
        return 0.5 * observations[:, -1:]


def profiler_seconds(bench):
    env = bench.training_copies(1).env
    env.reset(0, seed=0)
    env.step(np.array([0]), np.zeros((1, 1), np.float32))
    return env.env.unwrapped.data.timer[0].duration


def endless():
    """It states a time limit of 7 steps, and a wrapper then hides it."""
    env = gym.Wrapper(gym.wrappers.TimeLimit(Reach(10**9), 7))
    env.step = lambda action: (*env.env.step(action)[:3], False, {})
    return env


WORLD = {"place": 0.0}


class SharedWorld(Reach):
    """Every copy in a process drives one simulator. A step that starts from another copy's state fails."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.seen = WORLD["place"] = self.target
        return observation, info

    def step(self, action):
        observation, reward, *rest = super().step(action)
        reward -= 1000 * (WORLD["place"] != self.seen)
        self.seen = WORLD["place"] = self.target
        return observation, reward, *rest


class GlobalDice(Reach):
    """Draws from the process's own streams, as it is made and in each step."""

    def __init__(self):
        super().__init__()
        self.offset = np.random.uniform(-0.1, 0.1)

    def observe(self):
        return super().observe() + np.float32(self.offset + np.random.normal(0, 0.01) + random.random() / 100)

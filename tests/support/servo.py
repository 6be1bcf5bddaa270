"""A servo that should rest at zero, as a simulation, as a robot's task file and with a base controller.

With HDEDGE_TEST_FAULT set to "KIND:RUN:EPISODE", the task causes that fault in the middle of that episode.
"""

import os
import signal
from pathlib import Path

MAX_EPISODE_STEPS = 10
FAULT_STEP = 5
_steps = [0]


def reward(observation, action):
    return -abs(observation["angle"])


def reset(robot):
    _steps[0] = 0


def terminated(observation):
    _steps[0] += 1
    kind, run, episode = os.environ.get("HDEDGE_TEST_FAULT", "::").split(":")
    if kind and _steps[0] == FAULT_STEP and len(list(Path(run).glob("journal/*.episode"))) == int(episode):
        if kind == "link":
            Path(f"{run}.cut").touch()
        elif kind == "interrupt":
            os.kill(os.getpid(), signal.SIGINT)
        else:
            learner = int(Path(f"/proc/self/task/{os.getpid()}/children").read_text())
            os.kill(learner if kind == "learner" else os.getpid(), signal.SIGKILL)
    return False


def proportional(observation):
    return [-0.5 * observation[0]]


def make():
    import gymnasium as gym
    import numpy as np

    class Servo(gym.Env):
        dt, observation_names, action_names, safe_action = 0.02, ["angle"], ["motor"], 0.0
        observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.angle = self.np_random.uniform(-0.3, 0.3, 1)
            return self.angle, {}

        def step(self, action):
            self.angle = (self.angle + action) / 2
            return self.angle, reward({"angle": self.angle[0]}, {}), False, False, {}

    return gym.wrappers.TimeLimit(Servo(), MAX_EPISODE_STEPS)

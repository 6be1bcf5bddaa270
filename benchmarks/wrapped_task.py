"""HalfCheetah as a user's own task: behind a wrapper, so hdedge must call its `step`."""

import gymnasium as gym


def make() -> gym.Env:
    return gym.Wrapper(gym.make("HalfCheetah-v5", disable_env_checker=True))

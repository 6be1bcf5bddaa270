"""HalfCheetah behind a wrapper, as a user's own Gymnasium environment would be."""

import gymnasium as gym


def make() -> gym.Env:
    return gym.Wrapper(gym.make("HalfCheetah-v5", disable_env_checker=True))

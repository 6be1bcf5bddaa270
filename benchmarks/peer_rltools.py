"""RLtools' PPO, the fastest peer. It compiles on first use, and needs libopenblas-dev."""

import itertools
import os
from collections.abc import Callable

import gymnasium as gym
import numpy as np

os.environ["RL_TOOLS_DISABLE_MKL"] = "1"  # it then takes OpenBLAS; it refuses to look for MKL beside torch
import rltools

ENVS, STEPS_PER_ENV = 16, 128
# The values that serve hdedge and Stable-Baselines3 best, wherever RLtools has the same setting.
SETTINGS = {
    "NORMALIZE_OBSERVATIONS": True,
    "N_ENVIRONMENTS": ENVS,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": STEPS_PER_ENV,
    "BATCH_SIZE": 256,
    "N_EPOCHS": 5,
    "LAMBDA": 0.92,
    "INITIAL_ACTION_STD": 0.4,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
    "OPTIMIZER_ALPHA": 1e-3,
    "TOTAL_STEP_LIMIT": 10**9,
}


def trainer(env: str, seed: int, gamma: float = 0.98) -> tuple[Callable[[], int], Callable[[np.ndarray], np.ndarray]]:
    """A function that trains a little and returns the steps that it took, and the greedy policy."""
    seeds = itertools.count(1000 * seed)

    def make() -> gym.Env:
        made = gym.make(env, disable_env_checker=True)
        made.reset(seed=next(seeds))
        return made

    name = env.partition("-")[0]
    state = rltools.PPO(make, enable_evaluation=False, interface_name=name, GAMMA=gamma, **SETTINGS).State(seed)

    def train() -> int:
        state.step()
        return ENVS * STEPS_PER_ENV

    return train, lambda observation: state.action(observation.astype(np.float32)).clip(-1, 1)

"""Trains teachers with Stable-Baselines3, exports each from its file, and prints the share of its return that stays.

    python benchmarks/imports.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from common import RESULTS, measured, print_table
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

MAX_LOOKS = 30


def ppo(env: str) -> Any:
    envs = VecNormalize(make_vec_env(env, 16, seed=0), gamma=0.98)
    policy = {"log_std_init": -1, "activation_fn": torch.nn.ReLU, "net_arch": [64, 64]}
    rollouts = {"n_steps": 128, "batch_size": 256, "n_epochs": 6, "gamma": 0.98, "gae_lambda": 0.92}
    return sb3.PPO("MlpPolicy", envs, 5e-4, **rollouts, policy_kwargs=policy, seed=0, device="cpu")


def sac(env: str) -> Any:
    return sb3.SAC("MlpPolicy", gym.make(env), 1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu")


def td3(env: str) -> Any:
    settings = {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)), "gamma": 0.98, "learning_starts": 1000}
    return sb3.TD3("MlpPolicy", gym.make(env), **settings, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu")


# How to make the model, its task, the return that solves it, and the steps between looks at the return.
TEACHERS: dict[str, tuple[Callable[[str], Any], str, float, int]] = {
    "ppo": (ppo, "HalfCheetah-v5", 3200, 51_200),
    "sac": (sac, "Pendulum-v1", -180, 2000),
    "td3": (td3, "Pendulum-v1", -180, 2000),
}


def own_return(model: Any, env: str, episodes: int) -> float:
    """As Stable-Baselines3 itself measures it."""
    envs: Any = make_vec_env(env, episodes, seed=1000)
    if normaliser := model.get_vec_normalize_env():
        envs = VecNormalize(envs, training=False, norm_reward=False)
        envs.obs_rms = normaliser.obs_rms
    return float(np.mean(evaluate_policy(model, envs, episodes)[0]))


def train_teacher(name: str, folder: Path) -> dict[str, Any]:
    make, env, solved, steps = TEACHERS[name]
    torch.set_num_threads(1)
    model, score = make(env), -np.inf
    for _ in range(MAX_LOOKS):
        model.learn(steps, reset_num_timesteps=False)
        score = own_return(model, env, 5 if name == "ppo" else 20)
        print(f"{name}: {model.num_timesteps:,} steps, return {score:,.0f}", flush=True)
        if score >= solved:
            break
    model.save(folder / "model.zip")
    if normaliser := model.get_vec_normalize_env():
        normaliser.save(folder / "vecnormalize.pkl")
    return {"steps": model.num_timesteps, "return": score}


if __name__ == "__main__":
    for name in TEACHERS:
        measured(f"teacher-sb3-{name}", lambda folder, name=name: train_teacher(name, folder))

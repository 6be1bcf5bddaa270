"""Stable-Baselines3, the peer of the training benchmarks."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise


def default_ppo(env: str, seed: int) -> Any:
    return sb3.PPO("MlpPolicy", env, seed=seed, device="cpu")


def td3(env: str, seed: int, learning_starts: int = 10_000) -> Any:
    """The defaults, with the exploration of the TD3 paper. The bare default has no action noise at all."""
    made = gym.make(env)
    shape = made.action_space.shape or ()
    noise = NormalActionNoise(np.zeros(shape), np.full(shape, 0.1))
    return sb3.TD3("MlpPolicy", made, action_noise=noise, learning_starts=learning_starts, seed=seed, device="cpu")


def steps_per_second(model: Any, warm_up: int, steps: int, threads: int) -> float:
    torch.set_num_threads(threads)
    model.learn(warm_up)
    began, before = time.perf_counter(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - began)


def mean_return(model: Any, env: str, seeds: range) -> float:
    made, total = gym.make(env), 0.0
    for seed in seeds:
        observation, ended = made.reset(seed=seed)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = made.step(model.predict(observation, deterministic=True)[0])
            total, ended = total + float(reward), terminated or truncated
    return total / len(seeds)

"""Stable-Baselines3, the peer of the training benchmarks."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

ENVS = 16
STEPS_PER_ENV = 128


def fast_ppo(env: str, seed: int, gamma: float = 0.98) -> Any:
    """The fastest set-up that we know on two cores. The Zoo's tuned values take far longer to the same return."""
    envs = VecNormalize(make_vec_env(env, ENVS, seed=seed), gamma=gamma)
    return sb3.PPO(
        "MlpPolicy",
        envs,
        learning_rate=5e-4,
        n_steps=STEPS_PER_ENV,
        batch_size=256,
        n_epochs=6,
        gamma=gamma,
        gae_lambda=0.92,
        policy_kwargs={"log_std_init": -1, "activation_fn": torch.nn.ReLU, "net_arch": [64, 64]},
        seed=seed,
        device="cpu",
    )


def trainer(env: str, seed: int, gamma: float) -> tuple[Callable[[], int], Callable[[np.ndarray], np.ndarray]]:
    """A function that trains a little and returns the steps that it took, and the greedy policy."""
    model = fast_ppo(env, seed, gamma)

    def train() -> int:
        model.learn(ENVS * STEPS_PER_ENV, reset_num_timesteps=False)
        return ENVS * STEPS_PER_ENV

    return train, lambda observation: greedy(model)(model.get_env().normalize_obs(observation))


def greedy(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    return lambda observation: model.predict(observation, deterministic=True)[0]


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


def mean_return(act: Callable[[np.ndarray], np.ndarray], env: str, seeds: range) -> float:
    made, total = gym.make(env), 0.0
    for seed in seeds:
        observation, ended = made.reset(seed=seed)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = made.step(act(observation))
            total, ended = total + float(reward), terminated or truncated
    return total / len(seeds)

"""Stable-Baselines3, the peer of the training benchmarks."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

# The tuned values of RL Baselines3 Zoo (hyperparams/ppo.yml), which are for the v4 tasks.
_ZOO_NAMES = ("batch_size", "gamma", "learning_rate", "ent_coef", "clip_range", "n_epochs", "gae_lambda")
_ZOO = {
    "HalfCheetah-v5": ((64, 0.98, 2.0633e-5, 0.000401762, 0.1, 20, 0.92), {"max_grad_norm": 0.8, "vf_coef": 0.58096}),
    "Hopper-v5": ((32, 0.999, 9.80828e-5, 0.00229519, 0.2, 5, 0.99), {"max_grad_norm": 0.7, "vf_coef": 0.835671}),
}
_ZOO_POLICY = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}
_ZOO_ROLLOUT = 512


def default_ppo(env: str, seed: int) -> Any:
    return sb3.PPO("MlpPolicy", env, seed=seed, device="cpu")


def zoo_trainer(env: str, seed: int) -> tuple[Callable[[], int], Callable[[np.ndarray], np.ndarray]]:
    """A function that trains a little and returns the steps that it took, and the greedy policy."""
    settings = dict(zip(_ZOO_NAMES, _ZOO[env][0], strict=True)) | _ZOO[env][1]
    made = VecNormalize(DummyVecEnv([lambda: gym.make(env, disable_env_checker=True)]), gamma=settings["gamma"])
    model = sb3.PPO(
        "MlpPolicy", made, n_steps=_ZOO_ROLLOUT, policy_kwargs=_ZOO_POLICY, seed=seed, device="cpu", **settings
    )

    def train() -> int:
        model.learn(_ZOO_ROLLOUT, reset_num_timesteps=False)
        return _ZOO_ROLLOUT

    return train, lambda observation: greedy(model)(made.normalize_obs(observation))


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

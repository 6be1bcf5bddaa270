"""rsl_rl's PPO, on hdedge's own batched environment in one worker for each core."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from worker_steps import step_copies

from hdedge.runtime.interface.heads import Heads
from hdedge.sim.workers import Workers, available_cores
from hdedge.train.runs.plan import Plan

COPIES = 128
STEPS_PER_COPY = 32


class WorkersEnv(VecEnv):
    """The actor gets the task's features, and the critic its truth too. Actions are from -1 to 1."""

    def __init__(self, plan: Plan, workers: Workers, seed: int) -> None:
        self.num_envs = COPIES
        self.num_actions = len(plan.interface.actions)
        self.max_episode_length = 500
        self.episode_length_buf = torch.zeros(COPIES, dtype=torch.long)
        self.device = "cpu"
        self.cfg = {}
        self.heads = Heads(plan.interface.actions)
        self._workers = workers
        self._seed = seed
        self.step(torch.zeros(COPIES, self.num_actions))

    def get_observations(self) -> TensorDict:
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        shares = np.array_split(self.heads.to_actions(actions.numpy()), self._workers.count)
        parts = self._workers.run([partial(step_copies, [self._seed, n], share) for n, share in enumerate(shares)])
        features, truth, rewards, ended, time_outs = (
            torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)
        )
        self._observations = TensorDict({"policy": features, "truth": truth}, batch_size=[COPIES])
        return self._observations, rewards, ended, {"time_outs": time_outs}


def settings(gamma: float, entropy: float, desired_kl: float) -> dict[str, Any]:
    """Its usual recipe for legged robots, with networks that suit a CPU, and our own rollout, discount and noise."""
    network = {"class_name": "MLPModel", "hidden_dims": [128, 128], "activation": "elu", "obs_normalization": True}
    return {
        "num_steps_per_env": STEPS_PER_COPY,
        "save_interval": 10**9,
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy", "truth"]},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.3}},
        "critic": dict(network),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": 5,
            "num_mini_batches": 4,
            "learning_rate": 1e-3,
            "schedule": "adaptive",
            "desired_kl": desired_kl,
            "gamma": gamma,
            "lam": 0.95,
            "entropy_coef": entropy,
        },
    }


def trainer(
    plan: Plan, workers: Workers, entropy: float = 0.0, desired_kl: float = 0.02
) -> tuple[Callable[[], int], Callable[[np.ndarray], np.ndarray]]:
    """A function that trains a little and returns the steps that it took, and greedy actions for rows of features."""
    torch.manual_seed(plan.config.seed)
    env = WorkersEnv(plan, workers, plan.config.seed)
    runner = OnPolicyRunner(env, settings(plan.config.gamma, entropy, desired_kl))

    update = runner.alg.update

    def update_on_all_cores() -> Any:
        """In a rollout, torch's idle threads would spin on the workers' cores."""
        torch.set_num_threads(available_cores())
        result = update()
        torch.set_num_threads(1)
        return result

    torch.set_num_threads(1)
    runner.alg.update = update_on_all_cores

    def train() -> int:
        runner.learn(1)
        return COPIES * STEPS_PER_COPY

    @torch.inference_mode()
    def act(features: np.ndarray) -> np.ndarray:
        observations = TensorDict({"policy": torch.from_numpy(features)}, batch_size=[len(features)])
        return env.heads.to_actions(runner.get_inference_policy()(observations).numpy())

    return train, act

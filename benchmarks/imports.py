"""Trains teachers with Stable-Baselines3, exports each from its file, and prints the share of its return that stays.

python benchmarks/imports.py
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import peer_sb3
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

from common import RESULTS, measured, print_table
from hdedge.export import export

MAX_LOOKS = 30


def ppo(env: str) -> Any:
    return peer_sb3.fast_ppo(env, seed=0)


def sac(env: str) -> Any:
    return sb3.SAC("MlpPolicy", gym.make(env), 1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu")


def td3(env: str) -> Any:
    settings = {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)), "gamma": 0.98, "learning_starts": 1000}
    return sb3.TD3("MlpPolicy", gym.make(env), **settings, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu")


class Recipe(NamedTuple):
    """How to train one teacher."""

    make: Callable[[str], Any]
    env: str
    solved: float  # the return at which training stops
    steps: int  # between looks at the return


TEACHERS = {
    "ppo": Recipe(ppo, "HalfCheetah-v5", solved=3200, steps=51_200),
    "sac": Recipe(sac, "Pendulum-v1", solved=-180, steps=2000),
    "td3": Recipe(td3, "Pendulum-v1", solved=-180, steps=2000),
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
    model = make(env)
    score = -np.inf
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


class ActorWithNormaliser(torch.nn.Module):
    """A PPO model's actor as rsl_rl saves one."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        policy = sb3.PPO.load(folder / "model.zip", device="cpu").policy
        self.layers = torch.nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net)
        statistics = VecNormalize.load(str(folder / "vecnormalize.pkl"), make_vec_env(TEACHERS["ppo"].env)).obs_rms
        self.mean = torch.tensor(statistics.mean).float()
        self.spread = torch.tensor(statistics.var + 1e-8).float().sqrt()

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(((observations - self.mean) / self.spread).clamp(-10, 10))


def export_teacher(name: str, folder: Path) -> dict[str, Any]:
    algorithm = "ppo" if name == "onnx" else name
    trained = measured(f"teacher-sb3-{algorithm}", partial(train_teacher, algorithm))
    files = RESULTS / f"teacher-sb3-{algorithm}"
    env = TEACHERS[algorithm].env
    source = files / "model.zip"
    normaliser = files / "vecnormalize.pkl" if name == "ppo" else None
    if name == "onnx":
        source = folder / "actor.onnx"
        actor = ActorWithNormaliser(files)
        torch.onnx.export(
            actor, (actor.mean[None],), source, input_names=["obs"], output_names=["actions"], dynamo=False
        )
    result = export(source, env=env, vecnormalize=normaliser, out=folder / "bundle", force=True)
    return {"env": env, **trained, "D": result.D, "bytes": result.bytes, "gate": asdict(result.gate)}


def main() -> None:
    rows = []
    for name in (*TEACHERS, "onnx"):
        result = measured(f"import-{name}", partial(export_teacher, name))
        gate = result["gate"]
        returns = (result["return"], gate["teacher_return"], gate["return_mean"])
        verdict = (f"{gate['kept'] or 0:.1%}", "passed" if gate["passed"] else "FAILED")
        rows.append([name, result["env"], f"{result['steps']:,}", *returns, *verdict, f"{result['bytes']:,}"])
    print_table(["source", "task", "steps", "in its library", "teacher", "student", "kept", "gate", "bytes"], rows)


if __name__ == "__main__":
    main()

"""Robots from `hdedge new`, with no edits and the commands that it prints.

python benchmarks/from_urdf.py ROBOT.urdf --task drive|reach [--seeds 21 22 23]
"""

import argparse
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from common import measured, print_table
from hdedge.runtime import load_policy
from hdedge.sim import evaluate
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from hdedge.workflows import new_task

EPISODES = 100
FIRST_SEED = 5_000_000
REACHED = 0.02  # m


def hdedge(command: str, *more: str) -> float:
    """Runs it, and returns its seconds."""
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hdedge.cli", *shlex.split(command)[1:], *more], check=True, stdout=2)
    return time.perf_counter() - began


def reaching(bundle: Path, env: str) -> dict[str, float]:
    """Each episode has one target, drawn evenly over the whole box, so none is the rest pose."""
    set_points = load_policy(bundle).interface.set_points
    rng = np.random.default_rng(0)
    policy = load_policy(bundle)
    distances = []
    with Task(EnvSpec(env)) as task:
        for episode in range(EPISODES):
            target = np.array([rng.uniform(each.low, each.high) for each in set_points])
            rest = np.array([each.rest for each in set_points])
            task.reset(FIRST_SEED + episode)
            policy.reset()
            for step in range(task.time_limit):
                travel = np.array([each.rate for each in set_points]) * step / task.interface.hz
                place = rest + np.clip(target - rest, -travel, travel)
                observation = task.steer({each.name: value for each, value in zip(set_points, place, strict=True)})
                task.step(policy.act(observation))
            tip = dict(zip(task.env.truth_names, task.env.truth, strict=True))
            distances.append(np.linalg.norm(target - [tip[each.tracks] for each in set_points]))
    return {
        "within 2 cm, %": 100 * np.mean(np.less(distances, REACHED)),
        "mean distance, mm": 1000 * np.mean(distances),
    }


def driving(bundle: Path, env: str) -> dict[str, float]:
    """A robot that stands still is off by the whole set-point, so that is measured beside the policy's error."""
    evaluation = evaluate(bundle, env, episodes=EPISODES, seed=FIRST_SEED)
    policy = load_policy(bundle)
    asked = []
    with Task(EnvSpec(env)) as task:
        for episode in range(EPISODES):
            observation = task.reset(FIRST_SEED + episode)
            policy.reset()
            while not (outcome := task.step(policy.act(observation))).ended:
                observation = outcome.observation
                asked.append(np.abs(observation[task.interface.set_point_columns]))
    figures = {"stays up, %": 100 * (1 - evaluation.failure_rate)}
    for set_point, still in zip(policy.interface.set_points, np.mean(asked, axis=0, dtype=float), strict=True):
        figures[f"{set_point.name} error, {set_point.unit}"] = evaluation.tracking_error[set_point.name]
        figures[f"{set_point.name}, standing still"] = still
    return figures


def measure(urdf: Path, task: str, seed: int, folder: Path) -> dict[str, Any]:
    made = new_task(urdf, folder, task=task)
    train, export = made.commands
    seconds = hdedge(train, "--seed", str(seed))
    hdedge(export)
    bundle = folder / "bundle"
    figures = (reaching if task == "reach" else driving)(bundle, f"{made.task.resolve()}:make")
    return figures | {"bytes": len(load_policy(bundle).data), "training, s": round(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urdf", type=Path)
    parser.add_argument("--task", choices=["drive", "reach"], required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23])
    args = parser.parse_args()
    results = {
        seed: measured(
            f"from-urdf-{args.urdf.stem}-{args.task}-{seed}",
            lambda folder, seed=seed: measure(args.urdf, args.task, seed, folder),
        )
        for seed in args.seeds
    }
    names = list(results[args.seeds[0]])
    results["median"] = {name: median(result[name] for result in results.values()) for name in names}
    print_table(["seed", *names], [[seed, *(f"{row[name]:.4g}" for name in names)] for seed, row in results.items()])


if __name__ == "__main__":
    main()

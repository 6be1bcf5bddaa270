"""Wall time to a good return on a Gymnasium task, beside the PPO of RLtools and of Stable-Baselines3.

    python benchmarks/race.py [ENV...]

Each trains in turn with the whole machine, and every 20,000 steps plays 5 greedy episodes. The clock runs from making
the environments, and stops for those episodes. Imports and compiling are left out. All step the same `env.step`.
"""

import math
import sys
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import peer_rltools
import peer_sb3
import torch
from racing import Act, Contender, ours, run_race

from common import measured, print_table
from hdedge.train.runs.plan import plan_run

GOALS = {"HalfCheetah-v5": 4000, "Hopper-v5": 2500}
PEERS_GAMMA = {"HalfCheetah-v5": 0.98, "Hopper-v5": 0.99}
TRAINERS = ("hdedge", "rltools", "sb3")
SEEDS = (10, 11, 12)
EVAL_EVERY = 20_000
EVAL_SEEDS = range(10_000, 10_005)
BUDGET_S = 120


def race(name: str, env: str, seed: int, _: object) -> dict[str, Any]:
    torch.set_num_threads(1)  # a second thread slows networks this small
    if name == "rltools":
        peer_rltools.trainer(env, seed, PEERS_GAMMA[env])  # compiles

    def start(stack: ExitStack) -> Contender:
        if name == "hdedge":
            return ours(plan_run(env, steps=1_000_000, seed=seed), stack, EVAL_EVERY)
        return (peer_rltools if name == "rltools" else peer_sb3).trainer(env, seed, PEERS_GAMMA[env])

    def look(act: Act) -> dict[str, Any]:
        mean = peer_sb3.mean_return(act, env, EVAL_SEEDS)
        return {"return": mean, "reached": mean >= GOALS[env]}

    return run_race(start, look, every=EVAL_EVERY, budget_s=BUDGET_S)


def describe(result: dict[str, Any]) -> str:
    if result["reached"]:
        return f"{result['seconds']:.1f} s, {result['steps'] // 1000}k"
    return f"stopped at {result['return']:,.0f}"


def main(envs: list[str]) -> None:
    rows = []
    for env in envs or GOALS:
        medians = {}
        for name in TRAINERS:
            results = [measured(f"race-{env}-{name}-{seed}", partial(race, name, env, seed)) for seed in SEEDS]
            medians[name] = median(result["seconds"] if result["reached"] else math.inf for result in results)
            ratio = medians[name] / medians["hdedge"]
            cell = f"{ratio:.1f}×" if math.isfinite(ratio) else "unknown"
            rows.append([f"{env} to {GOALS[env]}", name, *map(describe, results), cell])
    print_table(["task", "trainer", *(f"seed {seed}" for seed in SEEDS), "median time to ours"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

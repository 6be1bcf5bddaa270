"""The off-policy learners beside Stable-Baselines3's TD3, on HalfCheetah-v5 at 100k steps.

    python benchmarks/off_policy.py [LEARNER...]

With learners named it only measures their returns, on one core each, so that several can run side by side.
Without, it measures what is missing, then times every learner, which needs an idle machine.
"""

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import peer_sb3
import torch

from common import measured, print_table

ENV, STEPS, SEED, EVAL_SEEDS = "HalfCheetah-v5", 100_000, 0, range(10_000, 10_020)
PEER = "sb3-td3"
LEARNERS = (PEER, "td3", "ddpg", "spg", "spgr")
TIMED_STEPS = 2000


def final_return(learner: str, folder: Path) -> dict[str, Any]:
    """Of the last weights, not the best, on both sides."""
    if learner == PEER:
        torch.set_num_threads(1)
        return {"return": peer_sb3.mean_return(peer_sb3.greedy(peer_sb3.td3(ENV, SEED).learn(STEPS)), ENV, EVAL_SEEDS)}
    from hdedge.train import train

    evaluation = {"eval_every": STEPS, "eval_seed": EVAL_SEEDS.start, "eval_episodes": len(EVAL_SEEDS)}
    return {
        "return": train(ENV, algo=learner, steps=STEPS, seed=SEED, workers=1, out=folder, **evaluation).final_return
    }


def speed(learner: str) -> float:
    """Steps a second once learning has started, with the whole machine. The peer gets its better thread count."""
    if learner == PEER:
        return max(peer_sb3.steps_per_second(peer_sb3.td3(ENV, SEED, 256), 300, 500, threads) for threads in (1, 2))
    from hdedge.train import train

    with tempfile.TemporaryDirectory() as folder:
        train(ENV, algo=learner, steps=1000 + TIMED_STEPS, learning_starts=1000, eval_every=STEPS, out=folder)
        with open(f"{folder}/curves.csv") as file:
            rows = [row for row in csv.DictReader(file) if int(row["steps"]) > 1200][:-1]  # the last one evaluates
    return (int(rows[-1]["steps"]) - int(rows[0]["steps"])) / (float(rows[-1]["seconds"]) - float(rows[0]["seconds"]))


def main(named: list[str]) -> None:
    returns = {name: measured(f"100k-{name}", partial(final_return, name))["return"] for name in named or LEARNERS}
    if named:
        print(returns)
        return
    speeds = {name: speed(name) for name in LEARNERS}
    rows = [[name, returns[name], speeds[name], f"{speeds[name] / speeds[PEER]:.1f}×"] for name in LEARNERS]
    print_table(["learner", "return", "steps/s", "to the peer"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

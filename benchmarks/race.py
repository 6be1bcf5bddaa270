"""Wall time to a good return, beside RLtools' PPO and Stable-Baselines3's with the Zoo's tuned values.

    python benchmarks/race.py [ENV...]

Each trains in turn with the whole machine, and every 20,000 steps plays 5 greedy episodes. The clock runs from making
the environments, and stops for those episodes. Imports and compiling are left out. A peer gets a budget, in multiples
of our median. If two of its seeds run out, so does its median, and the third is not run.
"""

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import peer_rltools
import peer_sb3
import torch

from common import measured, print_table
from hdedge.sim.workers import Workers
from hdedge.train.models.snapshots import Greedy
from hdedge.train.runs.plan import plan_run
from hdedge.train.trainer import Trainer

GOALS = {"HalfCheetah-v5": 4000, "Hopper-v5": 2500}
SEEDS, EVAL_EVERY, EVAL_SEEDS = (10, 11, 12), 20_000, range(10_000, 10_005)
OWN_BUDGET_S, BUDGETS = 60, {"rltools": 4, "sb3": 11}

Contender = tuple[Callable[[], int], Callable[[np.ndarray], np.ndarray]]  # trains a little; acts greedily


def ours(env: str, seed: int, stack: ExitStack) -> Contender:
    """The defaults of `hdedge train ENV --steps 1M`."""
    plan = plan_run(env, steps=1_000_000, seed=seed)
    trainer = Trainer(plan, stack.enter_context(Workers(plan.spec, plan.config.workers)))
    learner, tally, greedy = trainer.learner, trainer.tally, {}

    def train() -> int:
        tally.add(rollout := learner.collect(trainer.collector, tally.steps))
        learner.learn(rollout, tally.steps)
        greedy.clear()
        return rollout.steps

    def act(observation: np.ndarray) -> np.ndarray:
        if not greedy:
            greedy["now"] = Greedy(learner.snapshot(), plan.interface)
        return greedy["now"].act_batch(observation[None].astype(np.float32))[0]

    return train, act


def race(name: str, env: str, seed: int, budget_s: float, _: object) -> dict[str, Any]:
    torch.set_num_threads(1)  # a second thread slows networks this small
    if name == "rltools":
        peer_rltools.trainer(env, seed)  # compiles
    with ExitStack() as stack:
        starts = {"hdedge": partial(ours, stack=stack), "rltools": peer_rltools.trainer, "sb3": peer_sb3.zoo_trainer}
        began = time.perf_counter()
        train, act = starts[name](env, seed)
        seconds, steps, best = time.perf_counter() - began, 0, -math.inf
        while seconds < budget_s and best < GOALS[env]:
            began, goal = time.perf_counter(), (steps // EVAL_EVERY + 1) * EVAL_EVERY
            while steps < goal and seconds + time.perf_counter() - began < budget_s:
                steps += train()
            seconds += time.perf_counter() - began
            best = max(best, peer_sb3.mean_return(act, env, EVAL_SEEDS))
    return {"seconds": seconds, "steps": steps, "best": best, "reached": best >= GOALS[env]}


def describe(result: dict[str, Any]) -> str:
    if result["reached"]:
        return f"{result['seconds']:.1f} s, {result['steps'] // 1000}k"
    return f"{result['best']:,.0f} after {result['seconds']:.0f} s"


def main(envs: list[str]) -> None:
    rows = []
    for env in envs or GOALS:
        own = math.inf
        for name in ("hdedge", *BUDGETS):
            budget, results = min(own, OWN_BUDGET_S) * BUDGETS.get(name, 1), []
            for seed in SEEDS:
                if sum(not result["reached"] for result in results) < 2:
                    results.append(measured(f"race-{env}-{name}-{seed}", partial(race, name, env, seed, budget)))
            middle = median(result["seconds"] if result["reached"] else math.inf for result in results)
            own = middle if name == "hdedge" else own
            ratio = f"{middle / own:.1f}×" if middle < math.inf else f"over {budget / own:.0f}×"
            cells = [*map(describe, results), "not run"][:3]
            speed = median(result["steps"] / result["seconds"] for result in results)
            rows.append([f"{env} to {GOALS[env]}", name, *cells, speed, ratio])
    print_table(["task", "trainer", *(f"seed {seed}" for seed in SEEDS), "steps/s", "median time to ours"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Wall time until the quadruped follows its set-points, beside rsl_rl's PPO.

    python benchmarks/race_quadruped.py [SEED]

Both train in the same batched environment, in a worker on each core, and both critics read its truth. Every 100,000
steps the float policy plays 50 greedy episodes, off the clock. Imports are left out.
"""

import sys
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import peer_rsl_rl
import torch
from racing import Act, Contender, ours, run_race

from common import measured, print_table
from hdedge.sim import Evaluation
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.rollouts.episodes import play_on
from hdedge.sim.workers import Workers
from hdedge.train.runs.plan import plan_run

TASK = f"{Path(__file__).parents[1]}/examples/quadruped/task.py:make"
STEPS = 3_000_000  # as in its tutorial
GOALS = {"forward": 0.06, "sideways": 0.06, "turn": 0.2}
MOST_FAILURES = 0.02
SEED = 21
EVAL_EVERY = 100_000
EVAL_SEEDS = range(20_000, 20_050)
BUDGET_S = 600


class Acting(NamedTuple):
    act_on_features: Act


def race(name: str, seed: int, _: object, **peer_settings: float) -> dict[str, Any]:
    plan = plan_run(TASK, steps=STEPS, seed=seed)

    def start(stack: ExitStack) -> Contender:
        if name == "hdedge":
            torch.set_num_threads(plan.config.threads)
            return ours(plan, stack, EVAL_EVERY)
        workers = stack.enter_context(Workers(plan.spec, plan.config.workers))
        return peer_rsl_rl.trainer(plan, workers, **peer_settings)

    def look(act: Act) -> dict[str, Any]:
        evaluation = Evaluation.of(play_on(env, Acting(act), EVAL_SEEDS))
        errors = evaluation.tracking_error
        print(name, {key: round(error, 3) for key, error in errors.items()}, evaluation.failure_rate, flush=True)
        follows = all(errors[key] <= goal for key, goal in GOALS.items())
        return {"errors": errors, "reached": follows and evaluation.failure_rate <= MOST_FAILURES}

    with BatchedEnv(plan.spec, len(EVAL_SEEDS)) as env, redirect_stdout(sys.stderr):
        return run_race(start, look, every=EVAL_EVERY, budget_s=BUDGET_S)


def main(seed: int) -> None:
    results = {
        name: measured(f"race-quadruped-{name}-{seed}", partial(race, name, seed)) for name in ("hdedge", "rsl_rl")
    }
    rows = []
    for name, result in results.items():
        ratio = f"{result['seconds'] / results['hdedge']['seconds']:.2f}×"
        errors = [f"{error:.3f}" for error in result["errors"].values()]
        rows.append([name, result["reached"], result["seconds"], f"{result['steps']:,}", *errors, ratio])
    print_table(["trainer", "reached", "seconds", "steps", *GOALS, "time to ours"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SEED)

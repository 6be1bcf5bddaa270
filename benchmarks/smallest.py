"""The students that `--D auto` finds, at 95% of their teachers.

    python benchmarks/smallest.py [CASE...]

Each bundle stays in runs/benchmarks/smallest-CASE/bundle.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from common import RESULTS, measured, print_table
from hdedge.export import export
from hdedge.runtime import load_policy
from hdedge.runtime.format.policy_file import split_sections
from hdedge.sim import evaluate
from hdedge.train import train
from hdedge.train.runs.checkpoint import Checkpoint

WORKERS = 1  # results depend on the number, so it is fixed
SEEDS = range(6)
MLP_SETTINGS = {"actor": "mlp", "steps": 600_000, "gamma": 0.98, "log_std": -1.0, "mlp_lr": 1e-3}
MLP_SETTINGS |= dict.fromkeys(("eval_every", "checkpoint_every"), 30_000)
# The task, the settings of its training, and the return that the teacher must have.
CASES: dict[str, tuple[str, dict[str, Any], float]] = {
    "inverted-pendulum": ("InvertedPendulum-v5", {"steps": 30_000}, 1000),
    "hopper": ("Hopper-v5", {"steps": 700_000}, 3000),
    "halfcheetah": ("HalfCheetah-v5", {"steps": 600_000}, 5000),
    "halfcheetah-mlp": ("HalfCheetah-v5", MLP_SETTINGS, 3550),
}


def train_teacher(case: str, folder: Path) -> dict[str, Any]:
    """From the first seed that is good enough: its first such numbered checkpoint, or else its best."""
    env, settings, enough = CASES[case]
    for seed in SEEDS:
        run = train(env, out=folder / f"seed-{seed}", seed=seed, workers=WORKERS, **settings).run
        for path in [*sorted(run.glob("step-*")), run / "best.safetensors"]:
            if (Checkpoint.load(path).score or 0) >= enough:
                return {"source": str(path.relative_to(RESULTS)), "seed": seed}
    raise SystemExit(f"No teacher for {case} reached {enough}.")


def find_smallest(case: str, folder: Path) -> dict[str, Any]:
    teacher = measured(f"teacher-{case}", partial(train_teacher, case))
    result = export(RESULTS / teacher["source"], D="auto", out=folder / "bundle", workers=WORKERS, force=True)
    return {
        "seed": teacher["seed"],
        "teacher": result.teacher_return,
        "student": result.return_mean,
        "kept": f"{result.gate.kept or 0:.1%}",
        "gate": "passed" if result.gate.passed else "FAILED",
        "return": evaluate(result.bundle).return_mean,
        "D": result.D,
        "bits": result.bits,
        "weights and scales": len(split_sections(load_policy(result.bundle).data)[b"BASE"]),
        "whole file": result.bytes,
    }


def main() -> None:
    results = {case: measured(f"smallest-{case}", partial(find_smallest, case)) for case in sys.argv[1:] or CASES}
    print_table(["case", *next(iter(results.values()))], [[case, *row.values()] for case, row in results.items()])


if __name__ == "__main__":
    main()

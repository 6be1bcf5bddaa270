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
from hdedge.runtime.policy_file import split_sections
from hdedge.sim import evaluate
from hdedge.train import train
from hdedge.train.checkpoint import Checkpoint

WORKERS = 1  # results depend on the number, so it is fixed
# The task, its settings, and for a teacher that is taken early the return at which it is.
CASES: dict[str, tuple[str, dict[str, Any], float | None]] = {
    "inverted-pendulum": ("InvertedPendulum-v5", {"steps": 30_000}, None),
    "hopper": ("Hopper-v5", {"steps": 700_000}, None),
    "halfcheetah": ("HalfCheetah-v5", {"steps": 600_000}, None),
    "halfcheetah-mlp": ("HalfCheetah-v5", {"actor": "mlp", "steps": 400_000, "checkpoint_every": 40_000}, 3600),
}


def train_teacher(case: str, folder: Path) -> dict[str, Any]:
    env, settings, enough = CASES[case]
    run = train(env, out=folder / "run", workers=WORKERS, **settings).run
    scores = {path: Checkpoint.load(path).tree["score"] for path in sorted(run.glob("step-*"))}
    early = [path for path, score in scores.items() if enough and score is not None and score >= enough]
    return {"source": str((early[0] if early else run).relative_to(RESULTS))}


def find_smallest(case: str, folder: Path) -> dict[str, Any]:
    teacher = measured(f"teacher-{case}", partial(train_teacher, case))
    result = export(RESULTS / teacher["source"], D="auto", out=folder / "bundle", workers=WORKERS, force=True)
    return {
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

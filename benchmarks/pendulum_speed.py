"""The tutorial's whole job on the rotary pendulum, beside the first release: train, export for the Uno, and `hil`.

    python benchmarks/pendulum_speed.py [SEED...]

Each version runs its own examples/furuta, as whole commands. The release is built from git, under runs/benchmarks.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from timing import run_command, spread

from common import RESULTS, measured, print_table
from hdedge.firmware_bridge.hil import run_hil
from hdedge.sim import evaluate

RELEASE = "d315bb1"
ROOT = Path(__file__).parents[1]
STEPS = 1_000_000
SEEDS = (6, 7, 8)
EPISODES = 200


def install_release(folder: Path) -> dict[str, Any]:
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", folder], check=True
    )
    (folder / "site/hdedge/__init__.py").touch()  # so that it hides the installed package whole
    return {}


def whole_job(source: Path, variables: dict[str, str], seed: int, folder: Path) -> dict[str, Any]:
    example = source / "examples/furuta"
    task = f"{example}/task.py:make"
    run = folder / "run"
    bundle = folder / "bundle"
    command = partial(run_command, variables=variables)
    training = command(
        "train", task, "--config", example / "train.toml", "--steps", STEPS, "--seed", seed, "--out", run
    )
    exporting = command("export", run, "--env", task, "--D", 32, "--board", "uno", "--out", bundle)
    todays_task = f"{ROOT}/examples/furuta/task.py:make"
    evaluation = evaluate(bundle, env=todays_task, episodes=EPISODES)
    return {
        "train_seconds": training.seconds,
        "export_seconds": exporting.seconds,
        "return": evaluation.return_mean,
        "failed": evaluation.failure_rate,
        "hil": run_hil(bundle, env=todays_task, board="uno").passed,
    }


def main(seeds: list[int]) -> None:
    measured("release", install_release)
    release = (RESULTS / "release").resolve()
    versions = {
        "release": partial(whole_job, release, {"PYTHONPATH": os.fspath(release / "site")}),
        "today": partial(whole_job, ROOT, {}),
    }
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in versions}
    rows = []
    for seed in seeds or SEEDS:
        for name, job in versions.items():
            run = measured(f"speed-pendulum-{name}-{seed}", partial(job, seed))
            runs[name].append(run)
            seconds = [f"{run[key]:.1f}" for key in ("train_seconds", "export_seconds")]
            rows.append([name, seed, *seconds, run["return"], f"{run['failed']:.1%}", run["hil"]])
    print_table(["version", "seed", "train s", "export s", "return", "failed", "passes hil"], rows)
    for key in ("train_seconds", "export_seconds"):
        print(key, spread([old[key] / new[key] for old, new in zip(runs["release"], runs["today"], strict=True)]))
    print("median return", {name: round(median(run["return"] for run in own)) for name, own in runs.items()})


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]])

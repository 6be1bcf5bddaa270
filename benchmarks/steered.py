"""The two steered examples, from their raw sensors to an emulated board.

    python benchmarks/steered.py [balancer] [quadruped] [SEED]...

Each trains with the defaults. The exported integer policy then plays 100 fresh episodes under its task's perturbations,
with the set-points drawn as in training, and 20 more at each end of each set-point's range.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import measured, print_table
from hdedge.common.stored_env import policy_env
from hdedge.export import export
from hdedge.firmware_bridge.hil import run_hil
from hdedge.runtime import Policy, load_policy
from hdedge.sim import Evaluation, evaluate
from hdedge.sim.envs.batched import BatchedEnv
from hdedge.sim.envs.spec import resolve_env
from hdedge.sim.rollouts.controllers import IdleController
from hdedge.sim.rollouts.episodes import play_on
from hdedge.train import train


class Example(NamedTuple):
    steps: int
    D: int
    board: str


EXAMPLES = {
    "balancer": Example(steps=2_000_000, D=16, board="uno"),
    "quadruped": Example(steps=3_000_000, D=64, board="cortex-m4"),
}
SEEDS = (21, 22, 23)
EPISODES = range(20_000, 20_100)
EPISODES_AT_AN_END = 20
FOOT_RADIUS = 0.012
STRIDE_STEPS = 25  # one turn of the quadruped's clock


class FootWatcher:
    """A policy, which notes how high each foot gets in each stride for which the robot is told to move."""

    def __init__(self, policy: Policy, env: BatchedEnv) -> None:
        self.peaks: list[np.ndarray] = []
        self._policy = policy
        self._env = env
        self._feet = [index for index, name in enumerate(env.truth_names) if name.endswith("_foot.pos.z")]
        self._stride: list[np.ndarray] = []

    def reset(self) -> None:
        self._policy.reset()
        self._stride = []

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        if observations[0, self._policy.interface.set_point_columns].any():
            self._stride.append(self._env.truth[0, self._feet] - FOOT_RADIUS)
        else:
            self._stride = []
        if len(self._stride) == STRIDE_STEPS:
            self.peaks.append(np.max(self._stride, axis=0))
            self._stride = []
        return self._policy.act_batch(observations)


def played(policy: Policy) -> dict[str, Any]:
    with BatchedEnv(resolve_env(policy_env(policy)), 1) as env:
        watcher = FootWatcher(policy, env)
        evaluation = Evaluation.of(play_on(env, watcher, EPISODES))
        idle = Evaluation.of(play_on(env, IdleController(policy.interface), EPISODES))
    lifts = np.median(watcher.peaks, axis=0)
    return {
        "errors": evaluation.tracking_error,
        "idle_errors": idle.tracking_error,
        "falls": round(evaluation.failure_rate * len(EPISODES)),
        "lift_cm": 100 * float(lifts.min()) if len(lifts) else None,  # of the foot that lifts least
    }


def at_the_ends(policy: Policy) -> dict[str, Any]:
    """Each set-point's error at the worse end of its range, with the others at rest."""
    errors = {}
    falls = 0
    for set_point in policy.interface.set_points:
        ends = [
            evaluate(policy, set_points={set_point.name: end}, episodes=EPISODES_AT_AN_END, seed=EPISODES.stop)
            for end in (set_point.low, set_point.high)
        ]
        errors[set_point.name] = max(end.tracking_error[set_point.name] for end in ends)
        falls += sum(round(end.failure_rate * EPISODES_AT_AN_END) for end in ends)
    return {"end_errors": errors, "end_falls": falls}


def measure(name: str, seed: int, folder: Path) -> dict[str, Any]:
    example = EXAMPLES[name]
    task = Path(__file__).parents[1] / "examples" / name / "task.py"
    began = time.perf_counter()
    run = train(f"{task}:make", steps=example.steps, seed=seed, out=folder / "run").run
    train_seconds = time.perf_counter() - began
    exported = export(run, D=example.D, board=example.board, out=folder / "bundle", force=True)
    policy = load_policy(exported.bundle)
    hil = run_hil(policy, board=example.board)
    return {
        "train_seconds": train_seconds,
        "export_seconds": exported.seconds,
        "bytes": exported.bytes,
        "gate": exported.gate.passed,
        "hil": hil.passed,
        "compute_us": hil.compute_us.max,
        **played(policy),
        **at_the_ends(policy),
    }


def figures_of(result: dict[str, Any]) -> dict[str, Any]:
    """By their columns."""
    figures = result["errors"] | {"falls": result["falls"]}
    if result["lift_cm"] is not None:
        figures["lift, cm"] = result["lift_cm"]
    figures |= {f"{name} at an end": error for name, error in result["end_errors"].items()}
    return figures | {
        "falls at the ends": result["end_falls"],
        "bytes": result["bytes"],
        "training, s": round(result["train_seconds"]),
        "export, s": round(result["export_seconds"]),
        "max µs": round(result["compute_us"]),
    }


def cells(figures: dict[str, Any]) -> list[str]:
    return [f"{value:.3f}" if isinstance(value, float) else f"{value:,}" for value in figures.values()]


def main(arguments: list[str]) -> None:
    seeds = [int(argument) for argument in arguments if argument.isdecimal()] or SEEDS
    for name in [argument for argument in arguments if not argument.isdecimal()] or EXAMPLES:
        results = [measured(f"{name}-{seed}", partial(measure, name, seed)) for seed in seeds]
        figures = [figures_of(result) for result in results]
        rows = [
            [seed, *cells(own), result["gate"], result["hil"]]
            for seed, own, result in zip(seeds, figures, results, strict=True)
        ]
        medians = {column: statistics.median(own[column] for own in figures) for column in figures[0]}
        print(f"{name}: the idle action's errors are {results[0]['idle_errors']}")
        print_table(["seed", *medians, "gate", "hil"], [*rows, ["median", *cells(medians), "", ""]])


if __name__ == "__main__":
    main(sys.argv[1:])

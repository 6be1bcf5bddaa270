"""The returns of exported integer policies, for every seed.

    python benchmarks/returns.py [CASE[:SEED]...]

With no argument it runs every case, which takes about five hours.
"""

import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from common import RESULTS, measured, print_table, train_and_export
from hdedge.common.stats import ci95
from hdedge.export.teachers.teacher import teacher_from_run
from hdedge.runtime import load_policy
from hdedge.sim.rollouts.episodes import play
from hdedge.sim.workers import Workers, available_cores

LONG_RUN_SEEDS = range(10_000, 10_320)
EXAMPLES = Path(__file__).parents[1] / "examples"
GEARED_CART = f"{EXAMPLES}/geared_cart.py:make"
FURUTA = f"{EXAMPLES}/furuta/task.py:make"
SAC = {"algo": "sac", "steps": 300_000, "workers": 1}
SAC_EXPORT = {"D": 256, "workers": 1}


@dataclass(frozen=True)
class Case:
    env: str
    settings: dict[str, Any]
    seeds: tuple[int, ...] = (0, 1, 2)
    export_settings: dict[str, Any] = field(default_factory=dict)
    can_fall: bool = False  # so the gate's few episodes give only a rough share kept


CASES = {
    "inverted-pendulum": Case("InvertedPendulum-v5", {"steps": 30_000}, (0, 1, 2, 3, 4)),
    "reference": Case("InvertedPendulum-v5", {"preset": "reference", "steps": 500_000}, (0,)),
    "hopper": Case("Hopper-v5", {"steps": 1_000_000}, (6, 7, 8), can_fall=True),
    "halfcheetah": Case("HalfCheetah-v5", {"steps": 1_000_000}, (6, 7, 8), can_fall=True),
    "walker": Case("Walker2d-v5", {"steps": 1_000_000}, (6, 7, 8), can_fall=True),
    "halfcheetah-b": Case(
        "HalfCheetah-v5",
        {"steps": 1_000_000, "workers": 1, "log_std": -0.85, "gae_lambda": 0.91, "eval_episodes": 3},
        (100,),
    ),
    "ant": Case("Ant-v5", {"steps": 2_000_000, "workers": 1}, (30, 31, 32, 33, 34), {"workers": 1}),
    "mountain-car": Case("MountainCarContinuous-v0", {"steps": 300_000}, (6, 7, 8)),
    "sac-halfcheetah": Case("HalfCheetah-v5", SAC, (30, 31, 32), SAC_EXPORT),
    "sac-halfcheetah-long": Case("HalfCheetah-v5", SAC | {"steps": 500_000}, (30, 31, 32), SAC_EXPORT),
    "sac-walker": Case("Walker2d-v5", SAC, (30, 31, 32), SAC_EXPORT),
    "sac-hopper": Case("Hopper-v5", SAC, (30,), SAC_EXPORT),
    "sac-ant": Case("Ant-v5", SAC, (30,), SAC_EXPORT),
    "cartpole-ppo": Case("CartPole-v1", {"steps": 100_000}),
    "cartpole-gpro": Case("CartPole-v1", {"steps": 100_000, "algo": "gpro"}),
    "geared-cart": Case(GEARED_CART, {"steps": 200_000, "gamma": 0.95, "beta": 2}),
    **{
        f"pendulum-{algo}": Case("Pendulum-v1", {"steps": 20_000, "algo": algo})
        for algo in ("ddpg", "td3", "spg", "spgr")
    },
    "halfcheetah-td3": Case("HalfCheetah-v5", {"config": EXAMPLES / "halfcheetah_td3.toml"}, (8,), {"D": 128}),
    "furuta": Case(FURUTA, {}, (6, 7, 8, 9, 10), {"D": 32}),
    "furuta-plain": Case(FURUTA, {"env_args": {"randomised": False}}, (6,), {"D": 32}),
}
HEADER = ["case", "seed", "return", "lowest", "failed", "teacher", "gate", "kept", "D", "bits", "bytes", "long run"]


def result(name: str, seed: int) -> dict[str, Any]:
    case = CASES[name]
    run = partial(train_and_export, case.env, export_settings=case.export_settings, seed=seed, **case.settings)
    return measured(f"{name}-{seed}", run)


def long_run(name: str, seed: int, _: Path) -> dict[str, Any]:
    """The student's mean return as a share of its teacher's, with a paired 95% interval."""
    folder = RESULTS / f"{name}-{seed}"
    teacher = teacher_from_run(folder / "run", None, None)
    with Workers(teacher.spec, available_cores()) as workers:
        theirs, ours = (
            np.array([each.total_reward for each in play(workers, player, LONG_RUN_SEEDS, teacher.episodes_at_once)])
            for player in (teacher.controller, load_policy(folder / "bundle"))
        )
    return {"kept": ours.mean() / theirs.mean(), "ci95": ci95(ours - theirs) / theirs.mean()}


def long_run_cell(name: str, seed: int) -> str:
    if not CASES[name].can_fall:
        return ""
    return "{kept:.1%} ± {ci95:.1%}".format_map(measured(f"{name}-{seed}-long", partial(long_run, name, seed)))


def row(found: dict[str, Any]) -> list[Any]:
    gate = ["passed" if found["passed"] else "FAILED", "" if found["kept"] is None else f"{found['kept']:.1%}"]
    returns = [found["return"], found["lowest"], f"{found['failed']:.0%}", found["teacher"]]
    return [*returns, *gate, found["D"], found["bits"], found["bytes"]]


def main(arguments: list[str]) -> None:
    rows = []
    for argument in arguments or CASES:
        name, _, only_seed = argument.partition(":")
        results = {seed: result(name, seed) for seed in ([int(only_seed)] if only_seed else CASES[name].seeds)}
        print(f"{name}: median {median(each['return'] for each in results.values()):,.1f}")
        rows += [[name, seed, *row(each), long_run_cell(name, seed)] for seed, each in results.items()]
    print_table(HEADER, rows)


if __name__ == "__main__":
    main(sys.argv[1:])

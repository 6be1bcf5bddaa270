"""The returns of exported integer policies, for every seed.

    python benchmarks/returns.py [CASE[:SEED]...]

With no argument it runs every case, which takes about two hours on two cores.
"""

import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from common import measured, print_table, train_and_export

GEARED_CART = f"{Path(__file__).parents[1]}/examples/geared_cart.py:make"


@dataclass(frozen=True)
class Case:
    env: str
    settings: dict[str, Any]
    seeds: tuple[int, ...] = (0, 1, 2)
    export_settings: dict[str, Any] = field(default_factory=dict)


CASES = {
    "inverted-pendulum": Case("InvertedPendulum-v5", {"steps": 30_000}, (0, 1, 2, 3, 4)),
    "reference": Case("InvertedPendulum-v5", {"preset": "reference", "steps": 500_000}, (0,)),
    "hopper": Case("Hopper-v5", {"steps": 1_000_000}, (6, 7, 8)),
    "halfcheetah": Case("HalfCheetah-v5", {"steps": 1_000_000}, (6, 7, 8)),
    "walker": Case("Walker2d-v5", {"steps": 1_000_000}, (6, 7, 8)),
    "cartpole-ppo": Case("CartPole-v1", {"steps": 100_000}),
    "cartpole-gpro": Case("CartPole-v1", {"steps": 100_000, "algo": "gpro"}),
    "geared-cart": Case(GEARED_CART, {"steps": 200_000, "gamma": 0.95, "beta": 2}),
    **{
        f"pendulum-{algo}": Case("Pendulum-v1", {"steps": 20_000, "algo": algo})
        for algo in ("ddpg", "td3", "spg", "spgr")
    },
    "halfcheetah-td3": Case("HalfCheetah-v5", {"steps": 1_000_000, "algo": "td3", "workers": 1}, (0,), {"D": 128}),
}
HEADER = [
    "seed",
    "return",
    "lowest",
    "failed",
    "gate",
    "of teacher",
    "D",
    "bits",
    "bytes",
    "train s",
    "export s",
    "share",
]


def row(seed: int, result: dict[str, Any]) -> list[Any]:
    gate = f"{'passed' if result['passed'] else 'FAILED'}: {result['student']:,.0f} / {result['teacher']:,.0f}"
    kept = "" if result["kept"] is None else f"{result['kept']:.1%}"
    sizes_and_times = [result[key] for key in ("D", "bits", "bytes", "train_seconds", "export_seconds")]
    share = f"{result['export_seconds'] / result['train_seconds']:.2f}"
    return [seed, result["return"], result["lowest"], f"{result['failed']:.0%}", gate, kept, *sizes_and_times, share]


def main(arguments: list[str]) -> None:
    for argument in arguments or CASES:
        name, _, only_seed = argument.partition(":")
        case, results = CASES[name], {}
        for seed in [int(only_seed)] if only_seed else case.seeds:
            run = partial(train_and_export, case.env, export_settings=case.export_settings, seed=seed, **case.settings)
            results[seed] = measured(f"{name}-{seed}", run)
        print(f"{name}: median {median(result['return'] for result in results.values()):,.1f}")
        print_table(HEADER, [row(seed, result) for seed, result in results.items()])


if __name__ == "__main__":
    main(sys.argv[1:])

"""How much the bundle of `--D auto` depends on export's seed, for the fast HalfCheetah teacher of smallest.py.

python benchmarks/export_seeds.py [SEED...]
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from smallest import WORKERS, train_teacher

from common import RESULTS, export_and_evaluate, measured, print_table

SEEDS = range(1, 6)


def export_with_seed(seed: int, folder: Path) -> dict[str, Any]:
    teacher = measured("teacher-halfcheetah", partial(train_teacher, "halfcheetah"))
    settings = {"D": "auto", "seed": seed, "workers": WORKERS, "progress": partial(print, file=sys.stderr)}
    return export_and_evaluate(RESULTS / teacher["source"], folder, settings)


def main() -> None:
    rows = []
    for seed in map(int, sys.argv[1:] or SEEDS):
        result = measured(f"export-seed-{seed}", partial(export_with_seed, seed))
        gate = "passed" if result["passed"] else "FAILED"
        rows.append([seed, result["D"], result["bytes"], gate, f"{result['kept'] or 0:.1%}", result["return"]])
    print_table(["seed", "D", "bytes", "gate", "kept", "return"], rows)


if __name__ == "__main__":
    main()

"""How much the bundle of `--D auto` depends on export's seed. RUN is a run of `hdedge train`.

python benchmarks/export_seeds.py RUN [SEED...]
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from common import export_and_evaluate, measured, print_table

SEEDS = range(1, 6)


def export_with_seed(run: Path, seed: int, folder: Path) -> dict[str, Any]:
    settings = {"D": "auto", "seed": seed, "workers": 1, "progress": partial(print, file=sys.stderr)}
    return export_and_evaluate(run, folder, settings)


def main() -> None:
    rows = []
    for seed in map(int, sys.argv[2:] or SEEDS):
        result = measured(f"export-seed-{seed}", partial(export_with_seed, Path(sys.argv[1]), seed))
        gate = "passed" if result["passed"] else "FAILED"
        rows.append([seed, result["D"], result["bytes"], gate, f"{result['kept'] or 0:.1%}", result["return"]])
    print_table(["seed", "D", "bytes", "gate", "kept", "return"], rows)


if __name__ == "__main__":
    main()

"""How often the 95% intervals of `identify` hold the true values, on simulated logs of a two-link arm.

    python benchmarks/intervals.py [--robots 40] [--seconds 20]

Each robot has its own masses, centres of mass, friction, motors, delay and encoder offsets, and logs only noisy counts.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from common import measured, print_table
from hdedge.workflows import identify

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import known_arm


def fitted(seed: int, seconds: float, folder: Path) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    truth = known_arm.drawn(rng)
    (folder / "arm.xml").write_text(known_arm.mjcf(known_arm.GUESS))
    log = known_arm.write_log(folder / "log.csv", truth, seconds, rng)
    estimates = identify(log, folder / "fit", model=folder / "arm.xml").parameters
    return {
        name: {"covered": bool(each.low <= truth[name] <= each.high), "determined": each.determined}
        for name, each in estimates.items()
        if name in truth
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.robots)
    fits = [measured(f"intervals-{options.seconds:g}-{seed}", partial(fitted, seed, options.seconds)) for seed in seeds]
    groups = {name: [fit[name] for fit in fits] for name in fits[0]}
    everything = [each for fit in fits for each in fit.values()]
    groups |= {"all that were determined": [each for each in everything if each["determined"]], "all": everything}
    rows = [
        [name, len(group), *(f"{np.mean([each[key] for each in group]):.1%}" for key in ("covered", "determined"))]
        for name, group in groups.items()
    ]
    print_table(["parameter", "intervals", "hold the truth", "determined"], rows)


if __name__ == "__main__":
    main()

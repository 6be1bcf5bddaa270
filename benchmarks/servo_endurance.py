"""100,000 ticks of `run` on each bus, with echo, and 1% of frames damaged, dropped or late. No bad reading may pass.

    python benchmarks/servo_endurance.py

Twelve simulated servos are behind a pseudo-terminal and the guard process. Each bus takes about ten minutes.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.noisy_bus import run_on_noisy_bus
from support.servo_buses import KINDS

PERIOD_US = 4000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--bus", choices=KINDS)
    options = parser.parse_args()
    rows = []
    for kind in [options.bus] if options.bus else KINDS:
        with tempfile.TemporaryDirectory() as folder:
            run = run_on_noisy_bus(kind, Path(folder), options.steps, PERIOD_US)
        faults = [run.replies[fault] for fault in ("corruption", "loss", "reordering")]
        rows.append([kind, run.exchanges, *faults, run.passed_over, run.acted, run.bad])
    print_table(["bus", "exchanges", "damaged", "dropped", "late", "turns passed over", "acted on", "bad"], rows)
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())

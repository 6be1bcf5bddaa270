"""How often the 95% intervals of `identify` hold the true values, on simulated logs of a two-link arm.

    python benchmarks/intervals.py [--robots 30] [--seconds 15]

Each robot has its own masses, centres of mass, inertia, friction, motors, delay and encoder offsets, which are off by
as much as `identify` assumes. It logs only noisy counts.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from common import measured, print_table
from hdedge.workflows import identify
from hdedge.workflows.identification.parameters import ParameterSpace, model_parameters

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import known_arm


def drawn(rng: np.random.Generator) -> tuple[Any, dict[str, float]]:
    """A robot's model, and its values."""
    model = mujoco.MjModel.from_xml_string(known_arm.mjcf(known_arm.GUESS))
    space = ParameterSpace(model_parameters(model, {0: "motor", 1: "motor"}))
    values = space.values(rng.normal(size=len(space)).clip(space.lowest, space.highest))
    space.write(values, partial(getattr, model))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    truth = {parameter.name: float(value) for parameter, value in zip(space.parameters, values, strict=True)}
    truth |= {f"{joint}.pos.offset": rng.normal(0, 0.05) for joint in ("shoulder", "elbow")}
    return model, truth | {"action_delay": int(rng.integers(0, 5)) / known_arm.HZ}


def fitted(seed: int, seconds: float, folder: Path) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    model, truth = drawn(rng)
    (folder / "arm.xml").write_text(known_arm.mjcf(known_arm.GUESS))
    log = known_arm.write_log(folder / "log.csv", truth, seconds, rng, model=model)
    estimates = identify(log, folder / "fit", model=folder / "arm.xml").parameters
    return {
        name: {"covered": bool(each.low <= truth[name] <= each.high), "determined": each.determined}
        for name, each in estimates.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--first-seed", type=int, default=2000)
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

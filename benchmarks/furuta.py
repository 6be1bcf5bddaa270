"""The rotary pendulum on an emulated Uno, trained with randomisation and without.

    python benchmarks/furuta.py [furuta] [furuta-plain]

Each of 100 episodes starts hanging, has one step of delay, and each body's mass is off by up to 20%. The board gets
counts alone. An episode succeeds if the pendulum is within 15° of upright for its last two seconds.
"""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import returns

from common import RESULTS, measured, print_table
from hdedge.firmware_bridge.emulator import emulate
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.link import Link
from hdedge.runtime import load_policy
from hdedge.sim.evaluation.returns import task_for

(SEED,) = returns.CASES["furuta"].seeds
TEST = {"randomised": False, "hanging": True, "action_delay": 1, "mass_scale": "0.8..1.2"}
EPISODES, EPISODE_STEPS, HELD_STEPS, HELD_DEGREES = range(10_000, 10_100), 500, 200, 15


def on_the_uno(bundle: Path, _: Path) -> dict[str, Any]:
    policy, successes = load_policy(bundle), 0
    with (
        task_for(policy, returns.FURUTA, TEST) as task,
        emulate(policy, "uno") as uno,
        Link(uno.port, policy.interface) as link,
    ):
        board = BoardController(link, policy)
        for seed in EPISODES:
            counts, upright, ended = task.reset(seed), [], False
            board.reset()
            while not ended:
                outcome = task.step(board.act_batch(counts[None])[0])
                counts, ended = outcome.observation, outcome.ended
                upright.append(math.cos(task.env.unwrapped.data.qpos[1]) < -math.cos(math.radians(HELD_DEGREES)))
            successes += len(upright) == EPISODE_STEPS and bool(np.all(upright[-HELD_STEPS:]))
    return {"successes": successes, "mismatches": board.mismatches, "compute_us": board.compute.summary().max}


def main(names: list[str]) -> None:
    rows = []
    for name in names or ("furuta", "furuta-plain"):
        made = returns.result(name, SEED)
        board = measured(f"{name}-uno", partial(on_the_uno, RESULTS / f"{name}-{SEED}/bundle"))
        rows.append([name, made["train_seconds"], made["return"], made["bytes"], *board.values()])
    print_table(["training", "seconds", "return in its own task", "bytes", "successes", "mismatches", "max µs"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

"""The rotary pendulum, trained with randomisation and without. The first seed of each also plays on an emulated Uno.

    python benchmarks/furuta.py [furuta] [furuta-plain]

Each of 100 episodes starts hanging, has one step of delay, and each body's mass is off by up to 20%. The policy gets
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
from hdedge.runtime import Policy, load_policy
from hdedge.sim.evaluation.returns import task_for

TEST = {"randomised": False, "hanging": True, "action_delay": 1, "mass_scale": "0.8..1.2"}
EPISODES, EPISODE_STEPS, HELD_STEPS, HELD_DEGREES = range(10_000, 10_100), 500, 200, 15


def successes(policy: Policy, controller: Policy | BoardController) -> int:
    count = 0
    with task_for(policy, returns.FURUTA, TEST) as task:
        for seed in EPISODES:
            counts, upright, ended = task.reset(seed), [], False
            controller.reset()
            while not ended:
                outcome = task.step(controller.act_batch(counts[None])[0])
                counts, ended = outcome.observation, outcome.ended
                upright.append(math.cos(task.env.unwrapped.data.qpos[1]) < -math.cos(math.radians(HELD_DEGREES)))
            count += len(upright) == EPISODE_STEPS and bool(np.all(upright[-HELD_STEPS:]))
    return count


def on_the_uno(policy: Policy, _: Path) -> dict[str, Any]:
    with emulate(policy, "uno") as uno, Link(uno.port, policy.interface) as link:
        board = BoardController(link, policy)
        count = successes(policy, board)
    return {"successes": count, "mismatches": board.mismatches, "compute_us": board.compute.summary().max}


def main(names: list[str]) -> None:
    rows = []
    for name in names or ("furuta", "furuta-plain"):
        seeds = returns.CASES[name].seeds
        for seed in seeds:
            made = returns.result(name, seed)
            policy = load_policy(RESULTS / f"{name}-{seed}/bundle")
            board = ["", "", ""]
            if seed == seeds[0]:
                board = measured(f"{name}-uno", partial(on_the_uno, policy)).values()
            figures = [made[key] for key in ("train_seconds", "return", "bytes")]
            rows.append([name, seed, *figures, successes(policy, policy), *board])
    header = ["training", "seed", "seconds", "return in its own task", "bytes", "successes"]
    print_table([*header, "on the Uno", "mismatches", "max µs"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Steps a second of `hdedge train --steps 1M` on an ordinary Gymnasium environment, beside its peers.

    python benchmarks/training_speed.py [SEED...]

Our time is that of the whole command, with its start-up, evaluations and checkpoints. The peers' have none of those.
`env.step` alone is one environment on each core, with random actions. Our workers switch MuJoCo's profiler off, which
Gymnasium does not, so RLtools is timed both as its users run it and with that done for it.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median
from typing import Any

import gymnasium as gym
import numpy as np
from timing import rate, run_command, spread

from common import measured, print_table
from hdedge.sim.envs.make import quieten_mujoco, stop_mujoco_timers
from hdedge.sim.workers import available_cores

ENV = "HalfCheetah-v5"
WRAPPED = f"{Path(__file__).with_name('wrapped_task.py')}:make"
STEPS = 1_000_000
SEEDS = (6, 7, 8)
PEERS = {
    "bare": "`env.step` alone, on all cores, with no profiler",
    "rltools": "RLtools' PPO",
    "rltools_unprofiled": "RLtools' PPO, with no profiler",
    "sb3": "Stable-Baselines3's PPO, set up for speed",
}


@cache
def bare_stepper() -> Callable[[], int]:
    made = gym.make(ENV, disable_env_checker=True)
    made.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, *made.action_space.shape)).astype(np.float32)

    def steps() -> int:
        for action in actions:
            if any(made.step(action)[2:4]):
                made.reset()
        return len(actions)

    return steps


@cache
def rltools_stepper() -> Callable[[], int]:
    import peer_rltools

    return peer_rltools.trainer(ENV, 0)[0]


def peer_rate(stepper: Callable[[], Callable[[], int]], profiles: bool) -> float:
    quieten_mujoco()
    work = stepper()
    if not profiles:
        stop_mujoco_timers()
    return rate(work)


@contextmanager
def peers(rates: dict[str, list[float]]) -> Iterator[Callable[[], None]]:
    """Gives a function that lets the peers take a turn. The slowest has too long a rollout for that, and goes first."""
    import peer_sb3

    rates["sb3"] = [peer_sb3.steps_per_second(peer_sb3.fast_ppo(ENV, 0), warm_up=2048, steps=8192, threads=1)]
    with ExitStack() as stack:

        def timer(stepper: Callable[[], Callable[[], int]], *, processes: int, profiles: bool) -> Callable[[], float]:
            pool = stack.enter_context(ProcessPoolExecutor(processes, get_context("spawn")))
            return lambda: sum(pool.map(peer_rate, [stepper] * processes, [profiles] * processes))

        timers = {
            "bare": timer(bare_stepper, processes=available_cores(), profiles=False),
            "rltools": timer(rltools_stepper, processes=1, profiles=True),
            "rltools_unprofiled": timer(rltools_stepper, processes=1, profiles=False),
        }
        for warm_up in [*timers.values()] * 2:
            warm_up()

        def take_turns() -> None:
            for name, take_turn in timers.items():
                rates.setdefault(name, []).append(take_turn())

        yield take_turns


def measure(seed: int, folder: Path) -> dict[str, Any]:
    rates: dict[str, list[float]] = {}
    with peers(rates) as take_turns:
        timing = run_command("train", WRAPPED, "--steps", STEPS, "--seed", seed, "--out", folder, between=take_turns)
    return {
        "seconds": timing.seconds,
        "peaks": timing.peaks(),
        "peers": {name: mean(each) for name, each in rates.items()},
    }


def main(seeds: list[int]) -> None:
    runs = [measured(f"speed-gymnasium-{seed}", partial(measure, seed)) for seed in seeds or SEEDS]
    seconds = median(run["seconds"] for run in runs)
    peaks = np.max([run["peaks"] for run in runs], 0).tolist()
    print_table(
        ["train s", "steps/s", "peak MB by a quarter", "by half", "by the end"], [[seconds, STEPS / seconds, *peaks]]
    )
    rows = []
    for name, title in PEERS.items():
        ratios = [STEPS / run["seconds"] / run["peers"][name] for run in runs]
        rows.append([title, median(run["peers"][name] for run in runs), spread(ratios)])
    print_table(["peer", "its steps/s", "ours to it"], rows)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]])

"""Steps a second of `hdedge train ENV --steps 1M` beside its peers, its memory, and what export adds.

    python benchmarks/training_speed.py [CASE...]

Our time is that of the whole command, with its start-up, evaluations and checkpoints. The peers' have none of those.
A shared machine's speed drifts, so ours is paused every few seconds while they take a turn. `env.step` alone is one
environment on each core, with random actions.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median
from typing import Any

import gymnasium as gym
import numpy as np

from common import measured, print_table
from hdedge.sim.envs.make import quieten_mujoco
from hdedge.sim.workers import available_cores

COMPARED, STEPS, SEEDS = "HalfCheetah-v5", 1_000_000, (6, 7, 8)
WRAPPED = f"{COMPARED}-wrapped"
CASES = {COMPARED: COMPARED, WRAPPED: f"{Path(__file__).with_name('wrapped_task.py')}:make"}
CASES |= {env: env for env in ("Hopper-v5", "Walker2d-v5")}
PEERS = {"bare": "`env.step` alone, on all cores", "rltools": "RLtools PPO", "sb3": "Stable-Baselines3's default PPO"}
OWN_TURN_S, PEER_TURN_S = 4.0, 0.5


def family(pid: int) -> list[int]:
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [pid, *(member for child in children for member in family(int(child)))]


def megabytes(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0.0


@contextmanager
def paused(pids: list[int]) -> Iterator[None]:
    def send(number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def run_command(*arguments: object, between: Callable[[], None] = lambda: None) -> tuple[float, list[float]]:
    """Its seconds without the pauses, and the memory of its processes over time. Shared pages count once for each."""
    seconds, turn_began, memory = 0.0, time.perf_counter(), []
    with subprocess.Popen([sys.executable, "-m", "hdedge.cli", *map(str, arguments)], stdout=sys.stderr) as process:
        while process.poll() is None:
            memory.append(sum(map(megabytes, family(process.pid))))
            if time.perf_counter() - turn_began > OWN_TURN_S:
                with paused(family(process.pid)):
                    seconds += time.perf_counter() - turn_began
                    between()
                    turn_began = time.perf_counter()
            time.sleep(0.1)
    assert process.returncode == 0
    return seconds + time.perf_counter() - turn_began, memory


def rate(work: Callable[[], int]) -> float:
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < PEER_TURN_S:
        steps += work()
    return steps / (time.perf_counter() - began)


@cache
def bare_stepper(env: str) -> Callable[[], int]:
    quieten_mujoco()
    made = gym.make(env, disable_env_checker=True)
    made.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, *made.action_space.shape)).astype(np.float32)

    def steps() -> int:
        for action in actions:
            if any(made.step(action)[2:4]):
                made.reset()
        return len(actions)

    return steps


def bare_rate(env: str) -> float:
    return rate(bare_stepper(env))


@contextmanager
def peers(rates: dict[str, list[float]]) -> Iterator[Callable[[], None]]:
    """Gives a function that lets the peers take a turn. The slowest has too long a rollout for that, and goes first."""
    import peer_rltools
    import peer_sb3

    model = peer_sb3.default_ppo(COMPARED, 0)
    rates["sb3"] = [max(peer_sb3.steps_per_second(model, 2048, 4096, threads) for threads in (2, 1))]
    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        timers = {
            "bare": lambda: sum(pool.map(bare_rate, [COMPARED] * available_cores())),
            "rltools": partial(rate, peer_rltools.trainer(COMPARED, 0)[0]),
        }
        for timer in [*timers.values()] * 2:  # warms up
            timer()

        def take_turns() -> None:
            for name, timer in timers.items():
                rates.setdefault(name, []).append(timer())

        yield take_turns


def measure(case: str, seed: int, folder: Path) -> dict[str, Any]:
    rates: dict[str, list[float]] = {}
    train = partial(run_command, "train", CASES[case], "--steps", STEPS, "--seed", seed, "--out", folder)
    if case in (COMPARED, WRAPPED):
        with peers(rates) as take_turns:
            seconds, memory = train(between=take_turns)
    else:
        seconds, memory = train()
    return {
        "seconds": seconds,
        "peaks": [max(memory[: len(memory) * quarter // 4]) for quarter in (1, 2, 4)],
        "export_seconds": run_command("export", folder, "--D", 64)[0],
        "peers": {name: mean(each) for name, each in rates.items()},
    }


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.2f}×" + (f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else "")


def main(cases: list[str]) -> None:
    speeds, costs = [], []
    for case in cases or CASES:
        seeds = SEEDS if case in (COMPARED, WRAPPED) else SEEDS[:1]
        runs = [measured(f"speed-{case}-{seed}", partial(measure, case, seed)) for seed in seeds]
        seconds, export_seconds = (median(run[key] for run in runs) for key in ("seconds", "export_seconds"))
        peaks = np.max([run["peaks"] for run in runs], 0).tolist()
        costs.append(
            [
                case,
                seconds,
                STEPS / seconds,
                *peaks,
                export_seconds,
                spread([run["export_seconds"] / run["seconds"] for run in runs]),
            ]
        )
        for name in filter(runs[0]["peers"].__contains__, PEERS):
            ratios = [STEPS / run["seconds"] / run["peers"][name] for run in runs]
            peer_rate = median(run["peers"][name] for run in runs)
            speeds.append([case, PEERS[name], peer_rate, spread(ratios)])
    memory_header = ["peak MB by a quarter", "by half", "by the end"]
    print_table(["task", "train s", "steps/s", *memory_header, "export s", "export's share"], costs)
    print_table(["task", "peer", "its steps/s", "ours to it"], speeds)


if __name__ == "__main__":
    main(sys.argv[1:])

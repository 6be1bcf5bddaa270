"""Steps a second of `hdedge train ENV --steps 1M` beside its peers, its memory, and what export adds.

    python benchmarks/training_speed.py [ENV...]

Our time is that of the whole command, with its start-up, evaluations and checkpoints. The others' have none of those,
and are measured before and after ours. `env.step` alone is one environment on each core, with random actions.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
from common import print_table

from hdedge.sim.workers import available_cores

ENVS, STEPS, SEED, TIMED_S = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"), 1_000_000, 6, 2.0


def megabytes(pid: int) -> float:
    """Resident memory of a process and its children. Shared pages count once for each."""
    try:
        own = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own + sum(megabytes(int(child)) for child in children)
    except (OSError, IndexError):
        return 0.0


def run_command(*arguments: object) -> tuple[float, list[float]]:
    """Its seconds, and its memory over time."""
    began, memory = time.perf_counter(), []
    with subprocess.Popen([sys.executable, "-m", "hdedge.cli", *map(str, arguments)], stdout=sys.stderr) as process:
        while process.poll() is None:
            memory.append(megabytes(process.pid))
            time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - began, memory


def rate(work: Callable[[], int]) -> float:
    work()
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < TIMED_S:
        steps += work()
    return steps / (time.perf_counter() - began)


def bare_rate(env: str) -> float:
    made = gym.make(env, disable_env_checker=True)
    made.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (1000, *made.action_space.shape)).astype(np.float32)

    def steps() -> int:
        for action in actions:
            if any(made.step(action)[2:4]):
                made.reset()
        return len(actions)

    return rate(steps)


def peer_rates(env: str) -> list[float]:
    import peer_rltools
    import peer_sb3

    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        bare = sum(pool.map(bare_rate, [env] * available_cores()))
    sb3 = max(peer_sb3.steps_per_second(peer_sb3.default_ppo(env, 0), 2048, 4096, threads) for threads in (1, 2))
    return [bare, rate(peer_rltools.trainer(env, 0)[0]), sb3]


def main(envs: list[str]) -> None:
    speeds, costs = [], []
    for env in envs or ENVS:
        peers = [peer_rates(env)] if env == ENVS[0] else []
        with tempfile.TemporaryDirectory() as run:
            seconds, memory = run_command("train", env, "--steps", STEPS, "--seed", SEED, "--out", run)
            export_seconds, _ = run_command("export", run, "--D", 64)
        peaks = [max(memory[: len(memory) * quarter // 4]) for quarter in (1, 2, 4)]
        costs.append(
            [env, seconds, STEPS / seconds, *peaks, f"{export_seconds:.1f}", f"{export_seconds / seconds:.2f}"]
        )
        names = ("`env.step` alone, on all cores", "RLtools PPO", "Stable-Baselines3's default PPO")
        for name, *rates in zip(names, *peers, peer_rates(env), strict=True) if peers else ():
            low, high = sorted(STEPS / seconds / each for each in rates)
            speeds.append([name, sum(rates) / 2, f"{low:.2f}× to {high:.2f}×"])
    header = [
        "task",
        "train s",
        "steps/s",
        "peak MB by a quarter",
        "by half",
        "by the end",
        "export s",
        "export's share",
    ]
    print_table(header, costs)
    print_table([f"on {ENVS[0]}", "steps/s", "ours to it"], speeds)


if __name__ == "__main__":
    main(sys.argv[1:])

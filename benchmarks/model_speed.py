"""Steps a second of `hdedge train --steps 1M` on the task that `hdedge new` writes, beside bare `Batch.step`.

    python benchmarks/model_speed.py MODEL.xml [SEED...]

The bare batch has all cores, and does nothing but step the task's model with the actions that training took most
recently, from the episodes in its last checkpoint. Our time is that of the whole command. Our workers switch MuJoCo's
profiler off, so the batch is timed both as MuJoCo ships it and with that done for it.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from mujoco.batch import Batch
from timing import rate, run_command

from common import measured, print_table
from hdedge.sim.envs.make import make_env, stop_mujoco_timers
from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.workers import available_cores
from hdedge.train.runs.checkpoint import Checkpoint
from hdedge.workflows import new_task

STEPS = 1_000_000
SEEDS = (6, 7, 8)
COPIES = 128


class BareBatch:
    def __init__(self, env: str, run: Path, profiles: bool) -> None:
        if not profiles:
            stop_mujoco_timers()
        self._run = run
        self._task: Any = make_env(EnvSpec(env)).unwrapped
        self._batch = Batch(self._task.model, COPIES, nthread=available_cores(), persistent=True)
        self._controls = self._batch.bind("ctrl")
        self._steps = 0

    def _recent_actions(self) -> list[np.ndarray]:
        path = self._run / "last.safetensors"
        workers = Checkpoint.load(path).collector if path.exists() else []
        return [lane["actions"] for worker in workers for lane in worker["lanes"] if len(lane["actions"])]

    def take_turn(self) -> float | None:
        """Its steps a second, once training has stored any actions."""
        if not (episodes := self._recent_actions()):
            return None
        length = self._task.max_episode_steps
        shape = (length, self._controls.shape[1])
        actions = np.stack([np.resize(episodes[copy % len(episodes)], shape) for copy in range(COPIES)], axis=1)

        def step() -> int:
            if self._steps % length == 0:
                self._batch.reset()
            self._controls[:] = actions[self._steps % length]
            self._batch.step(None, self._task.substeps)
            self._steps += 1
            return COPIES

        return rate(step)


@cache
def bare_batch(env: str, run: Path, profiles: bool) -> BareBatch:
    return BareBatch(env, run, profiles)


def bare_turn(env: str, run: Path, profiles: bool) -> float | None:
    return bare_batch(env, run, profiles).take_turn()


def measure(model: Path, seed: int, folder: Path) -> dict[str, Any]:
    env = f"{new_task(model, out=folder / 'task').task.resolve()}:make"
    run = folder / "run"
    rates: dict[bool, list[float]] = {True: [], False: []}  # by whether the profiler is on
    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as profiled, ProcessPoolExecutor(1, spawn) as unprofiled:

        def take_turns() -> None:
            for profiles, process in ((True, profiled), (False, unprofiled)):
                if found := process.submit(bare_turn, env, run, profiles).result():
                    rates[profiles].append(found)

        take_turns()  # loads the models
        timing = run_command("train", env, "--steps", STEPS, "--seed", seed, "--out", run, between=take_turns)
    return {"seconds": timing.seconds, "peaks": timing.peaks(), "bare": [mean(each) for each in rates.values()]}


def main(model: Path, seeds: list[int]) -> None:
    rows = []
    for seed in seeds or SEEDS:
        run = measured(f"speed-{model.parent.name}-{model.stem}-{seed}", partial(measure, model, seed))
        speed = STEPS / run["seconds"]
        beside = [f"{speed / bare:.0%} of {bare:,.0f}" for bare in run["bare"]]
        rows.append([seed, run["seconds"], speed, *beside, *run["peaks"]])
    memory = ["peak MB by a quarter", "by half", "by the end"]
    print_table(["seed", "train s", "steps/s", "of bare steps/s", "with no profiler", *memory], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]])

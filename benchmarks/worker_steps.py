"""A worker's side of a peer's vectorised environment. It imports no torch."""

import numpy as np

from hdedge.sim import seeds
from hdedge.sim.workbench import Workbench


def step_copies(seed: list[int], actions: np.ndarray, bench: Workbench) -> tuple[np.ndarray, ...]:
    """Features, truth, rewards, ends and time-outs. The first episodes are cut at staggered times."""
    copies = np.arange(len(actions))
    is_first = not bench.kept
    if is_first:
        bench.kept = {"env": bench.training_copies(len(copies)).env, "rng": np.random.default_rng(seed), "steps": 0}
    env, rng = bench.kept["env"], bench.kept["rng"]

    def begin(copy: int) -> None:
        env.reset(copy, int(rng.integers(seeds.TRAINING.start, seeds.TRAINING.stop)))

    for copy in copies.tolist() if is_first else ():
        begin(copy)
    step = env.step(copies, actions)
    bench.kept["steps"] += 1
    is_cut = step.truncated | (copies * env.time_limit // len(copies) == bench.kept["steps"])
    ended = step.terminated | is_cut
    for copy in np.flatnonzero(ended).tolist():
        begin(copy)
    return env.features[copies], env.truth[copies], step.rewards.astype(np.float32), ended, is_cut & ~step.terminated

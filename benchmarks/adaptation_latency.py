"""The control loop's latency at 200 Hz, against a simulated robot in real time, with the learner at work and without.

    python benchmarks/adaptation_latency.py

Episodes take turns. In every second one the learner is stopped by a signal, so both kinds run the same loop on the same
machine within seconds of each other. The learner is given more updates than it can finish, so it is never idle.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from common import print_table

HZ = 200
MAX_EPISODE_STEPS = 400
PAIRS = 15
CHANNELS = 17
MOTORS = 6


def reward(observation: dict[str, float], action: dict[str, float]) -> float:
    return -abs(observation["obs[0]"])


def base(observation: np.ndarray) -> np.ndarray:
    return -0.5 * observation[:MOTORS]


def make() -> Any:
    """A linear plant of HalfCheetah's size."""
    import gymnasium as gym

    class Linear(gym.Env):
        dt = 1 / HZ
        safe_action = 0.0
        observation_space = gym.spaces.Box(-np.inf, np.inf, (CHANNELS,), np.float32)
        action_space = gym.spaces.Box(-1, 1, (MOTORS,), np.float32)

        def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
            super().reset(seed=seed)
            self.state = self.np_random.uniform(-1, 1, CHANNELS)
            return self.state, {}

        def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
            self.state = 0.9 * self.state + 0.1 * np.resize(action + 0.2, CHANNELS)
            return self.state, 0.0, False, False, {}

    return Linear()


def measure(port: Path, run: Path) -> dict[bool, np.ndarray]:
    """The ticks' times in microseconds, with the learner at work and without."""
    from hdedge.runtime.control.log import read_log
    from hdedge.workflows import adapt
    from hdedge.workflows.adaptation.control_process import AdaptStatus

    episodes: dict[bool, list[int]] = {True: [], False: []}
    learner = []

    def take_turns(status: AdaptStatus) -> None:
        if not learner:
            children = map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())
            learner.extend(pid for pid in children if b"learn" in Path(f"/proc/{pid}/cmdline").read_bytes())
        was_learning = status.episodes % 2 == 1
        if status.residual_size:  # the residual is in the loop
            episodes[was_learning].append(status.episodes - 1)
        if len(episodes[False]) >= PAIRS:
            os.kill(learner[0], signal.SIGKILL)
            raise KeyboardInterrupt
        os.kill(learner[0], signal.SIGSTOP if was_learning else signal.SIGCONT)

    log = run.with_suffix(".csv")
    schedule = {"warm_up_steps": 1, "critic_steps": 1, "eval_episodes": 1, "updates_per_step": 6}
    adapt(base, env=__file__, port=str(port), arm=True, steps=10**6, out=run, log=log, on_status=take_turns, **schedule)
    columns = read_log(log, only=["episode", "loop_us"])
    return {kind: columns["loop_us"][np.isin(columns["episode"], numbers)] for kind, numbers in episodes.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        port = Path(folder) / "robot"
        command = [sys.executable, "-m", "hdedge.cli", "robot", "--env", f"{__file__}:make", "--link", str(port)]
        with subprocess.Popen([*command, "--real-time", "--timeout-ms", "1000"], stdout=sys.stderr) as robot:
            try:
                while not port.exists() and robot.poll() is None:
                    time.sleep(0.05)
                ticks = measure(port, Path(folder) / "run")
            finally:
                robot.terminate()
    figures = {kind: np.percentile(times, [50, 99, 100]) for kind, times in ticks.items()}
    rows = [["at work" if kind else "stopped", len(ticks[kind]), *map(float, figures[kind])] for kind in (False, True)]
    print_table(["learner", "ticks", "p50 µs", "p99 µs", "max µs"], rows)
    print(f"p99 ratio: {figures[True][1] / figures[False][1]:.2f}")


if __name__ == "__main__":
    main()

"""The control loop with a simulation as its plant."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.control.log import tick_log
from ...runtime.control.loop import LoopReport, Tick, run_loop
from ...runtime.files import StrPath
from ...runtime.policy import Policy, load_policy
from ..envs.task import Task
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds
from . import display
from .returns import task_for


class SimPlant:
    """Episodes take the seeds `seed`, `seed` + 1, and so on."""

    def __init__(self, task: Task, seed: int) -> None:
        self.returns: list[float] = []  # of the episodes that have ended
        self.running_return = 0.0
        self.unstable_episodes = 0
        self._task, self._seed = task, seed
        self._observation = np.empty(0, np.float32)

    def restart(self) -> None:
        self._observation = self._task.reset(self._seed + len(self.returns))
        self.running_return = 0.0

    def observe(self) -> Any:
        layout = self._task.interface.observation_layout
        return layout.build(self._observation) if layout else self._observation

    def apply(self, action: Any) -> bool:
        outcome = self._task.step(self._task.interface.flatten_action(action))
        self._observation = outcome.observation
        self.running_return += outcome.reward
        self.unstable_episodes += outcome.unstable
        if outcome.ended:
            self.returns.append(self.running_return)
        return outcome.ended


@dataclass(frozen=True)
class SimRun:
    loop: LoopReport
    hz: float
    returns: list[float]  # of the episodes that ended
    return_mean: float  # their mean; if none ended, the return so far
    unstable_episodes: int


def run_in_sim(
    policy: Policy | StrPath,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    hz: float | None = None,
    steps: int | None = None,
    seed: int = DEFAULT_EVAL_SEED,
    log: StrPath | None = None,
    view: bool = False,
    video: StrPath | None = None,
) -> SimRun:
    """Run the control loop against a simulation, for `steps` ticks or else one episode.

    `hz` defaults to the policy's own rate, and 0 means as fast as possible. A recording is unpaced by default.
    """
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    hz = hz if hz is not None else 0.0 if video else policy.interface.hz
    with ExitStack() as stack:
        task = stack.enter_context(task_for(policy, env, env_args, "rgb_array" if video else None))
        plant, observers = SimPlant(task, eval_seeds(seed, 1).start), []
        if view:
            observers.append(stack.enter_context(display.viewer(task)))
        if video:
            observers.append(stack.enter_context(display.recorder(task, Path(video))))
        if log:
            observers.append(stack.enter_context(tick_log(log, policy.interface)))

        def on_tick(tick: Tick) -> None:
            for observer in observers:
                observer(tick)

        report = run_loop(policy, plant, hz=hz, steps=steps, on_tick=on_tick if observers else None)
    return_mean = float(np.mean(plant.returns or [plant.running_return]))
    return SimRun(report, hz, plant.returns, return_mean, plant.unstable_episodes)

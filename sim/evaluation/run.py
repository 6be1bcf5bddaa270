"""`run` against a simulation."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.user_controller import PolicySource, loop_policy, policy_or_controller
from ...runtime.control.episode import EpisodeRunner
from ...runtime.control.log import LogWriter
from ...runtime.control.loop import ControlLoop, LoopReport, Tick
from ...runtime.control.steering import SetPointSource, Steering, check_fixed_set_points
from ...runtime.files import StrPath
from ...runtime.policy import Policy
from ..envs.spec import with_set_points
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds
from . import display
from .returns import task_for
from .robot import SimulatedRobot


@dataclass(frozen=True)
class SimRun:
    """The report of a run in simulation."""

    loop: LoopReport
    hz: float
    returns: list[float]  # of the episodes that ended
    return_mean: float  # their mean; if none ended, the return so far
    unstable_episodes: int


def run_in_sim(
    policy: PolicySource,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    hz: float | None = None,
    steps: int | None = None,
    seed: int = DEFAULT_EVAL_SEED,
    log: StrPath | None = None,
    view: bool = False,
    video: StrPath | None = None,
    set_points: SetPointSource | None = None,
) -> SimRun:
    """Run the control loop against a simulation, for `steps` ticks or else one episode.

    `hz` defaults to the policy's own rate, and 0 means as fast as possible. A recording is unpaced by default.
    `set_points` has fixed values by name, or is a function that gives the fresh ones in each tick. With neither, the
    task draws them. `policy` may be your own controller, as for `adapt`.
    """
    policy = policy_or_controller(policy)
    if not callable(set_points):
        if isinstance(policy, Policy):
            check_fixed_set_points(set_points or {}, policy.interface.set_points)
        env_args = with_set_points(env_args, set_points)
    with ExitStack() as stack:
        task = stack.enter_context(task_for(policy, env, env_args, "rgb_array" if video else None))
        interface = policy.interface if isinstance(policy, Policy) else task.interface
        player = loop_policy(policy, interface)
        if hz is None:
            hz = 0.0 if video else interface.hz
        steering = Steering(interface, set_points) if callable(set_points) else None
        robot = SimulatedRobot(task, eval_seeds(seed, 1).start, steering)
        observers = []
        if view:
            observers.append(stack.enter_context(display.viewer(task)))
        if video:
            observers.append(stack.enter_context(display.recorder(task, Path(video))))
        writer = None if log is None else stack.enter_context(LogWriter(log, interface))

        def on_tick(tick: Tick) -> None:
            for observer in observers:
                observer(tick)

        runner = EpisodeRunner(robot, consent=lambda: True)
        loop = ControlLoop(player, runner, hz=hz, log=writer, on_tick=on_tick if observers else None)
        report = loop.run(steps)
    return SimRun(
        loop=report,
        hz=hz,
        returns=robot.returns,
        return_mean=float(np.mean(robot.returns or [robot.running_return])),
        unstable_episodes=robot.unstable_episodes,
    )

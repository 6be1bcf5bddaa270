"""A policy's return against each perturbation, and the largest delay that it tolerates."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...common.stress_file import stress_path
from ...runtime.errors import InputError
from ...runtime.files import StrPath, write_atomically
from ...runtime.policy import Policy, load_policy
from ..envs.task import Task
from ..mjcf.names import mujoco_parts
from ..perturbations.settings import SETTINGS
from ..rollouts.episodes import Controller, IdleController, play
from ..rollouts.visits import visit
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds
from ..workers import Workers, available_cores
from .returns import Evaluation, task_for

MAX_DELAY_STEPS = 32
_SHOWN_DELAYS = 3  # tried even after one has failed
_SPREAD_STEPS = 2000
# A sensor's values are shares of each channel's standard deviation.
LADDERS = {
    "sensor_noise": (0.01, 0.03, 0.1, 0.3),
    "sensor_offset": (0.03, 0.1, 0.3),
    "sensor_resolution": (0.03, 0.1, 0.3, 1.0),
    "motor_gain": (0.5, 0.8, 1.25, 1.5),
    "motor_offset": (0.05, 0.1, 0.25),
    "motor_deadband": (0.05, 0.1, 0.25),
    "mass_scale": (0.5, 0.8, 1.25, 1.5),
    "friction_scale": (0.3, 0.7, 1.5, 3.0),
    "push": (0.1, 0.3, 1.0),
}


@dataclass(frozen=True)
class StressPoint:
    value: float
    return_mean: float
    return_ci95: float


@dataclass(frozen=True)
class Stress:
    checksum: str  # of the policy
    episodes: int  # for each point
    keep: float
    return_mean: float  # in the task as it is
    return_ci95: float
    returns: list[float]
    idle_return: float
    max_delay_steps: int  # of the actions, with no delay of the sensors
    max_delay_ms: float | None
    curves: dict[str, list[StressPoint]]


class _Trials:
    def __init__(self, workers: Workers, seeds: range, say: Callable[[str], None]) -> None:
        self._workers, self._seeds, self._say = workers, seeds, say

    def evaluate(self, controller: Controller, **changes: Any) -> Evaluation:
        return Evaluation.of(play(self._workers, controller, self._seeds, **changes))

    def point(self, policy: Policy, name: str, value: float, **changes: Any) -> StressPoint:
        result = self.evaluate(policy, **changes)
        self._say(f"{name} {value:g}: {result}")
        return StressPoint(value, result.return_mean, result.return_ci95)

    def delays(self, policy: Policy, name: str, needed: float) -> tuple[list[StressPoint], int]:
        """The curve, and the largest delay up to which every one holds."""
        points, tolerated = [], None
        for steps in range(MAX_DELAY_STEPS + 1):
            changes = {"action_delay": 0, "sensor_delay": 0, name: steps}
            points.append(self.point(policy, name, steps, **changes))
            if tolerated is None and points[-1].return_mean < needed:
                tolerated = max(steps - 1, 0)
            if tolerated is not None and steps >= _SHOWN_DELAYS:
                break
        return points, MAX_DELAY_STEPS if tolerated is None else tolerated


def _applies(name: str, task: Task) -> bool:
    setting, has_motors = SETTINGS[name], not all(channel.discrete for channel in task.interface.actions)
    return (not setting.needs_mujoco or mujoco_parts(task.env)[0] is not None) and (
        setting.parts != "motors" or has_motors
    )


def stress(
    policy: StrPath,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    episodes: int = 5,
    seed: int = DEFAULT_EVAL_SEED,
    keep: float = 0.9,
    progress: Callable[[str], None] | None = None,
) -> Stress:
    """Change one setting at a time, and save the figures beside the policy as stress.json.

    A delay is tolerated while the policy keeps the share `keep` of its gain over the idle action.
    """
    loaded, seeds = load_policy(policy), eval_seeds(seed, episodes)
    with task_for(loaded, env, env_args) as task:
        spec, names = task.spec, [name for name in LADDERS if _applies(name, task)]
    interface = loaded.interface
    with Workers(spec, min(available_cores(), episodes)) as workers:
        trials = _Trials(workers, seeds, progress or (lambda _: None))
        usual, idle = trials.evaluate(loaded), trials.evaluate(IdleController(interface)).return_mean
        if usual.return_mean <= idle:
            raise InputError(f"The policy is no better than doing nothing in {spec.name}, so it tolerates nothing.")
        needed, curves = idle + keep * (usual.return_mean - idle), {}
        curves["action_delay"], tolerated = trials.delays(loaded, "action_delay", needed)
        curves["sensor_delay"], _ = trials.delays(loaded, "sensor_delay", needed)
        spreads = visit(workers, loaded, _SPREAD_STEPS, np.random.default_rng(seed)).observations.std(0)
        spreads = spreads[: len(spreads) - interface.base_action_inputs * len(interface.actions)]
        for name in names:
            units = spreads if SETTINGS[name].parts == "sensors" else np.float64(1)
            curves[name] = [
                trials.point(loaded, name, value, **{name: (value * units).tolist()}) for value in LADDERS[name]
            ]
    delay_ms = tolerated * interface.period_us / 1e3 if interface.period_us else None
    returns = (usual.return_mean, usual.return_ci95, usual.returns, idle)
    result = Stress(f"{loaded.checksum:08x}", episodes, keep, *returns, tolerated, delay_ms, curves)
    write_atomically(stress_path(policy), json.dumps(asdict(result), indent=2) + "\n")
    return result

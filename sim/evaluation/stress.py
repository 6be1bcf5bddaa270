"""A policy's return against each perturbation, and the largest delay that it tolerates."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...common.stress_file import Stress, StressPoint, write_stress
from ...runtime.control.steering import check_fixed_set_points
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import Velocity
from ...runtime.policy import Policy, load_policy
from ..envs.spec import with_set_points
from ..envs.task import Task
from ..mjcf.names import mujoco_parts
from ..perturbations.actuators import motors_without_gears
from ..perturbations.imu import gyro_scales
from ..perturbations.settings import SETTINGS
from ..rollouts.controllers import Controller, IdleController
from ..rollouts.episodes import play
from ..rollouts.visits import visit
from ..seeds import DEFAULT_EVAL_SEED, eval_seeds
from ..workers import Workers, available_cores
from .returns import Evaluation, task_for

MAX_DELAY_STEPS = 32
_SHOWN_DELAYS = 3  # tried even after one has failed
_PROBE_STEPS = 2000
_WITHIN_ONE_DEVIATION = 0.68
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
    "lost_samples": (0.02, 0.05, 0.1, 0.3),
    "gyro_bias": (0.01, 0.03, 0.1, 0.3),
    "motor_backlash": (0.005, 0.02, 0.05),
    "battery_sag": (0.1, 0.25, 0.5),
}


class _Trials:
    def __init__(self, workers: Workers, seeds: range, say: Callable[[str], None]) -> None:
        self._workers = workers
        self._seeds = seeds
        self._say = say

    def evaluate(self, controller: Controller, **changes: Any) -> Evaluation:
        return Evaluation.of(play(self._workers, controller, self._seeds, **changes))

    def point(self, policy: Policy, name: str, value: float, **changes: Any) -> StressPoint:
        result = self.evaluate(policy, **changes)
        self._say(f"{name} {value:g}: {result}")
        return StressPoint(value, result.return_mean, result.return_ci95)

    def has_effect(self, policy: Policy, name: str) -> bool:
        """Whether the weakest and the strongest setting lead to other states. Equal returns would not show it."""
        weakest, strongest = (
            visit(self._workers, policy, _PROBE_STEPS, np.random.default_rng(0), **{name: value}).observations
            for value in (LADDERS[name][0], LADDERS[name][-1])
        )
        return not np.array_equal(weakest, strongest)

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


def sensor_spreads(interface: Interface, observations: np.ndarray) -> np.ndarray:
    """Each one's standard deviation, or its usual step if it is read only for its speed, like a wheel's counter."""
    spreads = observations.std(0)[: len(interface.sensors)]
    features = interface.front_end.features if interface.front_end else ()
    for index, sensor in enumerate(interface.sensors):
        if {type(feature) for feature in features if sensor.name in feature.channels} == {Velocity}:
            # A quantile, since the rows jump where a counter wraps or an episode begins.
            spreads[index] = np.quantile(abs(np.diff(observations[:, index])), _WITHIN_ONE_DEVIATION)
    return spreads


def _applies(name: str, task: Task) -> bool:
    if name == "gyro_bias":
        return bool(gyro_scales(task.env, task.interface).any())
    setting, has_motors = SETTINGS[name], not all(channel.discrete for channel in task.interface.actions)
    if not has_motors and (setting.parts == "motors" or name == "battery_sag"):
        return False
    if name == "motor_backlash":
        return not motors_without_gears(task.env, task.interface).any()
    return not setting.needs_mujoco or mujoco_parts(task.env)[0] is not None


def stress(
    policy: StrPath,
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    set_points: Mapping[str, float] | None = None,
    episodes: int = 5,
    seed: int = DEFAULT_EVAL_SEED,
    keep: float = 0.9,
    progress: Callable[[str], None] | None = None,
) -> Stress:
    """Change one setting at a time, and save the figures beside the policy as stress.json.

    A delay is tolerated while the policy keeps the share `keep` of its gain over the idle action.
    """
    loaded, seeds = load_policy(policy), eval_seeds(seed, episodes)
    check_fixed_set_points(set_points or {}, loaded.interface.set_points)
    with task_for(loaded, env, with_set_points(env_args, set_points)) as task:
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
        visited = visit(workers, loaded, _PROBE_STEPS, np.random.default_rng(seed))
        spreads = sensor_spreads(interface, visited.observations)
        no_effect = [name for name in names if SETTINGS[name].needs_mujoco and not trials.has_effect(loaded, name)]
        for name in names:
            if name in no_effect:
                warnings.warn(f"{name} changes nothing in this model, so it was not tested.", stacklevel=1)
                continue
            units = spreads if SETTINGS[name].parts == "sensors" else np.float64(1)
            curves[name] = [
                trials.point(loaded, name, value, **{name: (value * units).tolist()}) for value in LADDERS[name]
            ]
    delay_ms = tolerated * interface.period_us / 1e3 if interface.period_us else None
    result = Stress(
        checksum=f"{loaded.checksum:08x}",
        episodes=episodes,
        keep=keep,
        return_mean=usual.return_mean,
        return_ci95=usual.return_ci95,
        returns=usual.returns,
        idle_return=idle,
        max_delay_steps=tolerated,
        max_delay_ms=delay_ms,
        curves=curves,
        no_effect=no_effect,
    )
    write_stress(policy, result)
    return result

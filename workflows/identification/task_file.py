"""The task that `identify` writes: the user's own on the fitted model, randomised as far as the fit is in doubt."""

import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.user_code import split_reference
from ...sim.envs.spec import BASE_CONTROLLER, FEATURE_FUNCTION, EnvSpec
from ...sim.mjcf.controls import controls_of
from ...sim.perturbations.physics import has_friction
from ...sim.perturbations.settings import SETTINGS
from .estimates import ends_of
from .motion import Motion
from .parameters import ParameterSpace
from .robot import DescribedRobot

TASK_FILE = "task.py"
# The least and the most by which a factor varies. Even a perfect fit is of one day, one battery and one temperature.
_SPREADS = {"mass_scale": (0.1, 0.3), "motor_gain": (0.1, 0.3), "friction_scale": (0.3, 0.7)}
_SAME_STEP = 0.15  # a delay this near to a whole number of steps is that number

_TEXT = '''"""Your task, on the model that `hdedge identify` fitted. Its reward and all else stay in FITTED_FROM."""

from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FITTED_FROM = {original}
ARGUMENTS = {arguments}
MODEL = HERE / {model}
ACTION_DELAY_S = {delay_s!r}

# The robot as it was measured. Delays are in control steps, and offsets in the sensors' own units.
MEASURED = {measured}

# Drawn afresh for each episode: the fit's intervals, widened by its error. Your task's other perturbations stay.
RANDOMISED = {randomised}


def make(randomised: bool = True, **arguments: Any) -> Any:
    from hdedge.sim import fitted_task

    return fitted_task(
        FITTED_FROM,
        MODEL,
        action_delay_s=ACTION_DELAY_S,
        perturbations=RANDOMISED if randomised else MEASURED,
        randomised=randomised,
        args=ARGUMENTS | arguments,
    )
'''


class Perturbations(NamedTuple):
    measured: dict[str, Any]
    randomised: dict[str, Any]


def _range(low: float, high: float) -> str:
    return f"{float(f'{low:.3g}') + 0.0:g}..{float(f'{high:.3g}') + 0.0:g}"


def _factors(setting: str, doubt: float, error: float) -> str:
    spread = float(np.clip(math.hypot(doubt, error), *_SPREADS[setting]))
    return _range(1 - spread, 1 + spread)


def _delay_steps(low: float, high: float) -> str:
    """At least two, since a delay varies, and a simulation's is a whole number of steps."""
    first = max(math.floor(low + _SAME_STEP), 0)
    return f"{first}..{max(math.ceil(high - _SAME_STEP), first + 1)}"


def perturbations_of(
    robot: DescribedRobot, motion: Motion, space: ParameterSpace, shifts: np.ndarray, reach: np.ndarray, error: float
) -> Perturbations:
    """`reach` is that of the intervals if the held parameters are right: their errors cancel in the motion."""
    values = space.values(shifts)
    lows, highs = ends_of(space, shifts, reach)
    doubts = np.abs(highs - lows) / np.maximum(np.abs(highs + lows), 1e-300)  # as shares of the values

    def doubts_by_id(*kinds: str) -> dict[int, float]:
        chosen = [(each, doubt) for each, doubt in zip(space.parameters, doubts, strict=True) if each.kind in kinds]
        return {each.attribute.id: float(doubt) for each, doubt in chosen if each.attribute}

    period_s = robot.period_s or motion.step_s
    measured: dict[str, Any] = {"action_delay": round(values[space.delay] / period_s), "sensor_delay": 0}
    randomised = measured.copy()
    randomised["action_delay"] = _delay_steps(lows[space.delay] / period_s, highs[space.delay] / period_s)

    model = robot.model
    masses = doubts_by_id("mass")
    randomised["mass_scale"] = _factors("mass_scale", max(masses.values(), default=0.0), error)
    frictions = [doubt for doubt in doubts_by_id("damping", "frictionloss").values() if doubt]
    if frictions or has_friction(model):
        randomised["friction_scale"] = _factors("friction_scale", float(np.median(frictions or [0.0])), error)
    gains = doubts_by_id("gain")
    motors = [control for control in controls_of(model) if control.rest is None]  # a servo's target is no effort
    if motors:
        randomised["motor_gain"] = {
            each.name: _factors("motor_gain", gains.get(each.actuator, 0.0), error) for each in motors
        }

    own = robot.perturbations.get("sensor_offset")
    own_reach = (own.high - own.low) / 2 if own else np.zeros(len(robot.sensors))
    fitted = {motion.sensors[each.column].name: i for i, each in enumerate(space.parameters) if each.column is not None}
    for sensor, least in zip(robot.sensors, own_reach.tolist(), strict=True):
        index = fitted.get(sensor.name)
        offset = sensor.scale * (robot.offsets.get(sensor.name, 0.0) if index is None else values[index])
        doubt = max(least, 0.0 if index is None else abs(sensor.scale) * (highs[index] - lows[index]) / 2)
        if offset or doubt:
            measured.setdefault("sensor_offset", {})[sensor.name] = float(f"{offset:.4g}")
            randomised.setdefault("sensor_offset", {})[sensor.name] = _range(offset - doubt, offset + doubt)
    return Perturbations(measured, randomised)


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) and value.isprintable() else repr(value)


def _table(values: dict[str, Any]) -> str:
    return "{\n" + "".join(f"    {_literal(key)}: {_literal(value)},\n" for key, value in values.items()) + "}"


def _reference(name: str, folder: Path) -> str:
    """From the new folder, so that the two can move together."""
    source, function = split_reference(name)
    if not source.endswith(".py"):
        return _literal(name)
    is_near = Path(source).drive == folder.drive
    path = Path(os.path.relpath(source, folder) if is_near else source)
    return f"str(HERE / {_literal(f'{path.as_posix()}:{function}')})"


def task_text(spec: EnvSpec, folder: Path, model: Path, delay_s: float, perturbations: Perturbations) -> str:
    """`model` is the fitted one's path from `folder`. Perturbations among the task's arguments are kept too."""
    given = {name: value for name, value in spec.args.items() if name in SETTINGS}
    left_out = (*SETTINGS, "randomised", "xml_file", BASE_CONTROLLER, FEATURE_FUNCTION)
    return _TEXT.format(
        original=_reference(spec.name, folder),
        arguments=_literal({name: value for name, value in spec.args.items() if name not in left_out}),
        model=_literal(model.as_posix()),
        delay_s=delay_s,
        measured=_table(given | perturbations.measured),
        randomised=_table(given | perturbations.randomised),
    )

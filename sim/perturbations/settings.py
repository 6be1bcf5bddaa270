"""How a real robot differs from its simulation. docs/own-robot.md describes each setting."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ..mjcf.names import mujoco_parts
from .amounts import Amount

MAX_DELAY_STEPS = 1000
_PUSH_SECONDS = 0.1
_PUSHES_PER_SECOND = 0.5
_GRAVITY = 9.81


class Setting(NamedTuple):
    parts: str  # what it has one value for each of: "sensors", "motors", "bodies", or "" for the whole task
    neutral: float = 0.0
    lowest: float = 0.0
    highest: float = 1e30
    needs_mujoco: bool = False


SETTINGS = {
    "action_delay": Setting("", highest=MAX_DELAY_STEPS),
    "sensor_delay": Setting("", highest=MAX_DELAY_STEPS),
    "sensor_noise": Setting("sensors"),
    "sensor_offset": Setting("sensors", lowest=-1e30),
    "sensor_resolution": Setting("sensors"),
    "motor_gain": Setting("motors", 1.0, -100, 100),
    "motor_offset": Setting("motors", 0.0, -2, 2),
    "motor_deadband": Setting("motors", highest=1),
    "jerk_penalty": Setting(""),
    "mass_scale": Setting("bodies", 1.0, 0.01, 100, needs_mujoco=True),
    "friction_scale": Setting("", 1.0, 0, 100, needs_mujoco=True),
    "push": Setting("", highest=100, needs_mujoco=True),
}
_DELAYS = ("action_delay", "sensor_delay")


class _Physics:
    """Changes to a MuJoCo model, each from the values that it was made with."""

    def __init__(self, model: Any, data: Any, period_s: float) -> None:
        self._model, self._data = model, data
        names = ("body_mass", "body_inertia", "geom_friction", "dof_frictionloss", "dof_damping")
        self._original = {name: getattr(model, name).copy() for name in names}
        self._moving_bodies = np.flatnonzero(model.body_weldid)
        self._push_steps, self._push_chance = max(round(_PUSH_SECONDS / period_s), 1), _PUSHES_PER_SECOND * period_s
        self._steps_left = 0

    def begin_episode(self, drawn: Mapping[str, np.ndarray]) -> None:
        model, original = self._model, self._original
        if "mass_scale" in drawn:
            model.body_mass[1:] = original["body_mass"][1:] * drawn["mass_scale"]
            model.body_inertia[1:] = original["body_inertia"][1:] * drawn["mass_scale"][:, None]
            mujoco.mj_setConst(model, self._data)
        if "friction_scale" in drawn:
            for name in ("geom_friction", "dof_frictionloss", "dof_damping"):
                getattr(model, name)[:] = original[name] * drawn["friction_scale"]
        self._data.xfrc_applied[:] = 0
        self._steps_left = 0

    def push(self, strength: float, rng: np.random.Generator) -> None:
        if self._steps_left:
            self._steps_left -= 1
            if not self._steps_left:
                self._data.xfrc_applied[:] = 0
        elif len(self._moving_bodies) and rng.random() < self._push_chance:
            body, heading = rng.choice(self._moving_bodies), rng.uniform(0, 2 * np.pi)
            force = strength * _GRAVITY * self._model.body_subtreemass[body]
            self._data.xfrc_applied[body, :2] = force * np.cos(heading), force * np.sin(heading)
            self._steps_left = self._push_steps


class Perturbation:
    """Sits between a controller and its environment. Every range is drawn afresh from each episode's seed."""

    def __init__(self, amounts: Mapping[str, Amount], interface: Interface, physics: _Physics | None) -> None:
        self._amounts, self._physics, self._heads = amounts, physics, Heads(interface.actions)
        self._neutral = np.array([channel.neutral for channel in interface.actions], np.float32)
        self._motors = self._heads.continuous
        self._changes_motors = any(SETTINGS[name].parts == "motors" for name in amounts)
        self._rng = np.random.default_rng()
        self._drawn: dict[str, np.ndarray] = {}
        self._actions: deque[np.ndarray] = deque()
        self._readings: deque[np.ndarray] = deque()
        self._last_action = self._neutral

    def begin_episode(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])  # apart from the environment's own stream
        self._drawn = {name: amount.draw(self._rng) for name, amount in self._amounts.items() if name not in _DELAYS}
        action_delay, sensor_delay = (
            int(self._rng.integers(amount.low[0], amount.high[0] + 1)) if (amount := self._amounts.get(name)) else 0
            for name in _DELAYS
        )
        self._actions = deque([self._neutral] * action_delay)
        self._readings = deque(maxlen=sensor_delay + 1)
        self._last_action = self._neutral
        if self._physics:
            self._physics.begin_episode(self._drawn)

    def actuate(self, action: np.ndarray) -> tuple[np.ndarray, float]:
        """What the motors do, and the penalty for jerk."""
        drawn, penalty, action = self._drawn, 0.0, action.copy()
        if "jerk_penalty" in drawn and len(self._motors):
            change = ((action - self._last_action) / self._heads.step)[self._motors]
            penalty, self._last_action = float(drawn["jerk_penalty"][0] * change.dot(change)) / len(change), action
        if self._physics and "push" in drawn:
            self._physics.push(drawn["push"][0], self._rng)
        self._actions.append(action)
        delayed = self._actions.popleft()
        return self._drive(delayed) if self._changes_motors else delayed, penalty

    def _drive(self, action: np.ndarray) -> np.ndarray:
        drawn, heads, motors = self._drawn, self._heads, self._motors
        effort = ((action - self._neutral) / heads.step)[motors]
        if "motor_deadband" in drawn:
            effort = effort * (np.abs(effort) >= drawn["motor_deadband"])
        effort = effort * drawn.get("motor_gain", 1.0) + drawn.get("motor_offset", 0.0)
        driven = action.copy()
        driven[motors] = self._neutral[motors] + effort * heads.step[motors]
        return np.minimum(np.maximum(driven, heads.low), heads.high)

    def sense(self, observation: np.ndarray) -> np.ndarray:
        drawn = self._drawn
        if "sensor_offset" in drawn:
            observation = observation + drawn["sensor_offset"]
        if "sensor_noise" in drawn:
            observation = observation + drawn["sensor_noise"] * self._rng.standard_normal(len(observation))
        if "sensor_resolution" in drawn:
            step = drawn["sensor_resolution"]
            observation = np.where(step > 0, np.rint(observation / np.where(step > 0, step, 1)) * step, observation)
        self._readings.append(observation)
        return self._readings[0].astype(np.float32)


def _settings_in_force(env: gym.Env, args: Mapping[str, Any]) -> dict[str, Any]:
    declared = env.get_wrapper_attr("perturbations") if env.has_wrapper_attr("perturbations") else None
    declared = declared if isinstance(declared, Mapping) else {}
    for name in declared.keys() - SETTINGS.keys():
        raise InputError(f"There is no perturbation '{name}'. {suggest(name, SETTINGS)}")
    return {name: value for name in SETTINGS if (value := args.get(name, declared.get(name))) is not None}


def perturbation_of(env: gym.Env, interface: Interface, args: Mapping[str, Any]) -> Perturbation | None:
    """From the environment's `perturbations` attribute, with the arguments on top. None if nothing would change."""
    model, data = mujoco_parts(env)
    parts = {
        "": ["all"],
        "sensors": [channel.name for channel in interface.observations],
        "motors": [channel.name for channel in interface.actions if not channel.discrete],
        "bodies": [model.body(body).name for body in range(1, model.nbody)] if model else [],
    }
    amounts = {}
    for name, value in _settings_in_force(env, args).items():
        setting = SETTINGS[name]
        if (setting.needs_mujoco and not model) or not parts[setting.parts]:
            lacking = "a MuJoCo environment" if setting.needs_mujoco else "a continuous action"
            raise InputError(f"{name} needs {lacking}. Leave it out.")
        amount = Amount(name, value, parts[setting.parts], setting.neutral, setting.lowest, setting.highest)
        if name in _DELAYS and (amount.low[0] % 1 or amount.high[0] % 1):
            raise InputError(f"{name} counts whole control steps, so it cannot be {value}.")
        if not amount.is_neutral:
            amounts[name] = amount
    changes_physics = any(SETTINGS[name].needs_mujoco for name in amounts)
    physics = _Physics(model, data, interface.period_us / 1e6 or model.opt.timestep) if changes_physics else None
    return Perturbation(amounts, interface, physics) if amounts else None

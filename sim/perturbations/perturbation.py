"""What lies between a controller and its simulation: imperfect motors, sensors and lines."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ..envs.simulation import Prepare, Simulation
from ..mjcf.readings import as_counts
from .actuators import Drivetrain
from .amounts import Amount
from .imu import counted_columns, gyro_scales
from .physics import ModelScaler, Pushes
from .settings import DELAYS, SETTINGS
from .signals import DelayLine, Draws

# An episode's random streams, apart from the environment's own and from each other.
_MAIN_STREAM, _PUSH_STREAM, _LOSS_STREAM = 1, 2, 3
_LOST_RUN_ODDS = np.array([16, 8, 4, 2, 1]) / 31  # of losing one sample, two in a row, and so on
_MEAN_LOST_RUN = float(_LOST_RUN_ODDS @ np.arange(1, 6))


def _stream(seed: int | None, number: int) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else [seed, number])


def _lost_runs(rng: np.random.Generator, share: float, shape: tuple[int, ...]) -> np.ndarray:
    """How many samples are lost before each one that arrives."""
    chance = share / (1 - share) / _MEAN_LOST_RUN
    return rng.choice(len(_LOST_RUN_ODDS) + 1, shape, p=[1 - chance, *(chance * _LOST_RUN_ODDS)])


class Perturbation:
    """Every range is drawn afresh from each episode's seed. Arrays have a row for each copy."""

    def __init__(
        self, amounts: Mapping[str, Amount], env: gym.Env, interface: Interface, simulation: Simulation, copies: int
    ) -> None:
        sensors, actions = len(interface.sensors), len(interface.actions)
        self.loses_samples = "lost_samples" in amounts
        self._amounts = amounts
        self._drawn = {name: np.zeros((copies, len(each.low))) for name, each in amounts.items() if name not in DELAYS}
        self._heads = Heads(interface.actions)
        self._neutral = np.array([channel.neutral for channel in interface.actions], np.float32)
        self._changes_efforts = bool(amounts.keys() & {"motor_deadband", "motor_gain", "motor_offset"})
        has_drivetrain = bool(amounts.keys() & {"battery_sag", "motor_backlash"})
        self._drivetrain = Drivetrain(env, interface, simulation.joint_states, copies) if has_drivetrain else None
        self._changes_model = any(SETTINGS[name].needs_mujoco for name in amounts)
        self._last_actions = np.zeros((copies, actions), np.float32)
        self._action_line = self._delay_line("action_delay", copies, actions)
        self._sensor_line = self._delay_line("sensor_delay", copies, sensors)
        self._sensor_delays = np.zeros(copies, int)
        self._noise = Draws(copies, sensors) if "sensor_noise" in amounts else None
        self._gyro_scales = gyro_scales(env, interface)
        self._gyro_biases = np.zeros((copies, sensors))
        self._counted_columns = counted_columns(env, interface)
        self._losses = Draws(copies, 1)
        self._pushes = (
            Pushes(simulation.applied_forces, copies, interface.period_us / 1e6) if "push" in amounts else None
        )
        self._scalers: dict[int, ModelScaler] = {}  # by the model's id

    def _delay_line(self, name: str, copies: int, channels: int) -> DelayLine | None:
        return DelayLine(copies, channels, int(self._amounts[name].high[0])) if name in self._amounts else None

    def _draw_delay(self, name: str, rng: np.random.Generator, share: float) -> int:
        amount = self._amounts.get(name)
        return round(share * int(rng.integers(amount.low[0], amount.high[0] + 1))) if amount else 0

    def begin_episode(self, copy: int, seed: int | None, share: float) -> Prepare | None:
        """Returns what the simulation must do to its model first. A `share` below 1 makes each perturbation smaller."""
        rng = _stream(seed, _MAIN_STREAM)
        for name, drawn in self._drawn.items():
            drawn[copy] = self._amounts[name].draw(rng, share)
        if "gyro_bias" in self._drawn:
            largest = self._drawn["gyro_bias"][copy] * self._gyro_scales
            self._gyro_biases[copy] = rng.uniform(-largest, largest)
        if self._action_line:
            self._action_line.fill(copy, self._draw_delay("action_delay", rng, share), self._neutral)
        self._sensor_delays[copy] = self._draw_delay("sensor_delay", rng, share)
        self._last_actions[copy] = self._neutral
        if self._drivetrain:
            self._drivetrain.begin_episode(copy)
        if self._noise:
            self._noise.begin(copy, rng.standard_normal)
        if self.loses_samples:
            lost_share = self._drawn["lost_samples"][copy, 0]
            self._losses.begin(copy, partial(_lost_runs, _stream(seed, _LOSS_STREAM), lost_share))
        return partial(self._change_model, copy, seed) if self._changes_model else None

    def _change_model(self, copy: int, seed: int | None, model: Any, data: Any) -> None:
        if id(model) not in self._scalers:
            self._scalers[id(model)] = ModelScaler(model)
        scaler = self._scalers[id(model)]
        if "mass_scale" in self._drawn:
            scaler.scale_masses(self._drawn["mass_scale"][copy], data)
        if "friction_scale" in self._drawn:
            scaler.scale_friction(self._drawn["friction_scale"][copy, 0])
        if self._pushes:
            self._pushes.begin_episode(copy, model, self._drawn["push"][copy, 0], _stream(seed, _PUSH_STREAM))

    def hold_until_actions_arrive(self, copy: int, places: Mapping[int, float]) -> None:
        """At an episode's start: fill the delay with these actions, by their motor, in place of the neutral ones."""
        if self._action_line:
            self._action_line.refill(copy, list(places), list(places.values()))

    def count_lost_samples(self, copies: np.ndarray) -> np.ndarray:
        """Before the next one that arrives."""
        return self._losses.next(copies)[:, 0].astype(int)

    def actuate(self, copies: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What the motors do, and any penalty for jerk."""
        penalties, motors = None, self._heads.continuous
        if "jerk_penalty" in self._drawn and len(motors):
            changes = ((actions - self._last_actions[copies]) / self._heads.step)[:, motors]
            penalties = self._drawn["jerk_penalty"][copies, 0] * np.square(changes).sum(axis=1) / len(motors)
            self._last_actions[copies] = actions
        if self._pushes:
            self._pushes.step(copies)
        if self._action_line:
            actions = self._action_line.pass_through(copies, actions)
        if self._changes_efforts:
            actions = self._drive(copies, actions)
        if self._drivetrain:
            actions = self._transmit(self._drivetrain, copies, actions)
        return actions, penalties

    def _drive(self, copies: np.ndarray, actions: np.ndarray) -> np.ndarray:
        drawn, heads, motors = self._drawn, self._heads, self._heads.continuous
        efforts = ((actions - self._neutral) / heads.step)[:, motors].astype(float)
        if "motor_deadband" in drawn:
            efforts[np.abs(efforts) < drawn["motor_deadband"][copies]] = 0
        if "motor_gain" in drawn:
            efforts *= drawn["motor_gain"][copies]
        if "motor_offset" in drawn:
            efforts += drawn["motor_offset"][copies]
        driven = actions.copy()
        driven[:, motors] = self._neutral[motors] + efforts * heads.step[motors]
        return np.minimum(np.maximum(driven, heads.low), heads.high)

    def _transmit(self, drivetrain: Drivetrain, copies: np.ndarray, actions: np.ndarray) -> np.ndarray:
        heads = self._heads
        driven = actions[:, heads.continuous]
        if "battery_sag" in self._drawn:
            driven = drivetrain.sagged(copies, driven, self._drawn["battery_sag"][copies])
        if "motor_backlash" in self._drawn:
            driven = drivetrain.through_gears(copies, driven, self._drawn["motor_backlash"][copies])
        transmitted = actions.copy()
        transmitted[:, heads.continuous] = driven
        return np.minimum(np.maximum(transmitted, heads.low), heads.high)

    def sense_first(self, copy: int, readings: np.ndarray) -> np.ndarray:
        """The first sample of an episode, as one row. It also fills the sensors' delay."""
        rows = self._distort(np.array([copy]), readings[None])
        if self._sensor_line:
            self._sensor_line.fill(copy, self._sensor_delays[copy], rows[0])
        return rows

    def sense(self, copies: np.ndarray, readings: np.ndarray) -> np.ndarray:
        rows = self._distort(copies, readings)
        return self._sensor_line.pass_through(copies, rows) if self._sensor_line else rows

    def _distort(self, copies: np.ndarray, readings: np.ndarray) -> np.ndarray:
        drawn = self._drawn
        if "sensor_offset" in drawn:
            readings = readings + drawn["sensor_offset"][copies]
        if "gyro_bias" in drawn:
            readings = readings + self._gyro_biases[copies]
        if self._noise:
            readings = readings + drawn["sensor_noise"][copies] * self._noise.next(copies)
        if "sensor_resolution" in drawn:
            steps = drawn["sensor_resolution"][copies]
            readings = np.where(steps > 0, np.rint(readings / np.where(steps > 0, steps, 1)) * steps, readings)
        if len(self._counted_columns):
            readings[:, self._counted_columns] = as_counts(readings[:, self._counted_columns])
        return readings.astype(np.float32, copy=False)

"""An MJCF model and a reward as a Gymnasium environment."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.errors import InputError, suggest
from ...runtime.files import StrPath
from ...runtime.interface.front_end import FrontEnd
from .model import Source, action_names, load_model, sources_of, substeps_for

Named = dict[str, float]
COUNTER_WRAP = 65536  # an encoder's counter has 16 bits, with a sign
_START_NOISE = 0.01
_PICTURE = (360, 480)


def _chosen(sources: list[Source], names: Sequence[str] | None, encoders: Mapping[str, float]) -> list[Source]:
    by_name = {source.channel.name: source for source in sources}
    for name in (*(names or ()), *encoders):
        if name not in by_name:
            raise InputError(f"The model has no channel '{name}'. {suggest(name, by_name)}")
    for name, counts in encoders.items():
        if by_name[name].channel.unit != "rad" or not counts >= 1:
            raise InputError(f"An encoder needs a hinge's angle and its counts in a turn, not '{name}' and {counts}.")
    return sources if names is None else [by_name[name] for name in names]


def _nudge(model: Any, data: Any, rng: np.random.Generator) -> None:
    mujoco.mj_integratePos(model, data.qpos, rng.uniform(-_START_NOISE, _START_NOISE, model.nv), 1.0)
    data.qvel += rng.uniform(-_START_NOISE, _START_NOISE, model.nv)


class MujocoTask(gym.Env):
    """The model's sensors, or else its joints, are the observation, and its actuators are the action.

    `reward(observation, action)`, `terminated(observation)` and `succeeded(observation)` take dicts by channel name,
    and the observation is the one after the action. `observe` picks channels. `encoders` turns angles into the counts
    of a 16-bit counter, given the counts in a turn. An episode starts at the first keyframe, if there is one, and
    `start(model, data, rng)` may change that.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        model: StrPath,
        reward: Callable[[Named, Named], float],
        terminated: Callable[[Named], bool] | None = None,
        *,
        hz: float = 50.0,
        max_episode_steps: int = 1000,
        observe: Sequence[str] | None = None,
        encoders: Mapping[str, float] | None = None,
        front_end: FrontEnd | None = None,
        safe_action: Any = None,
        perturbations: Mapping[str, Any] | None = None,
        start: Callable[[Any, Any, np.random.Generator], object] | None = None,
        succeeded: Callable[[Named], bool] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.model = load_model(Path(model))
        self.data = mujoco.MjData(self.model)
        self._substeps, encoders = substeps_for(self.model, hz), encoders or {}
        sources = _chosen(sources_of(self.model), observe, encoders)
        self.observation_names = [source.channel.name for source in sources]
        self.observation_units = ["count" if each.channel.name in encoders else each.channel.unit for each in sources]
        self.action_names = action_names(self.model)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(sources),), np.float32)
        self.action_space = gym.spaces.Box(*self.model.actuator_ctrlrange.T.astype(np.float32))
        self.dt, self.max_episode_steps, self.render_mode = 1 / hz, max_episode_steps, render_mode
        self.front_end, self.safe_action, self.perturbations = front_end, safe_action, perturbations
        self._readers = [
            (
                source.channel.name,
                getattr(self.data, source.array),
                source.address,
                encoders.get(source.channel.name, 0),
            )
            for source in sources
        ]
        self._reward, self._terminated, self._succeeded, self._start = reward, terminated, succeeded, start
        self._steps = 0
        self._renderer: Any = None

    def _read(self) -> Named:
        if self.model.nsensor:  # a step leaves the sensors as they were before it
            mujoco.mj_forward(self.model, self.data)
        readings = {}
        for name, array, index, counts in self._readers:
            value = array.item(index)
            if counts and math.isfinite(value):
                value = (round(value * counts / math.tau) + COUNTER_WRAP / 2) % COUNTER_WRAP - COUNTER_WRAP / 2
            readings[name] = value
        return readings

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0 if self.model.nkey else -1)
        (self._start or _nudge)(self.model, self.data, self.np_random)
        self._steps = 0
        return np.array(list(self._read().values()), np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self._substeps)
        self._steps += 1
        readings = self._read()
        try:
            reward = self._reward(readings, dict(zip(self.action_names, self.data.ctrl.tolist(), strict=True)))
            terminated = bool(self._terminated and self._terminated(readings))
        except KeyError as error:
            raise InputError(
                f"The task asks for {error}. Its channels are {self.observation_names} and {self.action_names}."
            ) from None
        truncated = self._steps >= self.max_episode_steps
        info = {"is_success": bool(self._succeeded(readings))} if self._succeeded and (terminated or truncated) else {}
        return np.array(list(readings.values()), np.float32), reward, terminated, truncated, info

    def render(self) -> Any:
        self._renderer = self._renderer or mujoco.Renderer(self.model, *_PICTURE)
        self._renderer.update_scene(self.data, 0 if self.model.ncam else -1)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None

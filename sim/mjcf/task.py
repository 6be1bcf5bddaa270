"""An MJCF model and a reward as a Gymnasium environment."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.files import StrPath
from ...runtime.interface.front_end import FrontEnd
from .controls import controls_of
from .functions import TaskFunctions
from .model import load_model, substeps_for
from .readings import Readout
from .start import fill_histories, fill_targets, nudge

Named = dict[str, Any]  # by channel name: floats, or with `batched` arrays that have an entry for each copy
_PICTURE = (360, 480)


class MujocoTask(gym.Env):
    """The model's sensors, or else its joints, are the observation, and its actuators are the action.

    `reward(observation, action)`, `terminated(observation)` and `succeeded(observation)` take dicts by channel name,
    and the observation is the one after the action. With `batched` their values are arrays, so one call serves many
    copies. `observe` picks channels, and `truth` names more that only those functions get. `encoders` turns angles
    into the counts of a 16-bit counter, given the counts in a turn. An episode starts at the first keyframe, if there
    is one, and `start(model, data, rng)` may change that.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        model: StrPath,
        reward: Callable[[Named, Named], Any],
        terminated: Callable[[Named], Any] | None = None,
        *,
        batched: bool = False,
        hz: float = 50.0,
        max_episode_steps: int = 1000,
        observe: Sequence[str] | None = None,
        truth: Sequence[str] = (),
        encoders: Mapping[str, float] | None = None,
        front_end: FrontEnd | None = None,
        safe_action: Any = None,
        trips: Sequence[Any] = (),
        perturbations: Mapping[str, Any] | None = None,
        start: Callable[[Any, Any, np.random.Generator], object] | None = None,
        succeeded: Callable[[Named], Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.model = load_model(Path(model))
        self.data = mujoco.MjData(self.model)
        self.dt = 1 / hz if hz else 0.0
        self.substeps = substeps_for(self.model, hz)
        self.max_episode_steps = max_episode_steps
        self.front_end = front_end
        self.safe_action = safe_action
        self.trips = trips
        self.perturbations = perturbations
        self.render_mode = render_mode

        self.readout = Readout(self.model, observe=observe, truth=truth, encoders=encoders or {})
        self.observation_names = [channel.name for channel in self.readout.observed]
        self.observation_units = [channel.unit for channel in self.readout.observed]
        self.truth_names = [channel.name for channel in self.readout.true]
        controls = controls_of(self.model)
        self.action_names = [control.name for control in controls]
        self._rests = np.array([control.rest or 0.0 for control in controls])
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.observation_names),), np.float32)
        self.action_space = gym.spaces.Box(*self.model.actuator_ctrlrange.T.astype(np.float32))
        self.functions = TaskFunctions(
            reward=reward,
            terminated=terminated,
            succeeded=succeeded,
            start=start or nudge,
            batched=batched,
            channel_names=self.observation_names + self.truth_names,
            action_names=self.action_names,
        )
        self._values = np.zeros((1, len(self.functions.channel_names)))
        self._steps = 0
        self._renderer: Any = None

    @property
    def truth(self) -> np.ndarray:
        """The latest values of the true channels."""
        return self._values[0, len(self.observation_names) :]

    def verdict(self) -> dict[str, Any]:
        """The `info` of an episode that ends now."""
        return self.functions.verdict(self._values)

    def _observe(self) -> np.ndarray:
        if self.model.nsensor:  # a step leaves the sensors as they were before it
            mujoco.mj_forward(self.model, self.data)
        self._values = self.readout.read(self.data)
        return self._values[0, : len(self.observation_names)].astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0 if self.model.nkey else -1)
        self.functions.start(self.model, self.data, self.np_random)
        if self.model.na:
            fill_targets(self.model, self.data)
        if self.model.nhistory:
            fill_histories(self.model, self.data, self._rests)
        self._steps = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self.substeps)
        self._steps += 1
        observation = self._observe()
        rewards, terminated = self.functions.evaluate(self._values, self.data.ctrl[None])
        truncated = self._steps >= self.max_episode_steps
        info = self.verdict() if terminated[0] or truncated else {}
        return observation, rewards.item(), terminated.item(), truncated, info

    def render(self) -> Any:
        self._renderer = self._renderer or mujoco.Renderer(self.model, *_PICTURE)
        self._renderer.update_scene(self.data, 0 if self.model.ncam else -1)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None

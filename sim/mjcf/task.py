"""An MJCF model and a reward as a Gymnasium environment."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import FrontEnd
from ...runtime.interface.set_points import SetPoint, require_set_points
from ...runtime.set_point_schedule import HOLD_SECONDS, SetPointSchedule
from ...runtime.task_inputs import TaskInputs
from ..envs.curriculum import Curriculum
from ..envs.spaces import action_channels
from .controls import controls_of
from .fitted import fit_in_force
from .frames import with_frame_sensors
from .functions import TaskFunctions
from .judge import SimulationJudge
from .model import all_sources, load_model, sources_of, substeps_for
from .names import channels_under
from .readings import Readout
from .servos import action_space_of, for_each_servo
from .start import fill_histories, fill_targets, nudge, read_accelerometers_as_held

Named = dict[str, Any]  # by channel name: floats, or with `batched` arrays that have an entry for each copy
_PICTURE = (360, 480)
_ONLY_COPY = np.array([0])
_ONE_PERIOD = np.array([1])


class MujocoTask(gym.Env):
    """The model's sensors, or else its joints, and any set-points are the observation. Its actuators are the action.

    `reward(observation, action)`, `terminated(observation)` and `succeeded(observation)` take dicts by channel name,
    and the observation is the one after the action, with the set-points that the action was chosen under and the
    front end's features. With `batched` their values are arrays, so one call serves many copies. The reward is a
    number, or a dict of named terms.

    `observe` picks channels, and `truth` names more that only those functions and the critic get. `encoders` turns
    angles into the counts of a 16-bit counter, given the counts in a turn, and `counts` turns other sensors into those
    of a 16-bit converter, given the counts in their unit. `action_span` keeps position servos that near their rest, and
    with `action_step` a policy moves their targets by at most that in a period. `step` always takes whole targets.

    An episode starts at the first keyframe, if there is one, and `start(model, data, rng)` may change that. Set-points
    change about every `set_point_seconds`. `draw_set_points(model, data, rng)` may choose them, by name, with a `data`
    of its own.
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
        counts: Mapping[str, float] | None = None,
        front_end: FrontEnd | None = None,
        set_points: Sequence[SetPoint] = (),
        set_point_seconds: float = HOLD_SECONDS,
        draw_set_points: Callable[[Any, Any, np.random.Generator], Mapping[str, float]] | None = None,
        action_span: float | Mapping[str, float] | None = None,
        action_step: float | Mapping[str, float] | None = None,
        safe_action: Any = None,
        trips: Sequence[Any] = (),
        perturbations: Mapping[str, Any] | None = None,
        curriculum: Curriculum | None = None,
        start: Callable[[Any, Any, np.random.Generator], object] | None = None,
        succeeded: Callable[[Named], Any] | None = None,
        render_mode: str | None = None,
    ) -> None:
        require_set_points(set_points)
        if curriculum is not None and not isinstance(curriculum, Curriculum):
            raise InputError(f"curriculum must be a Curriculum(...), not {curriculum!r}.")
        tracked = [each.tracks for each in set_points if each.tracks]
        self.fit = fit_in_force()
        self.model_path = Path(self.fit.model if self.fit else model)
        self.model, self.readout = _load(self.model_path, observe, truth, tracked, encoders or {}, counts or {})
        self.data = mujoco.MjData(self.model)
        self.dt = 1 / hz if hz else 0.0
        self.substeps = substeps_for(self.model, hz)
        self.max_episode_steps = max_episode_steps
        self.front_end = front_end
        self.set_points = tuple(set_points)
        self.set_point_seconds = set_point_seconds
        self.action_span = action_span
        self.safe_action = safe_action
        self.trips = trips
        self.perturbations = self.fit.on_top_of(perturbations) if self.fit else perturbations
        self.curriculum = curriculum
        self.render_mode = render_mode

        observed = [*self.readout.observed, *set_points]
        self.observation_names = [channel.name for channel in observed]
        self.observation_units = [channel.unit for channel in observed]
        self.truth_names = [channel.name for channel in self.readout.true]
        for name in {each.name for each in set_points} & {*self.truth_names}:
            raise InputError(f"The set-point '{name}' has the name of another channel. Rename it.")
        controls = controls_of(self.model)
        self.action_names = [control.name for control in controls]
        self._rests = np.array([control.rest or 0.0 for control in controls])
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(observed),), np.float32)
        self.action_space = action_space_of(controls, action_span)
        self.action_steps = for_each_servo("action_step", action_step, controls)

        self._inputs = self._interface_of_inputs()
        self.functions = TaskFunctions(
            reward=reward,
            terminated=terminated,
            succeeded=succeeded,
            start=start or nudge,
            batched=batched,
            channel_names=self.observation_names + self.truth_names,
            feature_names=TaskInputs(self._inputs).feature_names if self._inputs else [],
            action_names=self.action_names,
        )
        self._judge = self.make_judge(1)
        self._finds_gravity = any(hasattr(feature, "accel") for feature in getattr(front_end, "features", ()))
        self._own_draw = draw_set_points
        self._scratch_data = mujoco.MjData(self.model) if draw_set_points else None
        self._schedule = SetPointSchedule(
            self.set_points, 1, period_s=self.dt, hold_seconds=set_point_seconds, draw=self.draw_set_points
        )
        self.readout_row = np.zeros(len(self.readout.observed) + len(self.readout.true))  # the latest
        self._steps = 0
        self._renderer: Any = None

    def _interface_of_inputs(self) -> Interface | None:
        """That of the set-points and the features that the functions get, if there are any."""
        if not self.set_points and self.front_end is None and not self.action_steps:
            return None
        sensors = tuple(self.readout.observed)
        interface = Interface(sensors, tuple(action_channels(self, sensors)), round(self.dt * 1e6))
        with suppress(InputError):  # it may read a wrapper's channels. If not, making the task's interface says so
            interface = replace(interface, front_end=self.front_end)
        if self.action_steps:
            interface = interface.with_action_steps(self.action_steps)
        return interface.with_set_points(self.set_points)

    def make_judge(self, copies: int) -> SimulationJudge:
        return SimulationJudge(self.functions, self._inputs, copies)

    @property
    def truth(self) -> np.ndarray:
        """The latest values of the true channels."""
        return self.readout_row[len(self.readout.observed) :]

    def verdict(self) -> dict[str, Any]:
        """The `info` of an episode that ends now."""
        return self._judge.verdict(0)

    def steer(self, values: Mapping[str, float]) -> None:
        """Holds these set-points from the next step on, and through resets. Any others go on being drawn."""
        self._schedule.steer(values)

    def draw_set_points(self, rng: np.random.Generator) -> Mapping[str, float]:
        """Those that the task chooses itself."""
        if self._own_draw is None:
            return {}
        mujoco.mj_resetDataKeyframe(self.model, self._scratch_data, 0 if self.model.nkey else -1)
        return self._own_draw(self.model, self._scratch_data, rng)

    def _read(self, *, as_held: bool = False) -> None:
        if self.model.nsensor:  # a step leaves the sensors as they were before it
            mujoco.mj_forward(self.model, self.data)
        if as_held:
            read_accelerometers_as_held(self.model, self.data)
        self.readout_row = self.readout.read(self.data)[0]
        self._judge.set_points[:] = self._schedule.values

    def _observation(self) -> np.ndarray:
        return np.concatenate(
            [self.readout_row[: len(self.readout.observed)], self._schedule.values[0]], dtype=np.float32
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0 if self.model.nkey else -1)
        self.functions.start(self.model, self.data, self.np_random)
        if self.model.na:
            fill_targets(self.model, self.data)
        if self.model.nhistory:
            fill_histories(self.model, self.data, self._rests)
        if self.set_points:
            own_seed = int(self.np_random.integers(2**31)) if seed is None else seed
            self._schedule.begin(0, own_seed, time_limit=self.max_episode_steps)
        self._steps = 0
        self._read(as_held=self._finds_gravity)
        self._judge.begin(0, self.readout_row)
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self.substeps)
        self._steps += 1
        self._read()
        rewards, terms, terminated = self._judge.step(_ONLY_COPY, self.readout_row[None], self.data.ctrl[None])
        truncated = self._steps >= self.max_episode_steps
        info = self.verdict() if terminated[0] or truncated else {}
        if terms:
            info["reward_terms"] = dict(zip(terms.names, terms.values[0].tolist(), strict=True))
        if self.set_points:
            self._schedule.advance(_ONLY_COPY, _ONE_PERIOD)
        return self._observation(), rewards.item(), terminated.item(), truncated, info

    def render(self) -> Any:
        self._renderer = self._renderer or mujoco.Renderer(self.model, *_PICTURE)
        self._renderer.update_scene(self.data, 0 if self.model.ncam else -1)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None


def _load(
    path: Path,
    observe: Sequence[str] | None,
    truth: Sequence[str],
    tracked: Sequence[str],
    encoders: Mapping[str, float],
    counts: Mapping[str, float],
) -> tuple[Any, Readout]:
    """The model, with the sensors that the channels need, and their readout."""
    model = load_model(path)
    if observe is None:
        observe = [source.channel.name for source in sources_of(model)]
    known = {source.channel.name: source for source in all_sources(model)}
    model = with_frame_sensors(
        model, path, [name for name in (*observe, *truth, *tracked) if not channels_under(name, known)]
    )
    known = {source.channel.name: source for source in all_sources(model)}
    truth = [*truth, *(name for name in tracked if name in known)]  # any other may be a feature
    return model, Readout(model, observe=observe, truth=truth, encoders=encoders, counts=counts)

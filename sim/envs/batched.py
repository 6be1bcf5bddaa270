"""The batched environment: many copies of a task, on arrays. Every simulation in hdedge goes through it."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from ...common.failures import ends_at_goal
from ...common.user_controller import UserController
from ...runtime.errors import InputError, NotFiniteError
from ...runtime.features import FeatureBatch
from ...runtime.interface.channels import Interface
from ..mjcf.batch import MujocoBatch, steps_on_batch
from ..perturbations.perturbation import Perturbation
from ..perturbations.settings import amounts_for
from .curriculum import FULL_RANGES, Curriculum
from .global_random import global_streams_restored, seed_global_streams
from .gym_loop import GymLoop
from .layers import declared, is_real_robot
from .make import make_env
from .reward_terms import RewardTerms, TermSums
from .simulation import RawStep, Simulation
from .spaces import interface_of
from .spec import BASE_CONTROLLER, EnvSpec
from .steering import SimulatedSteering, TrackingErrors
from .time_limit import time_limit_of

FALLBACK_TIME_LIMIT = 5000  # steps, for an environment that states no limit


@dataclass(frozen=True)
class Episode:
    """An episode that has ended."""

    total_reward: float
    length: int  # the steps that were taken, without one that was unstable
    failed: bool  # by the task's own verdict, or else because it ended early
    unstable: bool
    reached_goal: bool = False  # the task gave no verdict, and its rewards show that ending early was the aim
    score: float = 0.0  # the `episode_score` in its last info, or else the return
    tracking_error: dict[str, float] = field(default_factory=dict)  # each set-point's mean absolute error
    reward_terms: dict[str, float] = field(default_factory=dict)  # the sum of each, if the reward names its terms


class Step(NamedTuple):
    """One step of some copies, with a row for each. A copy whose episode has ended needs a reset."""

    observations: np.ndarray  # as a robot would report them: flat, finite float32, with any perturbation
    features: np.ndarray  # what the task's front end makes of them, and what actors read
    truth: np.ndarray  # channels for the reward and a critic, never for an actor
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    unstable: np.ndarray  # MuJoCo restarted the simulation: the episode is cut, and this row means nothing
    episodes: dict[int, Episode]  # those that ended, by their copy


class BatchedEnv:
    """Copies of the task that `spec` names, with its set-points, perturbations, base controller and front end.

    An episode depends on its seed, its actions and the `progress` at its reset alone, whichever copy plays it and
    whatever the others do. `observations`, `features`, `truth` and `elapsed` hold each copy's latest sample.
    """

    def __init__(
        self,
        spec: EnvSpec,
        copies: int,
        *,
        template: gym.Env | None = None,
        features_of: Interface | None = None,
        live: bool = False,
        render_mode: str | None = None,
    ) -> None:
        """`template` is the task, if the caller has made it already, and is closed with this.

        `features_of` is an interface whose front end takes the place of the task's own.
        With `live`, `env` is the first copy itself, for a viewer to show. Otherwise it may only describe the copies.
        """
        self.spec = spec
        self.copies = copies
        with ExitStack() as stack:
            stack.enter_context(global_streams_restored())
            self.env = template or make_copy(spec, 0, render_mode)
            stack.callback(self.env.close)
            self._own_interface = own = interface_of(self.env)
            if steps_on_batch(self.env) and not live:
                self._simulation: Simulation = MujocoBatch(self.env, copies)
            else:
                envs = [self.env]
                for copy in range(1, copies):
                    envs.append(make_copy(spec, copy))
                    stack.callback(envs[-1].close)
                self._simulation = GymLoop(envs, own)
            amounts = amounts_for(self.env, own, spec.args)
            self._perturbation = Perturbation(amounts, self.env, own, self._simulation, copies) if amounts else None
            base = spec.args.get(BASE_CONTROLLER)
            self._bases = [UserController(base, own) for _ in range(copies)] if base else []
            self.interface = own.with_base_action_inputs() if base else own
            self._front_end = FeatureBatch(features_of or self.interface, copies)
            truth_names = list(getattr(self.env.unwrapped, "truth_names", ()))
            self._set_up_steering(truth_names)
            self._closing = stack.pop_all()

        self._is_real_robot = is_real_robot(self.env)
        self._stated_limit = time_limit_of(self.env)
        self.time_limit = self._stated_limit or FALLBACK_TIME_LIMIT
        self.observations = np.zeros((copies, len(self.interface.observations)), np.float32)
        self.features = np.zeros((copies, self._front_end.interface.feature_count), np.float32)
        self.truth_names = tuple(truth_names)
        self.truth = np.zeros((copies, len(truth_names)), np.float32)
        self.elapsed = np.ones(copies, int)  # periods since the sample before; above 1 after lost ones
        self.periods = np.zeros(copies, int)  # of each copy's episode so far
        self._lost = np.zeros(copies, int)
        self._returns = np.zeros(copies)
        self._was_rewarded = np.zeros(copies, bool)
        self._term_sums = TermSums(copies)
        self._sensor_count = len(own.sensors)
        curriculum = declared(self.env, "curriculum")
        self.curriculum = curriculum if isinstance(curriculum, Curriculum) else FULL_RANGES
        self.progress = 1.0

    def _set_up_steering(self, truth_names: Sequence[str]) -> None:
        own = self._own_interface
        fixed = self.spec.fixed_set_points
        self._steering = None
        self._tracking = None
        if own.set_points:
            self._steering = SimulatedSteering(self.env, own, self._simulation, self.copies, fixed)
        elif fixed:
            raise InputError(f"{self.spec.name} has no set-points. Leave out --set-point.")
        if any(set_point.tracks for set_point in own.set_points):
            features = self._front_end.interface.feature_names
            self._tracking = TrackingErrors(own, [*own.names[0], *truth_names, *features], self.copies)
            self._exact_readings = np.zeros((self.copies, len(own.observations)), np.float32)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()

    def set_progress(self, share: float) -> None:
        """How much of a training run has gone by, from 0 to 1, for the curriculum of later episodes."""
        self.progress = share

    def steer(self, values: Mapping[str, float]) -> None:
        """Holds these set-points in every copy: at once, whatever their rate, and until the next call.

        Those that are not named go on being drawn.
        """
        if not self._steering:
            if values:
                raise InputError(f"{self.spec.name} has no set-points to steer.")
            return
        self._steering.steer(values)
        set_points = self._steering.values
        self.observations[:, self._own_interface.set_point_columns] = set_points
        if self._front_end.interface.set_points:
            self.features[:, -set_points.shape[1] :] = set_points

    def reset(self, copy: int, seed: int | None) -> None:
        """Start an episode on one copy."""
        copies, perturbation = np.array([copy]), self._perturbation
        if seed is not None:
            seed_global_streams(seed)
        shares = self.curriculum.at(self.progress)
        prepare = perturbation.begin_episode(copy, seed, shares.perturbations) if perturbation else None
        if self._steering:
            self._steering.begin(copy, seed, time_limit=self.time_limit, share=shares.set_points)
        if self._tracking:
            self._tracking.begin(copy)
        if self._bases:
            self._bases[copy].reset()
        readings, self.truth[copy] = self._simulation.reset(copy, seed, prepare)
        self._own_interface.check_finite(readings)
        self.periods[copy] = self._lost[copy] = self._returns[copy] = 0
        self._was_rewarded[copy] = False
        self.elapsed[copy] = 1
        self._front_end.reset(copies)
        self._term_sums.begin(copy)
        if perturbation:
            readings[: self._sensor_count] = perturbation.sense_first(copy, readings[: self._sensor_count])[0]
        self._take_sample(copies, readings[None])

    def step(self, copies: np.ndarray, actions: np.ndarray) -> Step:
        """Advance `copies`, an ascending array, with a row of flat actions for each."""
        self._front_end.acted(copies, actions)
        steering = self._steering
        set_points = steering.tell(copies) if steering else None
        raw = self._advance(copies, actions)
        if self._perturbation and self._perturbation.loses_samples:
            self._hold_through_lost_samples(copies, actions, raw, self._perturbation.count_lost_samples(copies))
        if self._is_real_robot:
            self._follow_the_robot(copies)
        if steering:
            steering.advance(copies, self.elapsed[copies])
        observations, features = self._take_sample(copies, raw.readings)
        if self._tracking and set_points is not None:
            measured = np.concatenate([self._exact_readings[copies], raw.truth, features], axis=1)
            self._tracking.add(copies, set_points, measured, raw.unstable)
        self.truth[copies] = raw.truth
        self._returns[copies] += raw.rewards
        ended_rows = (raw.terminated | raw.truncated).nonzero()[0].tolist()
        episodes = {int(copies[row]): self._finish(int(copies[row]), row, raw) for row in ended_rows}
        return Step(
            observations, features, raw.truth, raw.rewards, raw.terminated, raw.truncated, raw.unstable, episodes
        )

    def hold_until_actions_arrive(self, copy: int, places: Mapping[int, float]) -> None:
        """After a reset: these servos stay at these places while the first action is delayed, as a board's do."""
        if self._perturbation:
            self._perturbation.hold_until_actions_arrive(copy, places)

    def final_info(self, copy: int) -> dict[str, Any]:
        """The last `info` of a copy whose episode has ended."""
        return self._simulation.final_info(copy)

    def _advance(self, copies: np.ndarray, actions: np.ndarray) -> RawStep:
        """One control period."""
        perturbation, penalties = self._perturbation, None
        if perturbation:
            actions, penalties = perturbation.actuate(copies, actions)
        raw = self._simulation.step(copies, actions)
        periods = self.periods[copies] + 1
        self.periods[copies] = periods
        if periods.max() >= self.time_limit:
            self._cut_at_time_limit(raw, periods >= self.time_limit)
        if raw.unstable.any():
            raw.readings[raw.unstable] = self.observations[copies[raw.unstable], : raw.readings.shape[1]]
            raw.truth[raw.unstable] = raw.rewards[raw.unstable] = 0
            if raw.terms:
                raw.terms.values[raw.unstable] = 0
            raw.terminated[raw.unstable] = False
            raw.truncated[raw.unstable] = True
        self._own_interface.check_finite(raw.readings)
        if not math.isfinite(raw.rewards.sum()):
            row = np.isfinite(raw.rewards).argmin()
            raise NotFiniteError(
                f"The reward is {raw.rewards[row]} at step {periods[row]} of an episode. Make it finite."
            )
        self._was_rewarded[copies[raw.rewards != 0]] = True
        if penalties is not None:
            penalties[raw.unstable] = 0
            raw.rewards[:] -= penalties
        if raw.terms:
            self._term_sums.add(copies, raw.terms)
            if penalties is not None:
                self._term_sums.add(copies, RewardTerms(("jerk_penalty",), -penalties[:, None]))
        if self._tracking:
            self._exact_readings[copies] = raw.readings
        if perturbation:
            sensors = raw.readings[:, : self._sensor_count]
            sensors[:] = perturbation.sense(copies, sensors)
        return raw

    def _follow_the_robot(self, copies: np.ndarray) -> None:
        """A SerialRobotEnv tells how many periods a step took, and what its motors were really given."""
        infos = [self._simulation.final_info(copy) for copy in copies.tolist()]
        if all("elapsed" in info for info in infos):
            self.elapsed[copies] = [info["elapsed"] for info in infos]
            self._front_end.acted(copies, np.array([info["applied_action"] for info in infos]))

    def _cut_at_time_limit(self, raw: RawStep, is_over: np.ndarray) -> None:
        if not self._stated_limit and (is_over & ~raw.terminated & ~raw.truncated).any():
            warnings.warn(
                f"{self.spec.name} has no time limit, so its episodes are cut at {FALLBACK_TIME_LIMIT} steps. "
                "Set one with --env-arg max_episode_steps=N.",
                stacklevel=1,
            )
        raw.truncated[is_over] = True

    def _hold_through_lost_samples(
        self, copies: np.ndarray, actions: np.ndarray, raw: RawStep, lost: np.ndarray
    ) -> None:
        """The motors keep their action until a sample arrives, and `raw` becomes that sample."""
        self.elapsed[copies] = 1
        for count in range(lost.max()):
            rows = np.flatnonzero((lost > count) & ~raw.terminated & ~raw.truncated)
            if len(rows):
                later = self._advance(copies[rows], actions[rows])
                later.rewards[:] += raw.rewards[rows]
                for column, values in zip(raw[:-1], later[:-1], strict=True):  # the terms are summed already
                    column[rows] = values
                self.elapsed[copies[rows]] += 1
                self._lost[copies[rows]] += 1

    def _take_sample(self, copies: np.ndarray, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._steering:
            self._steering.write(copies, observations)
        if self._bases:
            observations = np.array([self._bases[c].extend(row) for c, row in zip(copies, observations, strict=True)])
        features = self._front_end.step(copies, observations, self.elapsed[copies])
        self.observations[copies] = observations
        self.features[copies] = features
        return observations, features

    def _finish(self, copy: int, row: int, raw: RawStep) -> Episode:
        unstable, terminated = bool(raw.unstable[row]), bool(raw.terminated[row])
        info = {} if unstable else self.final_info(copy)
        score = float(info.get("episode_score", self._returns[copy]))
        if not math.isfinite(score):
            raise NotFiniteError(f"An episode's episode_score is {score}. Make it finite.")
        if "episode_score" in info and not self._was_rewarded[copy]:  # so that a task that only scores has a return
            raw.rewards[row] += score
            self._returns[copy] += score
        total_reward = float(self._returns[copy])
        length = int(self.periods[copy] - self._lost[copy]) - int(unstable)
        is_unjudged_end = terminated and "is_success" not in info
        reached_goal = is_unjudged_end and ends_at_goal(total_reward, float(raw.rewards[row]), length)
        return Episode(
            total_reward=total_reward,
            length=length,
            failed=unstable or not info.get("is_success", reached_goal or not terminated),
            unstable=unstable,
            reached_goal=reached_goal,
            score=score,
            tracking_error=self._tracking.means(copy, length) if self._tracking else {},
            reward_terms=self._term_sums.of(copy),
        )


def make_copy(spec: EnvSpec, copy: int, render_mode: str | None = None) -> gym.Env:
    """The same environment each time, even if making it draws random numbers."""
    seed_global_streams(copy)
    return make_env(spec, render_mode)

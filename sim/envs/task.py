"""An environment behind its Interface: flat float32 vectors, finite numbers, and episodes that end."""

import math
import warnings
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np

from ...common.outside_base import OutsideBase
from ...runtime.errors import NotFiniteError
from ..mjcf.names import mujoco_parts
from ..perturbations.settings import perturbation_of
from .make import make_env
from .spaces import interface_of
from .spec import BASE_CONTROLLER, EnvSpec

FALLBACK_TIME_LIMIT = 5000  # steps, for an environment that states no limit
_INSTABILITIES = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    unstable: bool  # MuJoCo restarted the simulation: the episode is cut, and this step means nothing
    info: dict[str, Any]

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


def _time_limit(env: Any) -> int | None:
    limits = [getattr(env.unwrapped, "max_episode_steps", None)]
    while hasattr(env, "env"):
        limits.append(getattr(env, "_max_episode_steps", None))  # TimeLimit has no public name for it
        env = env.env
    return min((limit for limit in limits if type(limit) is int and limit > 0), default=None)


class Task:
    """It applies the perturbations and the base controller that the spec's arguments name."""

    def __init__(self, spec: EnvSpec, render_mode: str | None = None) -> None:
        self.spec = spec
        self.env = make_env(spec, render_mode)
        try:
            self._own = self.interface = interface_of(self.env)
            self._perturbation = perturbation_of(self.env, self._own, spec.args)
            self._base = OutsideBase(spec.args[BASE_CONTROLLER], self._own) if BASE_CONTROLLER in spec.args else None
        except BaseException:
            self.env.close()
            raise
        if self._base:
            self.interface = self._own.with_base_action_inputs()
        self.is_perturbed, self._stated_limit = self._perturbation is not None, _time_limit(self.env)
        self.time_limit = self._stated_limit or FALLBACK_TIME_LIMIT
        self._steps, self._rewarded, self._penalty = 0, False, 0.0
        self._vector_shape = None if self._own.observation_layout else (len(self._own.observations),)
        self._observation = np.zeros(len(self._own.observations), np.float32)
        self._instabilities = np.zeros(0)
        self._stable = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.env.close()

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._steps, self._rewarded = 0, False
        if self._perturbation:
            self._perturbation.begin_episode(seed)
        if self._base:
            self._base.reset()
        self._observation = self._sense(self.env.reset(seed=seed)[0])
        if data := mujoco_parts(self.env)[1]:
            self._instabilities = data.warning.number[_INSTABILITIES]
            self._instabilities[:] = 0
            self._stable = self._instabilities.tobytes()
        return self._observation

    def step(self, action: np.ndarray) -> Outcome:
        return self.conclude(*self.env.step(self._own.build_action(self.actuate(action))))

    def actuate(self, action: np.ndarray) -> np.ndarray:
        """The first half of a step: what reaches the environment."""
        if self._perturbation:
            action, self._penalty = self._perturbation.actuate(action)
        return action

    def conclude(self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> Outcome:
        """The second half, from what the environment gave."""
        if self._instabilities.tobytes() != self._stable:
            return Outcome(self._observation, 0.0, False, True, True, info)
        self._steps += 1
        self._observation = self._sense(observation)
        if self._steps >= self.time_limit:
            if not (self._stated_limit or terminated or truncated):
                warnings.warn(
                    f"{self.spec.name} has no time limit, so its episodes are cut at {FALLBACK_TIME_LIMIT} steps. "
                    "Set one with --env-arg max_episode_steps=N.",
                    stacklevel=1,
                )
            truncated = True
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        if (terminated or truncated) and not (reward or self._rewarded):
            reward = float(info.get("episode_score", 0.0))  # so a task that only scores episodes still has a return
        self._rewarded = self._rewarded or reward != 0
        if not math.isfinite(reward):
            raise NotFiniteError(f"The reward is {reward} at step {self._steps} of an episode. Make it finite.")
        return Outcome(self._observation, reward - self._penalty, bool(terminated), bool(truncated), False, info)

    def _sense(self, observation: Any) -> np.ndarray:
        # The usual case, a float vector of moderate size, costs a third of the full check.
        is_vector = type(observation) is np.ndarray and observation.shape == self._vector_shape
        if is_vector and observation.dtype.kind == "f" and math.hypot(*observation.tolist()) < 1e38:
            flat = observation.astype(np.float32)
        else:
            flat = self._own.flatten(observation)
        if self._perturbation:
            flat = self._perturbation.sense(flat)
        return self._base.extend(flat) if self._base else flat

"""Copies of any Gymnasium environment, stepped in turn."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from ...runtime.interface.channels import Interface
from ..mjcf.names import mujoco_parts
from ..mjcf.task import MujocoTask
from .reward_terms import RewardTerms
from .simulation import INSTABILITIES, Prepare, RawStep


class GymLoop:
    """A Simulation."""

    def __init__(self, envs: Sequence[gym.Env], interface: Interface) -> None:
        self._envs = envs
        self._interface = interface
        self._infos: list[dict[str, Any]] = [{} for _ in envs]
        self._warning_counts: list[Sequence[int]] = [() for _ in envs]  # views of MuJoCo's own
        self._tasks = [env.unwrapped for env in envs if isinstance(env.unwrapped, MujocoTask)]
        self._told: list[list[float]] = [[] for _ in envs]  # the set-points that each was last given

    def reset(self, copy: int, seed: int | None, prepare: Prepare | None) -> tuple[np.ndarray, np.ndarray]:
        env = self._envs[copy]
        if prepare:
            prepare(*mujoco_parts(env))
        observation, _ = env.reset(seed=seed)
        self._told[copy] = []  # a reset may have drawn its own
        if data := mujoco_parts(env)[1]:
            counts = data.warning.number[INSTABILITIES]
            counts[:] = 0
            self._warning_counts[copy] = memoryview(counts)
        return self._flatten([observation])[0], self._truth([copy])[0]

    def step(self, copies: np.ndarray, actions: np.ndarray) -> RawStep:
        indices = copies.tolist()
        layout = self._interface.action_layout
        built = map(layout.build, actions) if layout else actions.astype(np.float32)
        results = [self._envs[copy].step(action) for copy, action in zip(indices, built, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        for copy, info in zip(indices, infos, strict=True):
            self._infos[copy] = info
        return RawStep(
            readings=self._flatten(observations),
            truth=self._truth(indices),
            rewards=_one_each(rewards, float),
            terminated=_one_each(terminated, bool),
            truncated=_one_each(truncated, bool),
            unstable=np.array([any(self._warning_counts[copy]) for copy in indices]),
            terms=_terms_in(infos) if self._tasks else None,
        )

    def steer(self, copies: np.ndarray, set_points: np.ndarray) -> None:
        for copy, row in zip(copies.tolist(), set_points.tolist(), strict=True):
            if row != self._told[copy]:
                self._told[copy] = row
                names = (set_point.name for set_point in self._interface.set_points)
                self._envs[copy].get_wrapper_attr("steer")(dict(zip(names, row, strict=True)))

    def final_info(self, copy: int) -> dict[str, Any]:
        if self._tasks:  # a wrapper or a time limit may have ended the episode unknown to the task
            return self._tasks[copy].verdict() | self._infos[copy]
        return self._infos[copy]

    def joint_states(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = [mujoco_parts(self._envs[copy])[1] for copy in copies.tolist()]
        return np.array([data.qpos for data in states]), np.array([data.qvel for data in states])

    def applied_forces(self, copy: int) -> np.ndarray:
        return mujoco_parts(self._envs[copy])[1].xfrc_applied

    def _flatten(self, observations: Sequence[Any]) -> np.ndarray:
        shape = (len(observations), len(self._interface.observations))
        if not self._interface.observation_layout:
            # Float vectors take one call. Anything else goes the way that can say what is wrong with it.
            with suppress(ValueError), np.errstate(over="ignore"):
                rows = np.array(observations)
                if rows.shape == shape and rows.dtype.kind == "f":
                    return rows.astype(np.float32)
        rows = np.empty(shape, np.float32)
        for observation, row in zip(observations, rows, strict=True):
            self._interface.write_observation(observation, row)
        return rows

    def _truth(self, indices: Sequence[int]) -> np.ndarray:
        if self._tasks:
            return np.array([self._tasks[copy].truth for copy in indices], np.float32)
        return np.empty((len(indices), 0), np.float32)


def _terms_in(infos: Sequence[dict[str, Any]]) -> RewardTerms | None:
    rows = [info.get("reward_terms", {}) for info in infos]
    return RewardTerms.of_rows(rows) if any(rows) else None


def _one_each(values: Sequence[Any], kind: type) -> np.ndarray:
    """Some environments give an array of one number in place of the number."""
    if np.ndarray in map(type, values):
        values = [np.asarray(value).item() for value in values]
    return np.fromiter(values, kind, len(values))

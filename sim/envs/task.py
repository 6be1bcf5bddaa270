"""One copy of a task, for whatever steps it in real time or shows it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from .batched import BatchedEnv, Episode
from .spec import EnvSpec

_ONLY_COPY = np.array([0])


class Outcome(NamedTuple):
    """The row of a Step."""

    observation: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    unstable: bool
    info: dict[str, Any]  # the environment's own, at the end of an episode
    elapsed: int  # the periods that the step took: above 1 where samples were lost
    episode: Episode | None  # if it has ended

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


class Task:
    """A batched environment of one copy, without the batch axis. `env` is the live Gymnasium environment."""

    def __init__(self, spec: EnvSpec, render_mode: str | None = None) -> None:
        self.batched = BatchedEnv(spec, 1, live=True, render_mode=render_mode)
        self.spec = spec
        self.env = self.batched.env
        self.interface = self.batched.interface
        self.time_limit = self.batched.time_limit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.batched.close()

    def reset(self, seed: int | None = None) -> np.ndarray:
        self.batched.reset(0, seed)
        return self.batched.observations[0].copy()

    def steer(self, values: Mapping[str, float]) -> np.ndarray:
        """See BatchedEnv. Returns the latest observation, with these set-points in it."""
        self.batched.steer(values)
        return self.batched.observations[0].copy()

    def step(self, action: np.ndarray) -> Outcome:
        step = self.batched.step(_ONLY_COPY, np.array([action], np.float32))
        episode = step.episodes.get(0)
        return Outcome(
            observation=step.observations[0],
            reward=step.rewards.item(),
            terminated=step.terminated.item(),
            truncated=step.truncated.item(),
            unstable=step.unstable.item(),
            info=self.batched.final_info(0) if episode and not episode.unstable else {},
            elapsed=self.batched.elapsed.item(),
            episode=episode,
        )

"""The environments that a worker keeps between jobs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym

from ..runtime.interface.channels import Interface
from .envs.batched import BatchedEnv, make_copy
from .envs.global_random import global_streams_restored
from .envs.independence import copies_are_independent
from .envs.spec import EnvSpec
from .mjcf.batch import steps_on_batch

MAX_EPISODES_AT_ONCE = 64
_SPARE_COPIES = 16  # in a training batch, for evaluations. A batch of their own would hold the meshes once more


class Copies(NamedTuple):
    """Some of an environment's copies."""

    env: BatchedEnv
    indices: range


class Workbench:
    """Where copies of the task would disturb each other, it holds only one, which jobs take turns on."""

    def __init__(self, spec: EnvSpec, features_of: Interface | None = None, is_local: bool = False) -> None:
        self.spec = spec
        self._features_of = features_of
        self.is_local = is_local  # it is in the caller's own process
        self.kept: dict[str, Any] = {}
        self.training_was_disturbed = False  # another job has played on the training environment
        self._training: BatchedEnv | None = None
        self._spare = range(0)  # of the training environment's copies
        self._playing: BatchedEnv | None = None

    @cached_property
    def _template(self) -> gym.Env | None:
        """An MJCF task that batches are made from, so that its meshes are loaded once. None for any other task."""
        with global_streams_restored():
            env = make_copy(self.spec, 0)
        if steps_on_batch(env):
            return env
        env.close()
        return None

    @cached_property
    def _allows_many_copies(self) -> bool:
        return self._template is not None or copies_are_independent(self.spec)

    def training_copies(self, count: int) -> Copies:
        """The first copies of an environment, whose episodes go on from one job to the next."""
        if not self._allows_many_copies:  # found out now, while no copy exists that the trial could disturb
            count = 1
        if self._training is None or count != self._spare.start:
            self._spare = range(count, count + (_SPARE_COPIES if self._template else 0))
            self._training = BatchedEnv(
                self.spec, self._spare.stop, template=self._template, features_of=self._features_of
            )
        return Copies(self._training, range(count))

    def playing_copies(self, episodes: int, width: int, changes: Mapping[str, Any]) -> Copies:
        """Copies for one job's episodes, with `changes` to the task's perturbations.

        There is one for each episode, but at most `width` where each copy is a whole Gymnasium environment.
        """
        if self._training:
            self._training.set_progress(1.0)  # a curriculum's ranges are for training alone
        if self._training and self._spare and not changes:
            return Copies(self._training, self._spare)
        env = self._playing_env(episodes, width, changes)
        return Copies(env, range(env.copies))

    def _playing_env(self, episodes: int, width: int, changes: Mapping[str, Any]) -> BatchedEnv:
        copies = min(episodes, MAX_EPISODES_AT_ONCE if self._template else width)
        if (copies > 1 or self._training) and not self._allows_many_copies:
            if self._training:
                self.training_was_disturbed = True
                return self._training
            copies = 1
        spec = replace(self.spec, args={**self.spec.args, **changes})
        if self._playing and self._playing.spec == spec and self._playing.copies >= copies:
            return self._playing
        self._close_playing_env()
        self._playing = BatchedEnv(spec, copies, template=self._template, features_of=self._features_of)
        return self._playing

    def _close_playing_env(self) -> None:
        if self._playing:
            self._playing.close()
            self._playing = None

    def close(self) -> None:
        self._close_playing_env()
        if self._training:
            self._training.close()

"""The episodes of an adaptation, one numbered file each. An episode counts as collected once its file is there."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...runtime.errors import InputError
from ...runtime.files import read_limited, write_atomically
from ..newest import JOURNAL_FOLDER
from .packet import MAX_PACKET_BYTES, pack, unpack


@dataclass(frozen=True)
class JournalEntry:
    """The record of one episode's file, and of the message that takes it to the learner."""

    number: int
    phase: str
    version: int  # of the weights: the episodes that the learner had taken
    observations: np.ndarray  # one more row than there are steps
    inputs: np.ndarray  # the residual's: features, then the base's unit action
    actions: np.ndarray  # unit actions, as sent
    rewards: np.ndarray
    gaps: np.ndarray  # 1 for a step that was not one period long
    terminated: bool
    broken: str  # why it was cut off, or empty if it is whole
    missed: int
    residual_size: float  # the mean of |r|
    weights: dict[str, Any] | None = None  # those that an evaluation played; None is the zero residual

    def __post_init__(self) -> None:
        steps = self.steps
        rows = [len(array) for array in (self.observations, self.inputs, self.actions, self.gaps)]
        if rows != [steps + 1, steps + 1, steps, steps]:
            raise ValueError("its arrays differ in length")
        if not all(np.isfinite(array).all() for array in (self.inputs, self.actions, self.rewards)):
            raise ValueError("it holds a number that is not finite")

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum(dtype=np.float64))

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        try:
            return cls(**tree)
        except (TypeError, ValueError) as error:
            raise InputError(f"it is not an episode: {error}") from None


class Journal:
    """The episodes in a run's folder."""

    def __init__(self, run: Path) -> None:
        self._folder = run / JOURNAL_FOLDER
        self._count = len(list(self._folder.glob("[0-9]*.episode")))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[JournalEntry]:
        for number in range(self._count):
            data = self.read(number)
            try:
                episode = JournalEntry.from_tree(unpack(data))
                if episode.number != number:
                    raise InputError(f"it holds episode {episode.number}")
            except InputError as error:
                raise InputError(f"Cannot read {self._path(number)}: {error}. Restore it from a copy.") from None
            yield episode

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:07d}.episode"

    def read(self, number: int) -> bytes:
        return read_limited(self._path(number), MAX_PACKET_BYTES)

    def append(self, episode: JournalEntry) -> None:
        assert episode.number == self._count
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._path(episode.number), pack(vars(episode)))
        self._count += 1

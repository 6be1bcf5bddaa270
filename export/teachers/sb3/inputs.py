"""How observations become a network's inputs: stacked, normalised, one-hot, and joined in the model's own order."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ....common.float_block import InputScaler
from ....runtime.errors import InputError
from ....runtime.interface.channels import MAX_OBSERVATIONS, Interface
from ....runtime.interface.front_end import MAX_HISTORY
from ..channels import channels_by_key
from ..inert_pickle import Record, entries_of, numpy_array
from .model_file import ModelFile


@dataclass(frozen=True)
class _Space:
    """A model's observation space, or one entry of its Dict."""

    shape: tuple[int, ...]
    bounds: np.ndarray | None = None  # of a Box: low and high
    choices: tuple[int, ...] = ()  # of each value of a Discrete or a MultiDiscrete

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def may_stack(self, frames: int) -> bool:
        """Whether it can be so many frames. VecFrameStack repeats each bound, and Gymnasium's wrapper the row."""
        if self.bounds is None or not 2 <= frames <= MAX_HISTORY or self.size % frames:
            return False
        runs = self.bounds.reshape(2, -1, frames)
        rows = self.bounds.reshape(2, frames, -1)
        return bool((runs == runs[:, :, :1]).all() or (rows == rows[:, :1]).all())


def _read_space(model: ModelFile, space: Record) -> _Space:
    if space.name == "Box":
        bounds = np.stack([numpy_array(space.state["low"]), numpy_array(space.state["high"])])
        return _Space(shape=bounds.shape[1:], bounds=bounds)
    if space.name in ("Discrete", "MultiDiscrete"):
        choices = numpy_array(space.state["n" if space.name == "Discrete" else "nvec"]).ravel()
        return _Space(shape=choices.shape, choices=tuple(int(count) for count in choices))
    if space.name == "MultiBinary":
        return _Space(shape=tuple(space.state.get("_shape") or space.state["shape"]))
    raise model.unsupported(f"{space.name[:80]!r} observations")


def _mark_padding(values: np.ndarray, frames: int) -> np.ndarray:
    """In rows that the environment stacked, NaN for the zeros that stand for frames before the episode."""
    stacks = values.reshape(len(values), frames, -1)
    is_padding = np.logical_and.accumulate(~stacks.any(2), axis=1)
    is_padding[:, -1] = False
    return np.where(is_padding[:, :, None], np.nan, stacks).reshape(values.shape)


def _zero_padding(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


@dataclass(frozen=True)
class _Entry:
    """The inputs that come from one space."""

    space: _Space
    channels: np.ndarray  # the environment's, in the shape of one frame
    scaler: InputScaler | None = None
    scaled_frames: int = 1  # above 1, the scaler is of one frame: the stack was made after it

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        lines = self.channels.reshape(-1, self.channels.shape[-1])
        values = frames[:, :, lines].swapaxes(1, 2).reshape(len(frames), -1)  # frames join along their last axis
        if self.space.choices:
            one_hot = [values[:, [index]] == np.arange(count) for index, count in enumerate(self.space.choices)]
            return np.hstack(one_hot)
        if self.scaler is None:
            return _zero_padding(values)
        if self.scaled_frames == 1:
            return self.scaler(_zero_padding(values))
        if frames.shape[1] == 1:
            values = _mark_padding(values, self.scaled_frames)
        return _zero_padding(self.scaler(values))

    def with_scaler(self, scaler: InputScaler, path: Path) -> Self:
        size = len(scaler.center)
        if size == self.space.size:
            return replace(self, scaler=scaler)
        frames = self.space.size // size
        is_stacked_here = self.channels.size != self.space.size
        fits = size == self.channels.size if is_stacked_here else self.space.may_stack(frames)
        if not fits or frames * size != self.space.size:
            raise InputError(
                f"{path} has statistics for {size} observations, and the model reads {self.space.size}, which are no "
                "stack of those. Pass the file that was saved with the model."
            )
        frame_shape = self.channels.shape if is_stacked_here else (size,)
        order = np.tile(np.arange(size).reshape(frame_shape), frames).ravel()
        stacked = InputScaler(center=scaler.center[order], inv_scale=scaler.inv_scale[order], clip=scaler.clip)
        return replace(self, scaler=stacked, scaled_frames=frames)


@dataclass(frozen=True)
class Inputs:
    """A function from stacks of frames (rows × history × channels, the oldest first) to rows of inputs.

    NaN stands for a frame before the episode's start, which VecFrameStack fills with zeros.
    """

    entries: dict[str | None, _Entry]  # by the key in a Dict, or else None
    history: int  # above 1, the model reads a stack that the environment does not make

    @property
    def count(self) -> int:
        return sum(sum(entry.space.choices) or entry.space.size for entry in self.entries.values())

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return np.concatenate([entry(frames) for entry in self.entries.values()], axis=1, dtype=np.float32)

    def with_normaliser(self, scalers: dict[str | None, InputScaler], path: Path) -> Self:
        if not scalers.keys() <= self.entries.keys():
            raise InputError(f"{path} has statistics for other observations than the model's. Pass its own file.")
        entries = dict(self.entries)
        for key, scaler in scalers.items():
            entries[key] = entries[key].with_scaler(scaler, path)
        return replace(self, entries=entries)


def _frames_in(space: _Space, channels: np.ndarray) -> int | None:
    """How many frames of these channels the space holds. None if it holds something else."""
    if space.size == channels.size:
        shapes = [tuple(size for size in shape if size > 1) for shape in (space.shape, channels.shape)]
        is_reshaped = shapes[0] != shapes[1] and min(map(len, shapes)) > 1
        return None if is_reshaped else 1
    frames = space.size // channels.size
    is_stack = space.shape == (*channels.shape[:-1], frames * channels.shape[-1]) and space.may_stack(frames)
    return frames if is_stack else None


def _described(shapes: dict[Any, tuple[int, ...]]) -> str:
    if None in shapes:
        return f"{math.prod(shapes[None])} observations in the shape {shapes[None]}"
    return f"the observations {shapes}"


def read_inputs(model: ModelFile, interface: Interface) -> Inputs:
    """Matches the model's observation space with the environment's."""
    stored = model.attribute("observation_space")
    channels: dict[Any, np.ndarray] = {None: np.arange(len(interface.observations))}
    spaces: dict[Any, _Space]
    if stored.name == "Dict":
        spaces = {key: _read_space(model, space) for key, space in entries_of(stored.state["spaces"]).items()}
        channels = channels_by_key(interface) or channels
    else:
        spaces = {None: _read_space(model, stored)}
        channels[None] = channels[None].reshape(getattr(interface.observation_layout, "shape", ()) or -1)
    if sum(space.size for space in spaces.values()) > MAX_OBSERVATIONS:
        raise InputError(f"{model.path} reads over {MAX_OBSERVATIONS} observations, the most that hdedge takes.")
    histories = {_frames_in(space, channels[key]) if key in channels else None for key, space in spaces.items()}
    history = histories.pop() if len(histories) == 1 else None
    if history is None:
        read = _described({key: space.shape for key, space in spaces.items()})
        given = _described({key: indices.shape for key, indices in channels.items()})
        raise InputError(
            f"{model.path} maps {read} to actions, and the environment gives {given}. Name its own, with the same "
            "wrappers."
        )
    return Inputs({key: _Entry(space, channels[key]) for key, space in spaces.items()}, history)

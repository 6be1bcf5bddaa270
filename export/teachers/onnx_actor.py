"""An actor in an ONNX graph, as torch, rsl_rl and Isaac Lab write them: observations in, actions out."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.backends.onnx_engine import open_session
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from .channels import channels_by_key

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}


@dataclass(frozen=True)
class _Feed:
    """One input of the graph, and the channels that go into it."""

    channels: np.ndarray
    dtype: type
    shape: list[int]  # -1 first, if it takes a batch

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, self.channels].astype(self.dtype).reshape(self.shape)


def _feed(graph_input: Any, channels: np.ndarray) -> _Feed:
    if graph_input.type not in _INPUT_TYPES:
        raise InputError(f"The ONNX actor's input {graph_input.name!r} is a {graph_input.type}. It must take floats.")
    shape = [size if isinstance(size, int) else -1 for size in graph_input.shape or [-1, -1]]
    if shape[-1] == -1:
        shape[-1] = channels.size
    if abs(math.prod(shape)) != channels.size:
        raise InputError(
            f"The ONNX actor's input has the shape {graph_input.shape}, and the environment gives {channels.size} "
            "observations. Name the environment that it was trained on, with any wrapper that stacks frames, and save "
            "it with a free batch size or a batch of 1."
        )
    return _Feed(channels=channels.ravel(), dtype=_INPUT_TYPES[graph_input.type], shape=shape)


def _feeds(inputs: list[Any], interface: Interface) -> dict[str, _Feed]:
    """One input takes the whole observation. Several take the entries of a Dict observation, by name."""
    if len(inputs) == 1:
        return {inputs[0].name: _feed(inputs[0], np.arange(len(interface.observations)))}
    by_key = channels_by_key(interface)
    names = [each.name for each in inputs]
    if not names or not set(names) <= by_key.keys():
        raise InputError(
            f"The ONNX actor's output depends on the inputs {names}. It must take the observation alone, or the "
            "entries of a Dict observation by their names. A recurrent policy cannot be a teacher."
        )
    return {each.name: _feed(each, by_key[each.name]) for each in inputs}


class OnnxActor:
    """A function from rows of observations to rows of a graph's only output."""

    def __init__(self, graph: bytes, interface: Interface) -> None:
        self._graph = graph
        self._interface = interface
        self._session = open_session(graph)
        self._feeds = _feeds(self._session.get_inputs(), interface)
        self._takes_batches = all(feed.shape[0] == -1 for feed in self._feeds.values())

    def __reduce__(self) -> tuple[type["OnnxActor"], tuple[bytes, Interface]]:
        return OnnxActor, (self._graph, self._interface)

    def _run(self, rows: np.ndarray) -> np.ndarray:
        try:
            outputs = self._session.run(None, {name: feed(rows) for name, feed in self._feeds.items()})
            return np.asarray(outputs[0], np.float32).reshape(len(rows), -1)
        except Exception as error:  # onnxruntime's exceptions share no other base
            raise InputError(f"The ONNX actor fails on the environment's observations: {error}") from None

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._takes_batches:
            return self._run(observations)
        return np.concatenate([self._run(row[None]) for row in observations])

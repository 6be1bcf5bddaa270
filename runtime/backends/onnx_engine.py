"""Runs a bundle's policy.onnx on onnxruntime."""

import os
from typing import Any

import numpy as np

from ..errors import InputError, require_extra
from ..format.model import PolicyModel
from ..twin import Twin

MAX_ONNX_BYTES = 2**26
CHECKSUM_KEY = "hdedge.checksum"


def open_session(graph: bytes) -> Any:
    """A session on one thread, which is the fastest for models this small."""
    require_extra("train", "The onnx backend", ["onnxruntime"])
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it contacts its maker, and stores a device id
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no other base
        raise InputError(f"onnxruntime cannot open the ONNX file: {error}") from None


class OnnxEngine:
    """A policy's steps on its ONNX graph, with the state kept between them."""

    def __init__(self, graph: bytes, policy_checksum: int, model: PolicyModel) -> None:
        self._session = open_session(graph)
        if self._session.get_modelmeta().custom_metadata_map.get(CHECKSUM_KEY) != f"{policy_checksum:08x}":
            raise InputError("policy.onnx and policy.hde come from different exports. Copy the whole bundle again.")
        self._actions = len(model.interface.actions)
        self._takes_elapsed = any(each.name == "elapsed" for each in self._session.get_overridable_initializers())
        self._twin = Twin(model)
        # The twin's front end holds the state. The graph does the arithmetic.
        has_state = model.interface.front_end is not None and model.interface.front_end.has_state
        self._front_end = self._twin.front_end if has_state else None

    def act_batch(self, observations: np.ndarray, elapsed: int = 1) -> np.ndarray:
        if not self._front_end:
            return self._session.run(["actions"], {"obs": observations})[0]
        if elapsed > 1 and not self._takes_elapsed:  # a graph from an earlier version knows only one period
            return self._twin.act_batch(observations, elapsed)
        actions = np.empty((len(observations), self._actions), np.float32)
        for row, observation in enumerate(observations):
            inputs = {"obs": observation[None], "state": self._front_end.state[None]}
            if elapsed > 1:
                inputs["elapsed"] = np.array([[elapsed]], np.int64)
            action, state = self._session.run(["actions", "next_state"], inputs)
            actions[row] = action[0]
            self._front_end.state = state[0]
        return actions

    def acted(self, action: np.ndarray) -> None:
        if self._front_end:
            self._front_end.acted(action)

    def reset(self) -> None:
        if self._front_end:
            self._front_end.reset()

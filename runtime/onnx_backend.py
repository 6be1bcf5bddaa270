"""Runs a bundle's policy.onnx on onnxruntime."""

from typing import Any

import numpy as np

from .errors import InputError, require_extra

MAX_ONNX_BYTES = 2**26
CHECKSUM_KEY = "hdedge.checksum"


def open_session(graph: bytes) -> Any:
    """A session on one thread, which is the fastest for models this small."""
    require_extra("train", "The onnx backend", ["onnxruntime"])
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no other base
        raise InputError(f"onnxruntime cannot open the ONNX file: {error}") from None


class OnnxEngine:
    def __init__(self, graph: bytes, policy_checksum: int) -> None:
        self._session = open_session(graph)
        if self._session.get_modelmeta().custom_metadata_map.get(CHECKSUM_KEY) != f"{policy_checksum:08x}":
            raise InputError("policy.onnx and policy.hde come from different exports. Copy the whole bundle again.")

    def act_batch(self, observations: np.ndarray) -> np.ndarray:
        return self._session.run(["actions"], {"obs": observations})[0]

    def reset(self) -> None:
        """A policy without a front end has no state."""

"""An actor in an ONNX file, as rsl_rl and Isaac Lab write them: observations in, actions out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...common.archives import MAX_FOREIGN_BYTES
from ...runtime.backends.onnx_engine import open_session
from ...runtime.errors import InputError
from ...runtime.files import read_limited

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_RANDOM = ("Random", "Multinomial", "Bernoulli")


def _messages(message: Any) -> Iterator[Any]:
    """The protobuf message and all that it holds, in subgraphs and attributes too."""
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(part)


def read_onnx(path: Path) -> bytes:
    """The file's graph, once it is known to need no other file, no other code, and no endless time."""
    import onnx  # not in workers, which only run the graph
    from google.protobuf.message import DecodeError

    graph = read_limited(path, MAX_FOREIGN_BYTES)
    try:
        model = onnx.load_model_from_string(graph)
    except DecodeError:
        raise InputError(f"{path} is damaged, or is not an ONNX file. Save or copy it again.") from None
    for part in _messages(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise InputError(
                f"{path} keeps its weights in another file, which is not read. Save it whole, as with "
                "torch.onnx.export(..., external_data=False)."
            )
        if isinstance(part, onnx.NodeProto):
            if part.domain not in ("", "ai.onnx") or part.op_type in ("Loop", "Scan"):
                raise InputError(f"{path} has the operator {part.op_type[:80]!r}. Use standard ones, without loops.")
            if str(part.op_type).startswith(_RANDOM):
                raise InputError(f"{path} draws random numbers. Save the deterministic actor.")
    return graph


class OnnxActor:
    """Rows of observations to rows of the output named `actions`, or else of the first."""

    def __init__(self, graph: bytes, observations: int) -> None:
        self._graph, self._observations, self._session = graph, observations, open_session(graph)
        inputs, outputs = self._session.get_inputs(), [output.name for output in self._session.get_outputs()]
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES or not outputs:
            raise InputError(
                f"The ONNX actor must have one input, a float observation, and it has {len(inputs)}. A recurrent "
                "policy cannot be a teacher; join other inputs into one."
            )
        self._input, self._type, shape = inputs[0].name, _INPUT_TYPES[inputs[0].type], inputs[0].shape
        self._output = ["actions"] if "actions" in outputs else outputs[:1]
        self._shape = [size if isinstance(size, int) else -1 for size in shape or [-1, -1]]
        if self._shape[-1] == -1:
            self._shape[-1] = observations
        if abs(np.prod(self._shape)) != observations:
            raise InputError(
                f"The ONNX actor's input has the shape {shape}, and the environment gives {observations} observations. "
                "Name the environment that it was trained on, and save it with a free batch size or a batch of 1."
            )

    def __reduce__(self) -> tuple[type["OnnxActor"], tuple[bytes, int]]:
        return OnnxActor, (self._graph, self._observations)

    def _run(self, rows: np.ndarray) -> np.ndarray:
        try:
            outputs = self._session.run(self._output, {self._input: rows.astype(self._type).reshape(self._shape)})
            return np.asarray(outputs[0], np.float32).reshape(len(rows), -1)
        except Exception as error:  # onnxruntime's exceptions share no other base
            raise InputError(f"The ONNX actor fails on the environment's observations: {error}") from None

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._shape[0] == -1:
            return self._run(observations)
        return np.concatenate([self._run(row[None]) for row in observations])

"""A policy as an ONNX graph: the quantised weights, widened to float32, with exact sines and cosines."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ..runtime.heads import Heads
from ..runtime.model import FULL_SCALE, MULTIPLIER_BITS, SQUASH_ONE, TURN, WAVE_ONE, IntegerBlock
from ..runtime.onnx_backend import CHECKSUM_KEY
from ..runtime.policy import Policy

# Low on purpose, so that the onnxruntime of an old Pi opens the file.
IR_VERSION = 7
OPSET = 13
INTERFACE_KEY = "hdedge.interface"


class Graph:
    """Calling it adds a node and returns the name of its output. An input is such a name, or a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def constant(self, value: Any, name: str = "") -> str:
        array = np.asarray(value)
        name = name or f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name))
        return name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator.lower()}{len(self._nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def to_float(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.FLOAT)

    def clamp(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, np.float32(low)), np.float32(high))

    def serialise(self, observations: int, actions: int, metadata: dict[str, str]) -> bytes:
        """The graph from `obs` to `actions`."""
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
            for name, width in (("obs", observations), ("actions", actions))
        ]
        graph = helper.make_graph(self._nodes, "policy", ends[0], ends[1], self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="hdedge")
        helper.set_model_props(model, metadata)
        checker.check_model(model)
        return model.SerializeToString()


def _scaled_inputs(graph: Graph, block: IntegerBlock, features: str) -> str:
    scaled = graph("Mul", graph("Sub", features, block.center), block.inv_scale)
    return graph.to_float(graph("Cast", graph.clamp(scaled, -block.limit, block.limit), to=TensorProto.INT32))


def _sums(graph: Graph, block: IntegerBlock, inputs: str, name: str) -> str:
    phi = graph.to_float(graph.constant(block.phi.T, f"{name}.phi"))
    phases = graph("MatMul", inputs, graph("Mul", phi, 2 * np.pi / TURN / 2**block.phase_shift))
    cosine_part, sine_part = (
        graph("MatMul", graph(wave, phases), graph.to_float(graph.constant(weights, f"{name}.{part}")))
        for wave, part, weights in zip(("Cos", "Sin"), ("w_re", "w_im"), block.readout.T, strict=True)
    )
    return graph("Add", graph("Add", cosine_part, sine_part), block.bias / WAVE_ONE)


def _continuous_units(graph: Graph, block: IntegerBlock, sums: str) -> str:
    one = SQUASH_ONE if block.squash else FULL_SCALE
    values = graph("Mul", sums, block.multiplier * (WAVE_ONE / one) / 2.0 ** (block.shift + MULTIPLIER_BITS))
    return graph("Tanh", values) if block.squash else graph.clamp(values, -1, 1)


def _unit_actions(graph: Graph, block: IntegerBlock, sums: str, heads: Heads) -> str:
    units = _continuous_units(graph, block, sums)
    if not heads.discrete:
        return units
    choices = [
        graph.to_float(
            graph("ArgMax", graph("Gather", sums, np.arange(span.start, span.stop, dtype="i8"), axis=1), axis=1)
        )
        for _, span in heads.discrete
    ]
    columns = np.empty(heads.channels, np.int64)
    columns[heads.continuous] = heads.continuous_outputs
    columns[[channel for channel, _ in heads.discrete]] = heads.outputs + np.arange(len(choices))
    return graph("Gather", graph("Concat", units, *choices, axis=1), columns, axis=1)


def to_onnx(policy: Policy) -> bytes:
    graph, interface, base = Graph(), policy.interface, policy.model.base
    heads = Heads(interface.actions)
    units = _unit_actions(graph, base, _sums(graph, base, _scaled_inputs(graph, base, "obs"), "base"), heads)
    actions = graph.clamp(graph("Add", graph("Mul", units, heads.step), heads.origin), heads.low, heads.high)
    # A graph cannot refuse. This adds 0 for finite readings and NaN for others, so a clamp never hides one.
    poison = graph("ReduceSum", graph("Sub", "obs", "obs"), np.array([1], np.int64))
    graph("Add", actions, poison, output="actions")
    metadata = {CHECKSUM_KEY: f"{policy.checksum:08x}", INTERFACE_KEY: json.dumps(interface.to_json())}
    return graph.serialise(len(interface.observations), len(interface.actions), metadata)

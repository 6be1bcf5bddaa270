"""A policy as an ONNX graph: the quantised weights, widened to float32, with exact sines and cosines."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ...runtime.backends.onnx_engine import CHECKSUM_KEY
from ...runtime.format.mlp import MAX_ACTIVATION, MLPBlock
from ...runtime.format.model import (
    FULL_SCALE,
    MULTIPLIER_BITS,
    SQUASH_ONE,
    TURN,
    WAVE_ONE,
    Block,
    IntegerBlock,
    PolicyModel,
    Residual,
)
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import MAX_ELAPSED
from ...runtime.interface.front_end_twin import FrontEndArithmetic
from ...runtime.interface.heads import Heads
from ...runtime.interface.set_points import set_point_bounds
from ...runtime.policy import Policy
from ...runtime.twin import actions_from_levels

# Low on purpose, so that the onnxruntime of an old Pi opens the file.
IR_VERSION = 7
OPSET = 13
INTERFACE_KEY = "hdedge.interface"


def _rows(name: str, width: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])


class Graph:
    """A graph being built. Calling it adds a node and names its output. An input is such a name, or a constant."""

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

    def columns(self, value: str, indices: Iterable[int]) -> str:
        return self("Gather", value, np.array(list(indices), np.int64), axis=1)

    def serialise(self, observations: int, actions: int, metadata: dict[str, str], state: int = 0) -> bytes:
        """The graph from `obs` to `actions`. With a state of that width, also from `state` to `next_state`."""
        inputs = [_rows("obs", observations)]
        outputs = [_rows("actions", actions)]
        if state:
            inputs.append(_rows("state", state))
            outputs.append(_rows("next_state", state))
        if any(constant.name == "elapsed" for constant in self._constants):
            # An input that is also a constant is optional, and the constant is its default.
            inputs.append(helper.make_tensor_value_info("elapsed", TensorProto.INT64, [None, 1]))
        graph = helper.make_graph(self._nodes, "policy", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="hdedge")
        helper.set_model_props(model, metadata)
        checker.check_model(model)
        return model.SerializeToString()


def _operator(name: str, reflected: bool = False) -> Any:
    def apply(column: "_Column", *other: Any) -> "_Column":
        if reflected:
            return column.node(name, *other, column)
        return column.node(name, column, *other)

    return apply


class _Column:
    """One value for each row of the batch. Its operators add nodes to the graph."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left leaves the operation to this class
    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __radd__ = _operator("Add", reflected=True)
    __rsub__ = _operator("Sub", reflected=True)
    __rmul__ = _operator("Mul", reflected=True)
    __rtruediv__ = _operator("Div", reflected=True)
    __lt__ = _operator("Less")
    __gt__ = _operator("Greater")
    __neg__ = _operator("Neg")
    __abs__ = _operator("Abs")

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> "_Column":
        names = [each.name if isinstance(each, _Column) else each for each in inputs]
        return _Column(self.graph, self.graph(operator, *names, **attributes))


class _FrontEndGraph(FrontEndArithmetic):
    """Adds the front end's own arithmetic to a graph."""

    def __init__(self, graph: Graph, interface: Interface, zero: str) -> None:
        super().__init__(interface)
        self._graph = graph
        self._zero = _Column(graph, zero)
        before = [self._zero] * self.front_end.state_size
        elapsed = None
        if self.front_end.has_state:
            before = self._split("state", self.front_end.state_size)
            elapsed = self._elapsed()
        self._state = self.observe(before, self._split("obs", len(interface.observations)), elapsed)
        self.features = self._join(self._state[: self.front_end.size])

    def where(self, condition: _Column, chosen: Any, otherwise: Any) -> _Column:
        return condition.node("Where", condition, chosen, otherwise)

    def remainder(self, value: _Column, modulus: np.float32) -> _Column:
        return value.node("Mod", value, modulus, fmod=1)

    def take(self, state: Any, index: _Column) -> _Column:
        indices = self._graph("Cast", index.name, to=TensorProto.INT64)
        return _Column(self._graph, self._graph("GatherElements", "state", indices, axis=1))

    def power(self, base: np.float32, exponent: _Column) -> _Column:
        return exponent.node("Pow", base, exponent)  # within rounding of the kernel's, in one node and not a hundred

    def _elapsed(self) -> _Column:
        """The optional input, with a value for each row even if it is left out or given once for all."""
        graph = self._graph
        periods = graph.clamp(graph.to_float(graph.constant(np.ones((1, 1), np.int64), "elapsed")), 1, MAX_ELAPSED)
        rows = graph("Shape", self._zero.name)
        return _Column(graph, graph("Expand", periods, rows))

    def stepped(self, actions: str) -> str:
        return self._join(self.take_steps(self._state, self._split(actions, len(self._actions))))

    def next_state(self, actions: str) -> str:
        return self._join(self.remember(self._state, self._split(actions, len(self._actions))))

    def _split(self, rows: str, width: int) -> list[_Column]:
        return [_Column(self._graph, self._graph.columns(rows, [index])) for index in range(width)]

    def _join(self, values: list[Any]) -> str:
        columns = [value if isinstance(value, _Column) else self._zero + value for value in values]
        return self._graph("Concat", *(column.name for column in columns), axis=1)


def _scaled_inputs(graph: Graph, block: Block, features: str) -> str:
    scaled = graph("Mul", graph("Sub", features, block.center), block.inv_scale)
    return graph.to_float(graph("Cast", graph.clamp(scaled, -block.limit, block.limit), to=TensorProto.INT32))


def _mlp_sums(graph: Graph, block: MLPBlock, inputs: str, name: str) -> str:
    for layer, weights in enumerate(block.layer_weights):
        sums = graph("MatMul", inputs, graph.to_float(graph.constant(weights.T, f"{name}.layer{layer}")))
        shifted = graph("Floor", graph("Mul", sums, 0.5 ** int(block.layer_shift[layer])))
        inputs = graph.clamp(graph("Add", shifted, block.offset[layer].astype(np.float32)), 0, MAX_ACTIVATION)
    sums = graph("MatMul", inputs, graph.to_float(graph.constant(block.readout.T, f"{name}.readout")))
    return graph("Add", graph("Mul", sums, 1 / WAVE_ONE), block.bias / WAVE_ONE)


def _sums(graph: Graph, block: Block, inputs: str, name: str) -> str:
    if isinstance(block, MLPBlock):
        return _mlp_sums(graph, block, inputs, name)
    assert isinstance(block, IntegerBlock)
    phi = graph.to_float(graph.constant(block.phi.T, f"{name}.phi"))
    phases = graph("MatMul", inputs, graph("Mul", phi, 2 * np.pi / TURN / 2**block.phase_shift))
    cosine_part, sine_part = (
        graph("MatMul", graph(wave, phases), graph.to_float(graph.constant(weights, f"{name}.{part}")))
        for wave, part, weights in zip(("Cos", "Sin"), ("w_re", "w_im"), block.readout.T, strict=True)
    )
    return graph("Add", graph("Add", cosine_part, sine_part), block.bias / WAVE_ONE)


def _continuous_units(graph: Graph, block: Block, sums: str) -> str:
    one = SQUASH_ONE if block.squash else FULL_SCALE
    values = graph("Mul", sums, block.multiplier * (WAVE_ONE / one) / 2.0 ** (block.shift + MULTIPLIER_BITS))
    return graph("Tanh", values) if block.squash else graph.clamp(values, -1, 1)


def _unit_actions(graph: Graph, block: Block, sums: str, heads: Heads) -> str:
    units = _continuous_units(graph, block, sums)
    if not heads.discrete:
        return units
    choices = [
        graph.to_float(graph("ArgMax", graph.columns(sums, range(span.start, span.stop)), axis=1))
        for _, span in heads.discrete
    ]
    columns = np.empty(heads.channels, np.int64)
    columns[heads.continuous] = heads.continuous_outputs
    columns[[channel for channel, _ in heads.discrete]] = heads.outputs + np.arange(len(choices))
    return graph.columns(graph("Concat", units, *choices, axis=1), columns)


def _corrected(graph: Graph, residual: Residual, heads: Heads, features: str, units: str, actions: str) -> str:
    block = residual.block
    contract = residual.contract
    inputs = _scaled_inputs(graph, block, graph("Concat", features, units, axis=1))
    outputs = _continuous_units(graph, block, _sums(graph, block, inputs, "residual"))
    changes = graph("MatMul", outputs, np.diag(contract.scale * heads.step)[contract.channels])
    low, high = np.where(contract.scale > 0, actions_from_levels(heads, contract.levels[1:]), [heads.low, heads.high])
    return graph.clamp(graph("Add", actions, changes), low, high)


def _base_units_and_actions(graph: Graph, model: PolicyModel, heads: Heads, features: str) -> tuple[str, str]:
    if base := model.base:
        units = _unit_actions(graph, base, _sums(graph, base, _scaled_inputs(graph, base, features), "base"), heads)
        return units, graph.clamp(graph("Add", graph("Mul", units, heads.step), heads.origin), heads.low, heads.high)
    count = len(model.interface.observations)
    actions = graph.clamp(graph.columns("obs", range(count - heads.channels, count)), heads.low, heads.high)
    if heads.discrete:
        whole = graph("Add", graph("Floor", graph("Add", graph("Sub", actions, heads.low), 0.5)), heads.low)
        actions = graph("Where", np.array([channel.discrete for channel in model.interface.actions]), whole, actions)
    return graph("Div", graph("Sub", actions, heads.origin), heads.step), actions


def to_onnx(policy: Policy) -> bytes:
    graph = Graph()
    interface = policy.interface
    model = policy.model
    heads = Heads(interface.actions)
    features = "obs"
    front_end = None
    state_size = 0
    # A graph cannot refuse. This adds 0 for finite readings and NaN for others, so a clamp never hides one.
    poison = graph("ReduceSum", graph("Sub", "obs", "obs"), np.array([1], np.int64))
    if interface.front_end:
        front_end = _FrontEndGraph(graph, interface, poison)
        features = front_end.features
    elif interface.base_action_inputs or interface.set_points:
        features = graph.columns("obs", range(len(interface.sensors)))
    if interface.set_points:
        columns = interface.set_point_columns
        set_points = graph.columns("obs", range(columns.start, columns.stop))
        features = graph("Concat", features, graph.clamp(set_points, *set_point_bounds(interface.set_points)), axis=1)
    units, actions = _base_units_and_actions(graph, model, heads, features)
    if model.residual:
        actions = _corrected(graph, model.residual, heads, features, units, actions)
    if front_end and front_end.front_end.targets:
        actions = front_end.stepped(actions)
    graph("Add", actions, poison, output="actions")
    if front_end and front_end.front_end.has_state:
        graph("Where", graph("IsNaN", poison), "state", front_end.next_state(actions), output="next_state")
        state_size = front_end.front_end.state_size
    metadata = {CHECKSUM_KEY: f"{policy.checksum:08x}", INTERFACE_KEY: json.dumps(interface.to_json())}
    return graph.serialise(len(interface.observations), len(interface.actions), metadata, state_size)

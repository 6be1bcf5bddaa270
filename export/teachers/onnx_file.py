"""Reads an ONNX file, with the weights beside it, as one graph for one output."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...common.archives import MAX_FOREIGN_BYTES, reading_foreign
from ...runtime.errors import InputError, suggest
from ...runtime.file_kinds import ONNX
from ...runtime.files import read_limited

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_LOOPS = ("Loop", "Scan")
_RANDOM = ("Random", "Multinomial", "Bernoulli")


class OnnxGraph(NamedTuple):
    data: bytes  # it needs no other file, no other code, and no endless time
    output: str
    other_outputs: list[str]  # of the file


def _messages(message: Any, kind: str) -> Iterator[Any]:
    """Each protobuf message of this kind within a message, in subgraphs and attributes too."""
    if message.DESCRIPTOR.name == kind:
        yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(part, kind)


def _choose_output(path: Path, names: list[str], wanted: str | None) -> str:
    if wanted is None:
        return "actions" if "actions" in names else names[0]
    if wanted not in names:
        raise InputError(f"{path} has no output {wanted!r}. {suggest(wanted, names)}")
    return wanted


def _keep_only(field: Any, kept: list[bool]) -> None:
    for index in reversed(range(len(kept))):
        if not kept[index]:
            del field[index]


def _prune(graph: Any, output: str) -> None:
    """Remove what the output does not depend on, such as a critic, a sampled action or an unused input."""
    makers = {name: node for node in graph.node for name in node.output if name}
    needed = set()
    pending = [output]
    while pending:
        name = pending.pop()
        if name in makers and name not in needed:  # a subgraph may read any name around it
            pending += [each for node in _messages(makers[name], "NodeProto") for each in node.input if each]
            pending += [value.name for value in _messages(makers[name], "ValueInfoProto")]
        needed.add(name)
    _keep_only(graph.node, [not needed.isdisjoint(node.output) for node in graph.node])
    _keep_only(graph.output, [value.name == output for value in graph.output])
    for field in (graph.input, graph.initializer, graph.value_info):
        _keep_only(field, [value.name in needed for value in field])


def _check_operators(path: Path, model: Any, output: str) -> None:
    for node in _messages(model, "NodeProto"):
        if node.domain not in _STANDARD_DOMAINS or node.op_type in _LOOPS:
            raise InputError(f"{path} has the operator {node.op_type[:80]!r}. Use standard ones, without loops.")
        if str(node.op_type).startswith(_RANDOM):
            raise InputError(
                f"{path} draws random numbers for its output {output[:80]!r}. Save the deterministic actor, or name "
                "its output with --onnx-output."
            )


def _side_file(path: Path, location: str) -> Path:
    """A file of weights. Where the model is a link, as in a download cache, its target's folder counts too."""
    file = (path.parent / location).resolve()
    is_beside = file.is_relative_to(path.parent.resolve()) or file.parent == path.resolve().parent
    if Path(location).is_absolute() or not is_beside:
        raise InputError(
            f"{path} keeps its weights in {location[:200]!r}, outside its own folder, and only that is read. Save it "
            "whole, as with torch.onnx.export(..., external_data=False)."
        )
    if not file.is_file():
        raise InputError(f"{path} keeps its weights in {location[:200]!r}. Copy that file beside it, under that name.")
    return file


def _embed_weights(path: Path, model: Any, allowance: int) -> None:
    for tensor in list(_messages(model, "TensorProto")):
        if not (tensor.external_data or tensor.data_location):
            continue
        place = {entry.key: entry.value for entry in tensor.external_data}
        file = _side_file(path, place["location"])
        offset = int(place.get("offset", 0))
        available = file.stat().st_size - offset
        length = int(place.get("length", available))
        if offset < 0 or not 0 <= length <= available:
            raise InputError(f"{file} is cut short, or is of another model than {path}. Copy both again.")
        allowance -= length
        if allowance < 0:
            raise InputError(f"{path} is too large: with its weights it is over {MAX_FOREIGN_BYTES:,} bytes.")
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def read_onnx(path: Path, output: str | None = None) -> OnnxGraph:
    """The graph of `output`, or else of the one named `actions`, or else of the first."""
    import onnx  # not in workers, which only run the graph
    from google.protobuf.message import DecodeError

    with reading_foreign(path, ONNX):
        data = read_limited(path, MAX_FOREIGN_BYTES)
        try:
            model = onnx.load_model_from_string(data)
        except DecodeError as error:
            raise ValueError(error) from None
        names = [value.name for value in model.graph.output]
        if not names:
            raise ValueError("it has no outputs")
        output = _choose_output(path, names, output)
        _prune(model.graph, output)
        _check_operators(path, model, output)
        _embed_weights(path, model, MAX_FOREIGN_BYTES - len(data))
    others = [name for name in names if name != output]
    return OnnxGraph(data=model.SerializeToString(), output=output, other_outputs=others)

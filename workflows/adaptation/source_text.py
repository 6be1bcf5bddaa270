"""What the text of a user's file tells. Its call of MujocoTask cannot be run on a robot, which has no MuJoCo."""

import ast
import hashlib
import inspect
from pathlib import Path
from typing import Any

from ...common.user_code import import_source, split_reference
from ...runtime.files import read_limited

UNKNOWN = object()  # an argument that only running the file's code would give
_MAX_SOURCE_BYTES = 2**22


def syntax_of(code: Any) -> ast.Module:
    """Of the file that a module or a function is in. It is empty for one that has no source."""
    path = inspect.getsourcefile(code) if inspect.ismodule(code) or inspect.isfunction(code) else None
    return ast.parse(read_limited(Path(path), _MAX_SOURCE_BYTES) if path and Path(path).is_file() else "")


def code_digest(reference: str) -> str:
    """Changes with the code behind a name, but not with its place, its comments or its `reset` function."""
    source, name = split_reference(reference)
    statements = syntax_of(import_source(source)).body if source else []
    kept = [each for each in statements if not (isinstance(each, ast.FunctionDef) and each.name == "reset")]
    # ast.unparse gives the same text on the Python versions that ast.dump tells apart.
    return hashlib.sha256("\n".join([name, *map(ast.unparse, kept)]).encode()).hexdigest()[:16]


def passed_as(keyword: str, syntax: ast.Module, names: dict[str, Any]) -> list[Any]:
    """What a file passes under this keyword."""
    values = []
    for node in ast.walk(syntax):
        if isinstance(node, ast.keyword) and node.arg == keyword:
            try:
                values.append(
                    names[node.value.id] if isinstance(node.value, ast.Name) else ast.literal_eval(node.value)
                )
            except (KeyError, ValueError, TypeError):
                values.append(UNKNOWN)
    return values


def channels_read_by(function: Any) -> set[str]:
    """Those of its observation that it spells out on any path, unless it first looks whether they are there."""
    name = getattr(function, "__name__", None)
    definitions = [node for node in syntax_of(function).body if isinstance(node, ast.FunctionDef) and node.name == name]
    if not definitions or not definitions[-1].args.args:
        return set()
    observation = definitions[-1].args.args[0].arg
    nodes = list(ast.walk(definitions[-1]))
    if any(isinstance(node, ast.Try) for node in nodes):
        return set()
    read = [node.slice for node in nodes if isinstance(node, ast.Subscript) and ast.unparse(node.value) == observation]
    looked_for = [node.left for node in nodes if isinstance(node, ast.Compare)]
    return _texts_among(read) - _texts_among(looked_for)


def _texts_among(nodes: list[ast.expr]) -> set[str]:
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def simulations_arguments(syntax: ast.Module) -> dict[str, ast.expr]:
    """Those of the file's call of MujocoTask, if it has just one."""
    calls = [
        node
        for node in ast.walk(syntax)
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "MujocoTask"
    ]
    if len(calls) != 1:
        return {}
    by_place = dict(zip(("model", "reward", "terminated"), calls[0].args, strict=False))
    return by_place | {keyword.arg: keyword.value for keyword in calls[0].keywords if keyword.arg}

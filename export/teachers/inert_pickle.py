"""Reads the numbers out of a pickle without running it. Nothing that it names is imported or called."""

import pickletools
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

MAX_OPCODES = 1_000_000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple, "EMPTY_SET": list}
_NUMBERS = {"INT", "BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT"}
_TEXTS = {"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_BYTES = {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"}
_LITERALS = _NUMBERS | _TEXTS | _BYTES
_TAKES = {  # how many values each instruction takes from the stack
    "TUPLE1": 1,
    "TUPLE2": 2,
    "TUPLE3": 3,
    "APPEND": 1,
    "SETITEM": 2,
    "BUILD": 1,
    "BINPERSID": 1,
    "STACK_GLOBAL": 2,
    "REDUCE": 2,
    "NEWOBJ": 2,
    "NEWOBJ_EX": 3,
    "POP": 1,
}
_TAKES_TO_MARK = {"TUPLE", "FROZENSET", "APPENDS", "ADDITEMS", "SETITEMS", "POP_MARK"}
_NUMBER_TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


@dataclass(eq=False, repr=False)
class Record:
    """What the pickle asks for in place of an object: its class or function's last name, and what that would get."""

    name: str
    arguments: Any = ()
    state: Any = None
    entries: dict[str, Any] = field(default_factory=dict)


def entries_of(mapping: Any) -> dict[str, Any]:
    """The entries of a pickled dict or OrderedDict."""
    return mapping.entries if isinstance(mapping, Record) else mapping


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a name in a pickle is not text")
    return value


def _apply(opcode: str, taken: list[Any], stack: list[Any]) -> None:
    if opcode.startswith("TUPLE") or opcode == "FROZENSET":
        stack.append(tuple(taken))
    elif opcode in ("APPEND", "APPENDS", "ADDITEMS"):
        if isinstance(stack[-1], list):  # no record's items are needed
            stack[-1] += taken
    elif opcode in ("SETITEM", "SETITEMS"):
        entries = entries_of(stack[-1])
        # Only keys of text are needed, and hashing a nest of tuples could take for ever.
        entries.update((key, value) for key, value in zip(taken[::2], taken[1::2], strict=True) if isinstance(key, str))
    elif opcode == "BUILD":
        stack[-1].state = taken[0]
    elif opcode == "BINPERSID":
        stack.append(taken[0])
    elif opcode == "STACK_GLOBAL":
        stack.append(Record(_text(taken[1])))
    elif opcode in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
        stack.append(Record(taken[0].name, taken[1]))


def read_pickle(data: bytes | BinaryIO) -> Any:
    """A pickle's content: plain values as they are, and a Record for all else.

    A stream is left at the pickle's end. A malformed pickle raises one of Python's usual errors.
    """
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for count, (operation, argument, _) in enumerate(pickletools.genops(data)):
        opcode = operation.name
        if count > MAX_OPCODES:
            raise ValueError(f"a pickle has over {MAX_OPCODES:,} instructions")
        if opcode in _LITERALS or opcode in _CONSTANTS:
            stack.append(_CONSTANTS.get(opcode, argument))
        elif opcode in _EMPTY:
            stack.append(_EMPTY[opcode]())
        elif opcode == "GLOBAL":
            stack.append(Record(_text(argument).split()[-1]))
        elif opcode == "MARK":
            marks.append(len(stack))
        elif opcode in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif opcode in _TAKES or opcode in _TAKES_TO_MARK:
            start = len(stack) - _TAKES[opcode] if opcode in _TAKES else marks.pop()
            taken = stack[start:]
            del stack[start:]
            _apply(opcode, taken, stack)
        elif opcode not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            raise ValueError(f"a pickle has the unusual instruction {opcode}")
    return stack[-1]


def _view(content: Any, dtype: Record, shape: Any, is_fortran: bool) -> np.ndarray:
    if dtype.arguments[0] not in _NUMBER_TYPES or dtype.state[1] not in ("<", ">", "|"):
        raise ValueError("an array does not hold numbers")
    if isinstance(content, Record):  # protocol 2 has no bytes, and stores them as text
        content = content.arguments[0].encode("latin-1")
    return np.frombuffer(content, dtype.state[1] + dtype.arguments[0]).reshape(shape, order="F" if is_fortran else "C")


def numpy_array(value: Any) -> np.ndarray:
    """The array or the number that NumPy, or Python, pickled as `value`."""
    match value:
        case int() | float():
            return np.array(float(value))
        case Record("_reconstruct", _, (_, shape, dtype, is_fortran, content)):
            return _view(content, dtype, shape, is_fortran is True)
        case Record("_frombuffer", (content, dtype, shape, order, *_)):
            return _view(content, dtype, shape, order == "F")
        case Record("scalar", (dtype, content)):
            return _view(content, dtype, (), False)
    raise ValueError("an array is missing")

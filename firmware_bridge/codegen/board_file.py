"""Reads and checks a board.toml. docs/boards.md says what each key means."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from ...common.settings_files import read_settings
from ...runtime.errors import InputError, suggest

BOARD_FILE = "board.toml"
PORTS = Path(__file__).parents[1] / "firmware" / "ports"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**16
TESTED = {
    "emulator": "whole firmware tested on an emulator",
    "kernel": "kernel bit-exact on its instruction set; the rest only read against its core's source",
    "source": "only read against its core's source",
    "no": "not tested",
}
EMULATORS = ("native", "simavr", "qemu-system-arm")


class _Rule(NamedTuple):
    """What the value of a key must be."""

    description: str
    accepts: Callable[[Any], object]


def _whole(low: int, high: int = 2**32 - 1) -> _Rule:
    return _Rule(f"a whole number from {low:,} to {high:,}", lambda value: type(value) is int and low <= value <= high)


def _text(description: str, pattern: str) -> _Rule:
    return _Rule(description, lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII))


def _one_of(names: Collection[str]) -> _Rule:
    return _Rule(f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names)


def _list_of(rule: _Rule) -> _Rule:
    return _Rule(
        f"a list, of which each is {rule.description}",
        lambda value: isinstance(value, list) and all(map(rule.accepts, value)),
    )


_SHARED_FOLDERS = sorted(path.name for path in PORTS.iterdir() if path.is_dir() and not (path / BOARD_FILE).exists())
_LINE = _Rule("one line of text", lambda value: isinstance(value, str) and value.isprintable())
# These reach C, a Makefile or a command, so they hold nothing that means something there.
_WORD = _text("a name of letters, digits and . _ + -", r"\w[\w.+-]*")
_OPTIONS = _text("text of letters, digits, spaces and . _ + - : = , / @", r"[\w .+:=,/@-]*")
_PIN_NAME = _text("a name", r"[A-Za-z]\w*")
_PIN = _Rule(
    "a pin's number, or its name in quotes", lambda value: _whole(0, 255).accepts(value) or _PIN_NAME.accepts(value)
)
_PLATFORMIO = _Rule(
    'a table of settings, such as { platform = "atmelavr", board = "uno" }',
    lambda value: (
        isinstance(value, dict) and all(map(_WORD.accepts, value)) and all(map(_LINE.accepts, value.values()))
    ),
)

_TOP_LEVEL = {"version": _whole(1), "title": _LINE, "tested": _one_of(TESTED), "clock_hz": _whole(1000)}
_TABLES = {
    "memory": {
        "flash_bytes": _whole(1),
        "ram_bytes": _whole(1),
        "largest_policy_bytes": _whole(1),
        "library_flash_bytes": _whole(0),
        "stack_bytes": _whole(0),
        "upload_bytes": _whole(0),
    },
    "cycles": dict.fromkeys(
        ("block", "channel", "front_end", "dimension", "weight_8", "weight_16", "weight_32"), _whole(0)
    ),
    "serial": {
        "baud_rates": _list_of(_whole(300, 100_000_000)),
        "usb_delay_us": _whole(0, 1_000_000),
        "resets_on_open": _Rule("true or false", lambda value: isinstance(value, bool)),
    },
    "pins": {"arm_pin": _PIN, "stop_pin": _PIN},
    "build": {
        "shared": _list_of(_one_of(_SHARED_FOLDERS)),
        "programs": _list_of(_WORD),
        "packages": _OPTIONS,
        "flashing": _LINE,
    },
    "arduino": {"fqbn": _OPTIONS, "avrdude_flags": _OPTIONS, "platformio": _PLATFORMIO},
    "emulator": {
        "program": _one_of(EMULATORS),
        "machine": _WORD,
        "pin_map": _text('the port and bit of each pin in turn, such as "D0 D1 B5"', r"\s*([A-L][0-7](\s+|$))*"),
    },
}


def _check_keys(table: dict[str, Any], rules: dict[str, _Rule], place: str) -> None:
    for key, value in table.items():
        if key not in rules:
            homes = [f"under [{name}]" for name, keys in _TABLES.items() if key in keys]
            homes += ["above the first table"] if key in _TOP_LEVEL else []
            remedy = f"It belongs {homes[0]}." if homes else suggest(key, rules if place else [*rules, *_TABLES])
            raise InputError(f"there is no key {place}{key!r}. {remedy}")
        if not rules[key].accepts(value):
            raise InputError(f"{place}{key} must be {rules[key].description}, not {value!r:.80}.")


def _check_needs(top: dict[str, Any], tables: dict[str, dict[str, Any]]) -> None:
    """Keys that are of no use without others."""

    def require(table: str, keys: Collection[str], reason: str) -> None:
        if missing := [key for key in keys if key not in tables[table]]:
            raise InputError(f"[{table}] lacks {', '.join(missing)}, which {reason} needs.")

    if tables["cycles"]:
        require("cycles", _TABLES["cycles"], "the estimate of time")
        if "clock_hz" not in top:
            raise InputError("[cycles] needs clock_hz, above the first table.")
    if tables["memory"].keys() & {"flash_bytes", "ram_bytes"}:
        require("memory", ("flash_bytes", "ram_bytes"), "the budget")
    if "arduino" in tables["build"].get("shared", ()):
        require("pins", _TABLES["pins"], "an Arduino project")
        require("arduino", ("fqbn", "platformio"), "an Arduino project")
    if tables["pins"] and tables["pins"].get("arm_pin") == tables["pins"].get("stop_pin"):
        raise InputError("arm_pin and stop_pin are the same. Give each a pin of its own.")
    if tables["emulator"]:
        require("emulator", ("program",), "an emulator")
    if tables["emulator"].get("program", "native") != "native":
        require("emulator", ("machine",), tables["emulator"]["program"])
        require("build", ("programs",), "an emulated chip")
    if tables["emulator"].get("program") == "simavr" and "clock_hz" not in top:
        raise InputError("simavr needs clock_hz, above the first table.")
    if tables["emulator"].get("program") == "native" and tables["build"].get("programs"):
        raise InputError("a native board is built by this computer's compiler, so it has no [build] programs.")


def read_board_file(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The keys above the first table, and every table by its name. One that is left out is empty."""
    top = read_settings(path, MAX_FILE_BYTES)
    try:
        version = top.get("version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"it is of version {version}, and this hdedge reads {FORMAT_VERSION}. Upgrade hdedge.")
        tables = {name: top.pop(name, {}) for name in _TABLES}
        _check_keys(top, _TOP_LEVEL, "")
        for name, table in tables.items():
            if not isinstance(table, dict):
                raise InputError(f"{name} must be a table, under the line [{name}].")
            _check_keys(table, _TABLES[name], f"[{name}] ")
        _check_needs(top, tables)
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}") from None
    top.pop("version", None)
    return top, tables

"""A board is a folder with a board.toml: one of firmware/ports, or the user's own."""

import math
import os
import re
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...runtime.errors import InputError, suggest
from ...runtime.files import StrPath
from ..wire.timing import BoardDelays
from .board_file import BOARD_FILE, PORTS, TESTED, read_board_file

BOARD_NAMES = tuple(sorted(path.parent.name for path in PORTS.glob(f"*/{BOARD_FILE}")))
DEFAULT_BOARD = "native"  # this computer
WIRINGS = ("policy_on_board", "policy_on_host")


@dataclass(frozen=True, kw_only=True)
class Cycles:
    """The most that each part of one action takes."""

    block: int  # each block: the base, and the residual
    channel: int  # each input and each output of a block
    front_end: int  # each entry of a front end
    dimension: int
    weight_8: int  # each weight, by its bits
    weight_16: int
    weight_32: int


@dataclass(frozen=True, kw_only=True)
class Emulation:
    """How a board's firmware runs on this computer."""

    program: str
    machine: str = ""
    pin_map: str = ""  # simavr: the port and bit of each of Arduino's pins in turn


@dataclass(frozen=True, kw_only=True)
class Board:
    """What a board.toml says, by its keys. A size of None has no limit."""

    folder: Path
    title: str
    tested: str = "no"
    clock_hz: int = 0
    cycles: Cycles | None = None

    flash_bytes: int | None = None
    ram_bytes: int | None = None
    largest_policy_bytes: int | None = None
    library_flash_bytes: int = 0  # a little under what the code takes, to refuse a policy without a toolchain
    stack_bytes: int = 0  # of the RAM, what must stay free
    upload_bytes: int = 0  # RAM for an uploaded policy and its work area

    baud_rates: tuple[int, ...] = ()  # rising; none if the line has no rate
    usb_delay_us: int = 0  # the longest that its USB side holds bytes back
    resets_on_open: bool = False
    arm_pin: int | str | None = None
    stop_pin: int | str | None = None

    shared: tuple[str, ...] = ()  # the folders of firmware/ports that its project has too
    programs: tuple[str, ...] = ()  # that `make` needs; none if export does not run it
    packages: str = ""  # Debian's, for those programs
    flashing: str = ""
    fqbn: str = ""
    avrdude_flags: str = ""
    platformio: dict[str, str] = field(default_factory=dict, hash=False)
    emulation: Emulation | None = None

    core_cache: Future[Path] | None = field(default=None, compare=False)  # not a key: core_ahead.py sets it

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def is_built_in(self) -> bool:
        return self.folder.parent == PORTS.resolve()

    @property
    def is_arduino(self) -> bool:
        return "arduino" in self.shared

    @property
    def is_native(self) -> bool:
        """Its firmware is a program for this computer."""
        return self.emulation is not None and self.emulation.program == "native"

    @property
    def delays(self) -> BoardDelays:
        return BoardDelays(usb_delay_us=self.usb_delay_us, clock_hz=self.clock_hz or math.inf)

    @property
    def sources(self) -> str:
        """The project's folder for generated sources."""
        return "HdEdge/src" if self.is_arduino else "src"

    @property
    def robot_file(self) -> str:
        return "HdEdge/src/robot.cpp" if self.is_arduino else "robot.c"

    @property
    def how_tested(self) -> str:
        if self.is_built_in:
            return "whole firmware tested as a program" if self.is_native else TESTED[self.tested]
        return f"{TESTED[self.tested]}, by its own {BOARD_FILE}"


def _read_board(folder: Path) -> Board:
    if not re.fullmatch(r"\w[\w .+-]*", folder.name):
        raise InputError(f"A board takes its name from its folder. Rename {folder}, with letters, digits and . _ + -")
    top, tables = read_board_file(folder / BOARD_FILE)
    facts: dict[str, Any] = {"title": folder.name} | top
    for name in ("memory", "serial", "pins", "build", "arduino"):
        facts |= {key: tuple(value) if isinstance(value, list) else value for key, value in tables[name].items()}
    facts["baud_rates"] = tuple(sorted(facts.get("baud_rates", ())))
    return Board(
        folder=folder,
        cycles=Cycles(**tables["cycles"]) if tables["cycles"] else None,
        emulation=Emulation(**tables["emulator"]) if tables["emulator"] else None,
        **facts,
    )


def board_named(name: Board | StrPath) -> Board:
    """The built-in board of this name, or else the one in this folder. Reading it runs nothing."""
    if isinstance(name, Board):
        return name
    if name in BOARD_NAMES:
        return _read_board(PORTS.resolve() / name)
    path = Path(os.path.expanduser(name))
    folder = path.parent if path.name == BOARD_FILE else path
    if name and os.path.lexists(folder / BOARD_FILE):
        return _read_board(folder.resolve())
    if name and os.path.isdir(folder):
        raise InputError(f"The folder {folder} has no {BOARD_FILE}. Start from a copy of a board in {PORTS}.")
    raise InputError(f"There is no board or folder '{name}'. {suggest(str(name), BOARD_NAMES)}")


def built_in_boards() -> list[Board]:
    return [board_named(name) for name in BOARD_NAMES]

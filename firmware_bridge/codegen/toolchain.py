"""Finds the compilers, builds a project, and reads the size of what they made."""

import os
import re
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...runtime.errors import CheckError, InputError
from ...runtime.shell import split_command
from .boards import Board

FIRMWARE = Path(__file__).parents[1] / "firmware"
BUILD_FOLDER = "build"

_BUILD_TIMEOUT_S = 600
_OVERFLOW = re.compile(r"overflowed|will not fit|not within region|Sketch too big|Not enough memory|is too large")
_SECTION_IS_WRITTEN = 1
_SECTION_IS_LOADED = 2
_SECTION_OF_ZEROS = 8


class BuildError(InputError):
    """A compiler refused the sources."""


def host_compiler() -> list[str] | None:
    candidates = [split_command(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((command for command in candidates if command and shutil.which(command[0])), None)


def missing_programs(programs: Iterable[str], packages: str) -> str | None:
    """What is missing and how to install it, or None if nothing is."""
    missing = [program for program in programs if not shutil.which(program)]
    if not missing:
        return None
    return f"{missing[0]} is not installed." + (f" On Debian: sudo apt install {packages}" if packages else "")


def missing_compiler(board: Board) -> str | None:
    if not (board.programs or board.is_native):
        return f"hdedge does not build for the {board.name} by itself."
    if sys.platform == "win32":
        remedy = "the Arduino IDE or PlatformIO" if board.is_arduino else "WSL"
        return f"hdedge builds firmware only on Linux or macOS. On Windows, use {remedy}."
    if board.programs:
        return missing_programs(board.programs, board.packages)
    return None if host_compiler() else missing_programs(["cc"], "gcc")


def _run(command: Sequence[str | Path], folder: Path, **variables: str) -> None:
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "CFLAGS", "LDLIBS")}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment | variables | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_BUILD_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"{command[0]} did not finish within {_BUILD_TIMEOUT_S} s.") from None
    if done.returncode:
        lines = (done.stderr + done.stdout).splitlines() or [f"{command[0]} failed"]
        if overflow := next(filter(_OVERFLOW.search, lines), None):
            raise CheckError(f"The firmware does not fit the board ({overflow.strip()}). Export with a smaller --D.")
        raise BuildError(next((line for line in lines if re.search("error|undefined|cannot find", line)), lines[0]))


def compile_for_host(arguments: Sequence[str | Path], output: Path) -> None:
    """Compile C99 for this computer."""
    if not (compiler := host_compiler()):
        raise InputError(f"This needs a C compiler: {missing_programs(['cc'], 'gcc')}")
    _run([*compiler, "-std=c99", "-O2", "-Wall", "-Wextra", *arguments, "-lm", "-o", output.resolve()], output.parent)


def make(project: Path, target: str, **variables: str) -> None:
    # Unless the Makefile is named, a GNUmakefile that came with an old bundle would run in its place.
    _run(["make", "--silent", "--file=Makefile", target], project, **variables)


def build_firmware(board: Board, project: Path, wiring: str) -> Path:
    """Build one way of wiring, and return its ELF file."""
    if missing := missing_compiler(board):
        raise InputError(f"Cannot build for {board.name}: {missing}")
    project = project.resolve()
    image = project / BUILD_FOLDER / f"{wiring}.elf"
    if board.programs:
        variables = {"CORE_CACHE": str(board.core_cache.result())} if board.core_cache else {}
        make(project, f"{BUILD_FOLDER}/{image.name}", **variables)
    else:  # what its Makefile does, without needing make
        image.parent.mkdir(exist_ok=True)
        sources = sorted([*project.glob("*.c"), *project.glob("src/*.c")])
        compile_for_host([f"-I{project / board.sources}", f"-DHDE_START=hde_start_{wiring}", *sources], image)
    return image


def image_size(image: Path) -> tuple[int, int] | None:
    """The flash and the static RAM that a little-endian ELF file takes. None for another kind of file."""
    data = image.read_bytes()
    if data[:4] != b"\x7fELF" or data[5] != 1:
        return None
    header, section = ("<32xI10xHH", "<4xII8xI") if data[4] == 1 else ("<40xQ10xHH", "<4xIQ16xQ")
    table_at, entry_size, count = struct.unpack_from(header, data)
    sections = [struct.unpack_from(section, data, table_at + index * entry_size) for index in range(count)]
    loaded = [(kind, flags, size) for kind, flags, size in sections if flags & _SECTION_IS_LOADED]
    return (
        sum(size for kind, _, size in loaded if kind != _SECTION_OF_ZEROS),
        sum(size for _, flags, size in loaded if flags & _SECTION_IS_WRITTEN),
    )

"""The files of a project that come from its board: those of its folders, and the settings of its build."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...runtime.errors import InputError
from ...runtime.files import read_limited
from .board_file import BOARD_FILE, PORTS
from .boards import WIRINGS, Board
from .toolchain import BUILD_FOLDER

MAX_FILES = 2000
MAX_BYTES = 2**26


def _files_under(folder: Path) -> Iterator[Path]:
    """But for hidden ones, and what was built there. A link to a folder, such as a maker's SDK, is followed."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != BUILD_FOLDER]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _read_folder(folder: Path) -> dict[str, bytes]:
    files = {}
    size = 0
    for path in _files_under(folder):
        content = read_limited(path, MAX_BYTES)
        files[path.relative_to(folder).as_posix()] = content
        size += len(content)
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"Each project gets a copy of {folder}, which has over {MAX_FILES:,} files or {MAX_BYTES >> 20} MB. "
                "Keep only the board's own files in it."
            )
    return files


def _platformio_ini(board: Board) -> str:
    settings = {"framework": "arduino", "build_src_filter": "+<*> -<examples/>"} | board.platformio
    flags = settings.pop("build_flags", "")
    on_board, on_host = WIRINGS
    lines = [
        f"; To build and flash: pio run -e {on_board} -t upload",
        "; Your own settings, such as lib_deps, go in a file named like mine.ini, which a new export keeps.",
        "[platformio]",
        "src_dir = HdEdge",
        f"default_envs = {on_board}",
        "extra_configs = mine*.ini",
        "",
        "[env]",
        *(f"{key} = {value}" for key, value in settings.items()),
        f"build_flags = {flags}".rstrip(),
        "",
        f"[env:{on_board}]",
        "",
        f"[env:{on_host}]",
        "build_flags = ${env.build_flags} -DHDE_POLICY_ON_HOST",
    ]
    return "\n".join(lines) + "\n"


def board_files(board: Board) -> dict[str, bytes]:
    """By their paths in the project. The board's own take the place of any others."""
    files = {}
    for name in board.shared:
        files |= _read_folder(PORTS / name)
    if board.is_arduino:
        files["platformio.ini"] = _platformio_ini(board).encode()
    if board.is_arduino and board.programs:
        files["board.mk"] = f"BOARD = {board.fqbn}\nAVRDUDE_FLAGS = {board.avrdude_flags}\n".encode()
    files |= _read_folder(board.folder)
    if board.programs and "Makefile" not in files:
        raise InputError(f"{board.folder} has no Makefile, though its {BOARD_FILE} names programs to build with.")
    return {name: content for name, content in files.items() if name not in (BOARD_FILE, board.robot_file)}

"""Arduino's core takes two fifths of a sketch's build, and needs no policy. So an export compiles it first, once."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .board_sources import board_files
from .boards import Board
from .toolchain import make, missing_compiler


def _build_core(board: Board, folder: Path) -> Path:
    files = board_files(board)
    for name in ("Makefile", "board.mk"):
        (folder / name).write_bytes(files[name])
    cache = folder / "cache"
    cache.mkdir()
    make(folder, "core", CORE_CACHE=str(cache))
    return cache


@contextmanager
def core_built_ahead(board: Board) -> Iterator[Board]:
    """The board, with a `core_cache` that is filled in the background if its Makefile is known to take one."""
    if not (board.is_built_in and "arduino-avr" in board.shared) or missing_compiler(board):
        yield board
        return
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        yield replace(board, core_cache=thread.submit(_build_core, board, Path(folder)))

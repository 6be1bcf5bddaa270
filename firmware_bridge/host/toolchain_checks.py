"""What `doctor` says of each kind of board."""

from collections.abc import Iterator

from ..codegen.boards import BOARDS
from ..codegen.toolchain import missing_compiler
from ..emulator import missing_emulator
from .checks import Check


def check_toolchains() -> Iterator[Check]:
    for board in BOARDS:
        missing = missing_compiler(board) or missing_emulator(board)
        yield Check(board.name, not missing, missing or "can be built and emulated", optional=True)

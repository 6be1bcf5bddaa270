"""What `doctor` says of each kind of board."""

from collections.abc import Iterator

from ..codegen.boards import built_in_boards
from ..codegen.toolchain import missing_compiler
from ..emulator import missing_emulator
from .checks import Check


def check_toolchains() -> Iterator[Check]:
    for board in built_in_boards():
        if board.emulation:
            missing = missing_compiler(board) or missing_emulator(board)
            ready = "can be built and emulated"
        else:
            missing = None
            ready = "builds in the Arduino IDE or PlatformIO, and has no emulator"
        yield Check(board.name, not missing, f"{missing or ready} ({board.how_tested})", optional=True)

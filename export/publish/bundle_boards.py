"""Which boards a bundle gets a project for."""

from pathlib import Path

from ...common.trust import is_trusted, remember
from ...firmware_bridge.codegen.board_file import BOARD_FILE
from ...firmware_bridge.codegen.boards import BOARD_NAMES, Board, board_named
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from .user_files import FIRMWARE_FOLDER, OldBundle


def check_apart(board: Board, bundle: Path) -> None:
    """An export copies the board's folder, and must never write to it."""
    bundle = bundle.resolve()
    if bundle.is_relative_to(board.folder):
        raise InputError(f"The bundle {bundle} would be in the board's own folder. Choose an --out outside it.")
    if board.folder.is_relative_to(bundle / FIRMWARE_FOLDER):
        raise InputError(f"Export writes {bundle / FIRMWARE_FOLDER} anew. Move the board {board.folder} out of it.")


def _own_board(project: Path, folder: str) -> Board:
    """A board's Makefile is code, so one that only the bundle names is not built."""
    remedy = f"or move {project} out of the bundle."
    if not is_trusted(folder):
        raise InputError(
            f"The bundle names the board {folder!r}, which you have not named before, so it was not built. "
            f"If you trust it, name it yourself with --board, {remedy}"
        )
    if not Path(folder, BOARD_FILE).is_file():
        raise InputError(f"The bundle's board {folder!r} has gone. Name it where it is now with --board, {remedy}")
    return board_named(Path(folder))


def boards_for(bundle: Path | None, asked: StrPath | None) -> list[Board]:
    """The board that was asked for, and those that the bundle has already, so that none keeps the old policy."""
    boards = {}
    if asked is not None:
        board = board_named(asked)
        boards[board.name] = board
        if not board.is_built_in:
            remember(str(board.folder))
    if bundle is not None:
        own_folders = OldBundle(bundle).board_folders()
        for project in bundle.glob(f"{FIRMWARE_FOLDER}/*/"):
            if project.name in boards:
                continue
            if project.name in own_folders:
                boards[project.name] = _own_board(project, own_folders[project.name])
            elif project.name in BOARD_NAMES:
                boards[project.name] = board_named(project.name)
        for board in boards.values():
            check_apart(board, bundle)
    return [boards[name] for name in sorted(boards)]

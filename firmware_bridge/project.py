"""A firmware project for one policy and one board, which builds as it is."""

import shutil
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from ..runtime.errors import CheckError
from ..runtime.files import StrPath
from ..runtime.interface.channels import Interface
from ..runtime.policy import Policy
from .codegen import project_sources
from .codegen.board_sources import board_files
from .codegen.boards import BOARD_NAMES, WIRINGS, Board, board_named
from .codegen.c_source import KERNEL_FOLDER
from .codegen.toolchain import BUILD_FOLDER, FIRMWARE, BuildError, build_firmware, image_size, missing_compiler
from .wire.protocol import BAUD_RATES, baud_problem, check_fits_link
from .wire.timing import estimate_exchange

__all__ = ["BOARD_NAMES", "write_project"]

_LINK_RAM_BYTES = 250  # a little under what the link takes before its buffers
_RAM_BYTES_PER_CHANNEL = 12  # in the readings, and in a frame each way


def _generated_files(policy: Policy, board: Board) -> dict[str, bytes]:
    shared = [*KERNEL_FOLDER.glob("*.[ch]"), *(FIRMWARE / "link").iterdir(), *(FIRMWARE / "project").glob("*.[ch]")]
    if not board.is_arduino:
        shared.append(FIRMWARE / "project" / "rules.mk")
    sources = {path.name: path.read_bytes() for path in shared}
    sources["hde_config.h"] = project_sources.config_header(policy, board).encode()
    sources["hde_known_policy.h"] = project_sources.known_policy_header(policy).encode()
    sources["hde_policy_data.h"] = project_sources.data_header(policy).encode()
    if board.is_arduino:  # the Arduino IDE has no place for the kernel's build options
        sources["hde.h"] = b'#include "hde_config.h"\n' + sources["hde.h"]
    return board_files(board) | {f"{board.sources}/{name}": content for name, content in sources.items()}


def write_sources(policy: Policy, board: Board, folder: Path, previous: Path | None = None) -> bool:
    """Write the project without building it. Returns whether it has files of the user's, from `previous`."""
    check_fits_link(policy.interface)
    generated = _generated_files(policy, board)
    for name, content in generated.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    robot_file = folder / board.robot_file
    template = project_sources.robot_file(policy.interface, board).encode()
    fresh_file = robot_file.with_name(robot_file.name + ".new")

    kept = False
    for path in sorted(previous.rglob("*")) if previous else []:
        relative = path.relative_to(previous or "")
        is_ours = (
            relative.as_posix() in generated or relative.name.startswith("hde_") or folder / relative == fresh_file
        )
        if (path.is_symlink() or path.is_file()) and not is_ours and relative.parts[0] != BUILD_FOLDER:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, folder / relative, follow_symlinks=False)
            kept = True
    if not (robot_file.exists() or robot_file.is_symlink()):
        robot_file.write_bytes(template)
    elif robot_file.exists() and project_sources.interface_id(policy.interface).encode() not in robot_file.read_bytes():
        fresh_file.write_bytes(template)
    return kept


def _check_fit(board: Board, flash: int, ram: int, about: str) -> None:
    for kind, needed, available in (
        ("flash", flash, board.flash_bytes),
        ("RAM", ram + board.stack_bytes, board.ram_bytes),
    ):
        if available and needed > available:
            raise CheckError(
                f"The policy does not fit the {board.name}: the firmware needs {about}{needed:,} bytes of {kind}, and "
                f"it has {available:,}. Export with a smaller --D or fewer bits, or choose a larger board."
            )


def _line_problems(interface: Interface, board: Board, baud: int) -> Iterator[str]:
    """What would keep a host from driving the board in time."""
    if baud and baud not in BAUD_RATES:
        yield f"A host does not find {baud:,} baud by itself. Pass --baud {baud} with --port."
    exchange = estimate_exchange(interface, baud, board.delays)
    if problem := baud_problem(interface, baud, board.baud_rates):
        yield problem
    elif board.usb_delay_us and (problem := exchange.problem(interface.period_us)):
        yield f"If a host drives the {board.name}, {problem}."


def write_project(policy: Policy, board: Board | StrPath, folder: Path, previous: Path | None = None) -> dict[str, Any]:
    """Write the project for `board` into `folder`, keep the user's files from `previous`, and build it if possible.

    Returns its figures as JSON values. If it was not built, `note` says why, and the sizes are lower bounds.
    Raises CheckError if the policy does not fit.
    """
    target = board_named(board)
    interface = policy.interface
    channels = len(interface.observations) + len(interface.actions)
    flash = target.library_flash_bytes + len(policy.data)
    ram = _LINK_RAM_BYTES + _RAM_BYTES_PER_CHANNEL * channels + project_sources.policy_ram_bytes(policy, target)
    _check_fit(target, flash, ram, "at least ")
    if target.largest_policy_bytes and len(policy.data) > target.largest_policy_bytes:
        raise CheckError(
            f"The policy does not fit the {target.name}: it has {len(policy.data):,} bytes, and the largest may have "
            f"{target.largest_policy_bytes:,}. Export with a smaller --D or fewer bits, or choose a larger board."
        )
    has_users_files = write_sources(policy, target, folder, previous)

    build_failed = False
    if not (note := missing_compiler(target)):
        try:
            with ThreadPoolExecutor() as pool:  # each wiring has its own build folder
                with_policy, _ = pool.map(partial(build_firmware, target, folder), WIRINGS)
            flash, ram = image_size(with_policy) or (flash, ram)
        except BuildError as error:
            if not has_users_files:
                raise
            build_failed = True
            note = f"It does not build with your files, which were kept: {error}"
            shutil.rmtree(folder / BUILD_FOLDER, ignore_errors=True)
    _check_fit(target, flash, ram, "")
    baud = project_sources.baud_for(interface, target)
    if note and (target.programs or target.is_native):
        warnings.warn(f"The {target.name} project was not built. {note}", stacklevel=2)
    for problem in _line_problems(interface, target, baud):
        warnings.warn(problem, stacklevel=2)
    return {
        "built": note is None,
        "build_failed": build_failed,  # a compiler was there, and the user's files did not build
        "note": note,
        "flash_bytes": flash,
        "ram_bytes": ram,
        "flash_limit": target.flash_bytes,
        "ram_limit": target.ram_bytes,
        "baud": baud,
        "host_hz": estimate_exchange(interface, baud, target.delays).highest_hz if target.usb_delay_us else None,
        "resets_on_open": target.resets_on_open,
        "robot_file": target.robot_file,
        "tested": target.how_tested,
        "flashing": target.flashing,
        "board_folder": None if target.is_built_in else str(target.folder),
    }

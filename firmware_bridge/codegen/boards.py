"""The boards that a project can be made for."""

from dataclasses import dataclass

from ...runtime.errors import InputError, suggest
from ..wire.protocol import BAUD_RATES


@dataclass(frozen=True)
class Board:
    """A kind of board: its memory, its compilers and its emulator. A size of None has no limit."""

    name: str
    ports: tuple[str, ...]  # the folders of firmware/ports that make up its project
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    library_flash_bytes: int = 0  # a little under what the code takes, to refuse a policy without a toolchain
    stack_bytes: int = 0  # of the RAM, what must stay free
    upload_bytes: int = 0  # RAM for an uploaded policy and its work area
    baud_rates: tuple[int, ...] = BAUD_RATES
    compilers: tuple[str, ...] = ()  # none means this computer's C compiler
    compiler_packages: str = "gcc"
    qemu_machine: str = ""
    is_arduino: bool = False

    @property
    def sources(self) -> str:
        """The project's folder for generated sources."""
        return "HdEdge/src" if self.is_arduino else "src"

    @property
    def robot_file(self) -> str:
        return "HdEdge/src/robot.cpp" if self.is_arduino else "robot.c"


_ARM_COMPILERS = ("make", "arm-none-eabi-gcc")
_ARM_PACKAGES = "make gcc-arm-none-eabi libnewlib-arm-none-eabi"

BOARDS = (
    Board("native", ("native",), upload_bytes=2**20, baud_rates=()),
    Board(
        "uno",
        ("uno",),
        flash_bytes=32_256,  # the bootloader has the rest
        ram_bytes=2048,
        library_flash_bytes=11_000,
        stack_bytes=320,
        compilers=("make", "arduino-builder", "avr-gcc"),
        compiler_packages="make arduino-builder arduino-core-avr gcc-avr avr-libc",
        is_arduino=True,
    ),
    Board(
        "cortex-m0",
        ("cortex-m", "cortex-m0"),
        flash_bytes=256 * 1024,
        ram_bytes=16 * 1024,
        library_flash_bytes=10_000,
        stack_bytes=1024,
        upload_bytes=8 * 1024,
        baud_rates=(115_200, 250_000, 1_000_000),
        compilers=_ARM_COMPILERS,
        compiler_packages=_ARM_PACKAGES,
        qemu_machine="microbit",
    ),
    Board(
        "cortex-m4",
        ("cortex-m", "cortex-m4"),
        flash_bytes=512 * 1024,
        ram_bytes=128 * 1024,
        library_flash_bytes=7_000,
        stack_bytes=1024,
        upload_bytes=32 * 1024,
        compilers=_ARM_COMPILERS,
        compiler_packages=_ARM_PACKAGES,
        qemu_machine="mps2-an386",
    ),
)
BOARD_NAMES = tuple(board.name for board in BOARDS)
WIRINGS = ("policy_on_board", "policy_on_host")


def board_named(name: str) -> Board:
    if name not in BOARD_NAMES:
        raise InputError(f"There is no board '{name}'. {suggest(name, BOARD_NAMES)}")
    return BOARDS[BOARD_NAMES.index(name)]

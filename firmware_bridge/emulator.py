"""Runs real firmware on an emulator, behind a serial port."""

import ctypes
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..runtime.errors import InputError, suggest
from ..runtime.files import StrPath, check_is_file
from ..runtime.policy import Policy
from .codegen.boards import DEFAULT_BOARD, WIRINGS, Board, Emulation, board_named
from .codegen.toolchain import FIRMWARE, build_firmware, compile_for_host, host_compiler, missing_programs
from .project import write_sources
from .virtual.terminal import pseudo_terminal
from .wire.protocol import LinkError

_SIMAVR_PACKAGES = "gcc libsimavr-dev libelf-dev"
_SET_PIN, _PEEK, _STACK_BYTES, _RUN, _ATTACH_I2C, _SET_I2C_REGISTER, _GET_I2C_REGISTER, _JAM_I2C = range(8)
_PR_SET_PDEATHSIG = 1
_CONTROL_TIMEOUT_S = 60


def _check_i2c_registers(first: int, count: int) -> None:
    if not 0 <= first <= first + count <= 256:
        raise InputError(f"The I2C device's registers are 0 to 255, not {first} to {first + count - 1}.")


class Emulator:
    """A running board. Open `port` as you would a real one. The methods reach into a chip on simavr."""

    def __init__(self, port: str, process: subprocess.Popen, control: socket.socket | None, pin_map: str = "") -> None:
        self.port = port
        self.process = process
        self._control = control
        self._pins = pin_map.split()

    def set_pin(self, pin: int, high: bool) -> None:
        """Drive a pin from outside. Pins have Arduino's numbers: an Uno's A0 to A5 are 14 to 19."""
        self._require_control()
        if not 0 <= pin < len(self._pins):
            raise InputError(f"This board's pins are 0 to {len(self._pins) - 1}, not {pin}.")
        port, bit = self._pins[pin]
        self._ask(_SET_PIN, 8 * (ord(port) - ord("A")) + int(bit), high)

    def peek(self, address: int) -> int:
        """A byte of the data space, where the registers are: PORTB is at 0x25, and OCR1AL at 0x88."""
        return self._ask(_PEEK, address)

    def attach_i2c(self, address: int | None) -> None:
        """Plug in the I2C bus's one device, which has 256 registers. None unplugs it."""
        if address is not None and not 1 <= address <= 127:
            raise InputError(f"An I2C address is from 1 to 127, not {address}.")
        self._ask(_ATTACH_I2C, address or 0)

    def set_i2c_registers(self, first: int, data: bytes) -> None:
        """What the firmware will read from the device, from the register `first` on."""
        _check_i2c_registers(first, len(data))
        for register, value in enumerate(data, first):
            self._ask(_SET_I2C_REGISTER, register, value)

    def i2c_registers(self, first: int, count: int) -> bytes:
        _check_i2c_registers(first, count)
        return bytes(self._ask(_GET_I2C_REGISTER, first + offset) for offset in range(count))

    def jam_i2c(self, jammed: bool = True) -> None:
        """While the bus is jammed, as by a clock line held low, no transfer of Arduino's Wire ends."""
        self._ask(_JAM_I2C, jammed)

    def stack_bytes(self) -> int:
        """The most stack that has been used since the start."""
        return self._ask(_STACK_BYTES)

    def run_for(self, microseconds: int) -> None:
        """Run this much of the chip's time at full speed. From then on, its time passes only in this call."""
        self._ask(_RUN, microseconds)

    def _require_control(self) -> socket.socket:
        if self._control is None:
            raise InputError("Only simavr, the emulator of the AVR boards, gives access to its chip.")
        return self._control

    def _ask(self, operation: int, first: int = 0, second: int = 0) -> int:
        control = self._require_control()
        try:
            control.sendall(struct.pack("III", operation, first, second))
            return struct.unpack("I", control.recv(4))[0]
        except (OSError, struct.error):
            raise LinkError("The emulator has stopped: the firmware crashed.") from None


def emulation_of(board: Board) -> Emulation:
    """Raises InputError if it has none, since another chip's emulator would prove nothing of this one."""
    if board.emulation is None:
        raise InputError(
            f"The {board.name} has no emulator ({board.how_tested}). Flash its project, and test the real board with "
            "--port. Without --board, the same policy and link are tested as a program on this computer."
        )
    return board.emulation


def missing_emulator(board: Board) -> str | None:
    """What is missing and how to install it, or None if nothing is."""
    program = emulation_of(board).program
    if program == "qemu-system-arm":
        return missing_programs([program], packages=program)
    if program == "simavr":
        compiler = host_compiler()
        probe = {"input": b"#include <simavr/sim_avr.h>", "capture_output": True}
        if not compiler or subprocess.run([*compiler, "-E", "-x", "c", "-"], **probe).returncode:
            return f"simavr's library is not installed. On Debian: sudo apt install {_SIMAVR_PACKAGES}"
    return None


def _end_with_parent() -> Callable[[], object] | None:
    """QEMU would otherwise run for ever after a kill -9 of this process."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _check_built_for(chip: str, image: Path, board: Board) -> None:
    """avr-gcc notes the chip's name in what it links."""
    check_is_file(image)
    if f"\0{chip}\0".encode() not in image.read_bytes():
        raise InputError(
            f"The firmware was not built for the {chip}, which the {board.name} emulates. "
            "Check that [emulator] in its board.toml names the board's own chip."
        )


@contextmanager
def start_emulator(
    board: Board | StrPath, image: StrPath, *, paused: bool = False, bootloader: StrPath | None = None
) -> Iterator[Emulator]:
    """Run the ELF file `image` as `board` until the block ends.

    On simavr, a `paused` chip waits for `run_for` from the start, and every reset leads into the HEX file `bootloader`.
    """
    target = board_named(board)
    emulation = emulation_of(target)
    if (paused or bootloader) and emulation.program != "simavr":
        raise InputError("Only simavr, the emulator of the AVR boards, can start paused or in a bootloader.")
    if emulation.program == "simavr":
        _check_built_for(emulation.machine, Path(image), target)
    image = os.path.abspath(image)
    if missing := missing_emulator(target):
        raise InputError(f"Cannot emulate the {target.name}: {missing}")
    with ExitStack() as stack:
        board_end, port = stack.enter_context(pseudo_terminal())
        command = [image]
        control = None
        inherited = []
        if emulation.program == "qemu-system-arm":
            command = [emulation.program, "-M", emulation.machine, "-display", "none", "-monitor", "none"]
            command += ["-chardev", "stdio,id=line,signal=off", "-serial", "chardev:line", "-kernel", image]
        elif emulation.program == "simavr":
            host = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hdedge-"))) / "simavr_host"
            compile_for_host([FIRMWARE / "hosts" / "simavr_host.c", "-lsimavr"], host)
            control, its_end = map(stack.enter_context, socket.socketpair())
            control.settimeout(_CONTROL_TIMEOUT_S)
            command = [str(host), emulation.machine, str(target.clock_hz), image, str(its_end.fileno())]
            command += ["paused" if paused else "running"]
            command += [os.path.abspath(bootloader)] if bootloader else []
            inherited = [its_end]
        process = subprocess.Popen(
            command,
            stdin=board_end,
            stdout=board_end,
            stderr=subprocess.DEVNULL,
            pass_fds=[each.fileno() for each in inherited],
            start_new_session=True,  # Ctrl-C is for the host, which still has to disarm the board
            preexec_fn=_end_with_parent(),
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        for each in inherited:
            each.close()
        yield Emulator(port, process, control, emulation.pin_map)


@contextmanager
def emulate(
    policy: Policy, board: Board | StrPath = DEFAULT_BOARD, wiring: str = "policy_on_board"
) -> Iterator[Emulator]:
    """Build a fresh project for `policy`, with the robot file as export first writes it, and run it."""
    target = board_named(board)
    emulation_of(target)
    if wiring not in WIRINGS:
        raise InputError(f"There is no wiring '{wiring}'. {suggest(wiring, WIRINGS)}")
    with tempfile.TemporaryDirectory(prefix="hdedge-") as folder:
        write_sources(policy, target, Path(folder))
        with start_emulator(target, build_firmware(target, Path(folder), wiring)) as emulator:
            yield emulator

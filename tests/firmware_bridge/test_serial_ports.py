"""Serial ports as other systems have them, and boards that restart when their port is opened."""

import array
import errno
import fcntl
import termios
import types

import pytest
import serial
from serial import serialposix

from hdedge.firmware_bridge import LinkError
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.virtual.board import VirtualBoard
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal
from hdedge.firmware_bridge.wire.protocol import BAUD_RATES, choose_baud
from hdedge.firmware_bridge.wire.serial_port import open_port
from hdedge.runtime import InputError
from support.boards import robot_interface, served

INTERFACE = robot_interface()
pytestmark = pytest.mark.skipif(not hasattr(serialposix, "BOTHER"), reason="these imitate other systems on Linux")


def kernel_baud(descriptor):
    settings = array.array("i", [0] * 64)
    fcntl.ioctl(descriptor, serialposix.TCGETS2, settings)
    return settings[10]


@pytest.fixture
def new_glibc(monkeypatch):
    set_attributes = termios.tcsetattr

    def refuse_placeholder(descriptor, when, attributes):
        if serialposix.BOTHER in attributes[4:6]:
            raise termios.error(errno.EINVAL, "Invalid argument")
        set_attributes(descriptor, when, attributes)

    monkeypatch.setattr(termios, "tcsetattr", refuse_placeholder)


def refuse_unnamed_rates(monkeypatch, error):
    def refuse(port, baud):
        raise error

    monkeypatch.setattr(serial.Serial, "_set_special_baudrate", refuse)


def test_250_000_baud_is_set_with_a_glibc_that_refuses_pyserials_way(new_glibc):
    with pseudo_terminal() as (descriptor, name):
        with pytest.raises(termios.error):
            serial.Serial(name, 250_000)
        with open_port(name, 250_000, timeout_s=0) as port:
            assert kernel_baud(descriptor) == port.baudrate == 250_000
            port.timeout = 1  # pyserial sets everything again
            assert kernel_baud(descriptor) == 250_000
    with served(INTERFACE) as board, Link(board.port, INTERFACE) as link:
        assert choose_baud(INTERFACE) == 250_000 and link.interface == INTERFACE


def test_a_pseudo_terminal_on_macos_takes_any_rate(monkeypatch):
    refuse_unnamed_rates(monkeypatch, OSError(errno.ENOTTY, "Inappropriate ioctl for device"))
    with served(INTERFACE) as board, Link(board.port, baud=250_000) as link:
        assert link.interface == INTERFACE


def test_a_rate_that_the_port_lacks_is_passed_over_and_named(monkeypatch):
    refuse_unnamed_rates(monkeypatch, ValueError("Failed to set custom baud rate"))
    with served(INTERFACE) as board:
        with pytest.raises(InputError, match="cannot run at 250,000 baud"):
            Link(board.port, baud=250_000)
        with Link(board.port, INTERFACE) as link:
            assert link.interface == INTERFACE
    with pseudo_terminal() as (_, name), pytest.raises(LinkError, match="cannot run at 250000 baud: build"):
        Link(name, INTERFACE, timeout_s=0.1)


def test_an_absurd_rate_is_refused():
    with pseudo_terminal() as (_, name), pytest.raises(InputError, match="cannot run at"):
        open_port(name, 10**30, timeout_s=0)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (FileNotFoundError(2, "The system cannot find the file specified."), "no port COM7"),
        (PermissionError(13, "Access is denied."), "COM7 is in use"),
    ],
)
def test_the_errors_of_windows_get_their_remedies(monkeypatch, cause, words):
    def fail(port):
        raise serial.SerialException(f"could not open port {port.portstr!r}: {cause!r}")

    monkeypatch.setattr(serial.Serial, "open", fail)
    with pytest.raises(InputError, match=words):
        open_port("COM7", timeout_s=0)


class Mega:
    """A line to a board behind the Mega's bootloader, on a fake clock. Opening it resets the board."""

    def __init__(self, monkeypatch, baud, *, deaf_s, start_up_s=0.0):
        self.now = 0.0
        self._board = VirtualBoard(INTERFACE)
        self._board_baud = baud
        self._baud = None
        self._deaf_s = deaf_s  # while the chip is held in reset
        self._start_up_s = start_up_s
        self._leaves_bootloader_at = deaf_s + 0.9
        self._arrived = b""
        monkeypatch.setattr("hdedge.firmware_bridge.link.Line", lambda *_: self)
        monkeypatch.setattr("hdedge.firmware_bridge.link.time", types.SimpleNamespace(monotonic=lambda: self.now))

    def try_baud(self, baud):
        self._baud = baud
        return True

    def write(self, data):
        running_s = self.now - self._leaves_bootloader_at
        if self._deaf_s <= self.now < self._leaves_bootloader_at:
            self._leaves_bootloader_at = self.now + 5.0
        elif running_s >= self._start_up_s and self._baud == self._board_baud:
            self._board.time_us.value = round(1e6 * running_s)
            self._arrived += self._board.poll(data)

    def read(self, timeout_s):
        self.now += 0.001 if self._arrived else timeout_s + 1e-6
        arrived, self._arrived = self._arrived, b""
        return arrived

    def close(self):
        pass


@pytest.mark.parametrize("baud", BAUD_RATES)
@pytest.mark.parametrize(
    ("deaf_s", "start_up_s", "within_s"), [(0.065, 0, 2.5), (0, 0, 12), (0, 3, 15), (0.065, 8, 12)]
)
def test_the_handshake_lets_the_megas_bootloader_time_out(monkeypatch, baud, deaf_s, start_up_s, within_s):
    mega = Mega(monkeypatch, baud, deaf_s=deaf_s, start_up_s=start_up_s)
    with Link("mega") as link:
        assert link.interface == INTERFACE and link.was_reset and mega.now < within_s
        assert "reset the board" in link.describe_start() and "put it in place" in link.describe_start()


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_board_that_was_already_running_is_not_said_to_have_restarted(lockstep):
    with served(INTERFACE, lockstep=lockstep, time_us=60_000_000) as board, Link(board.port) as link:
        assert not link.was_reset

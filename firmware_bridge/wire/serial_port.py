"""Opens a serial port or a pyserial URL on any system, with errors that name a remedy."""

import contextlib
import errno
import sys
from functools import partial

import serial

from ...runtime.errors import InputError

_USUAL_BAUD = 115_200  # every system has it
_WRITE_TIMEOUT_S = 1.0

if sys.platform != "win32":
    import termios

    PORT_ERRORS = (OSError, termios.error)  # what pyserial raises when a port fails

    class DevicePort(serial.Serial):
        """pyserial 3.5's port, mended for the rates that termios has no name for, such as 250,000."""

        def _reconfigure_port(self, force_update: bool = False) -> None:
            try:
                super()._reconfigure_port(force_update)  # pyright: ignore[reportAttributeAccessIssue]
            except termios.error:
                # From 2.42 on, glibc refuses the placeholder that pyserial sets before the kernel is given the rate.
                baud = self._baudrate
                self._baudrate = _USUAL_BAUD
                try:
                    super()._reconfigure_port(force_update)  # pyright: ignore[reportAttributeAccessIssue]
                finally:
                    self._baudrate = baud
                self._set_special_baudrate(baud)

        def _set_special_baudrate(self, baudrate: int) -> None:
            try:
                super()._set_special_baudrate(baudrate)  # pyright: ignore[reportAttributeAccessIssue]
            except OSError as error:
                if error.errno != errno.ENOTTY:  # a pseudo-terminal on macOS, which has no speed to set
                    raise

else:
    PORT_ERRORS = (OSError,)
    DevicePort = serial.Serial


def permission_remedy() -> str:
    if sys.platform == "linux":
        return "Run `sudo usermod -aG dialout $USER`, and log in again"
    return "Check who owns it with `ls -l`"


def _explain_failure(name: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    # On Windows pyserial gives the cause only as text, and a port that is in use denies access.
    if code == errno.ENOENT or "FileNotFoundError(" in str(error):
        return f"There is no port {name}. Check the cable, and list the ports with: hdedge doctor"
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError(" in str(error):
        return f"{name} is in use. Close the other program, such as a serial monitor or another hdedge."
    if code in (errno.EACCES, errno.EPERM):
        return f"You have no permission for {name}. {permission_remedy()}."
    return f"Cannot open {name} as a serial port: {error}. List the ports with: hdedge doctor"


def try_baud(port: serial.Serial, baud: int) -> bool:
    """Returns whether the port now runs at this rate. One that cannot keeps the rate that it had."""
    previous = port.baudrate
    if baud == previous:
        return True
    refusals = (*PORT_ERRORS, ValueError, OverflowError, NotImplementedError)
    try:
        port.baudrate = baud
    except refusals:
        with contextlib.suppress(*refusals):  # a port that has gone says so at its next use
            port.baudrate = previous
        return False
    return True


def open_port(name: str, baud: int | None = None, *, timeout_s: float) -> serial.Serial:
    """Open a port for this program alone, at `baud` or else at 115,200. A read waits for up to `timeout_s`."""
    if not name.strip():
        raise InputError("The port's name is empty. If it comes from a variable, check that this is set.")
    # On Windows a write waits until the device has taken it, and one that has hung never does.
    opener = serial.serial_for_url if "://" in name else partial(DevicePort, write_timeout=_WRITE_TIMEOUT_S)
    try:
        port = opener(name, _USUAL_BAUD, timeout=timeout_s, exclusive=True)
    except (*PORT_ERRORS, ValueError) as error:
        raise InputError(_explain_failure(name, error)) from None
    if baud and not try_baud(port, baud):
        port.close()
        raise InputError(f"{name} cannot run at {baud:,} baud. Check --baud, or use another rate or adapter.")
    with contextlib.suppress(AttributeError, ValueError, NotImplementedError):
        port.set_low_latency_mode(True)  # on Linux, cuts an FTDI adapter's 16 ms latency timer to 1 ms
    return port

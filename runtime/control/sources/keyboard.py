"""The keys that were pressed at a terminal, read without waiting and without showing them."""

import contextlib
import os
import select
import sys

_READ_BYTES = 256

if sys.platform == "win32":
    import msvcrt

    _SPECIAL_KEY = ("\0", "\xe0")  # such a key gives one of these, and then its own code
    _ARROWS = {"H": "\x1b[A", "P": "\x1b[B", "M": "\x1b[C", "K": "\x1b[D"}

    class _WindowsKeyboard:
        """The console, which has no modes to change."""

        def __init__(self, descriptor: int) -> None:
            self._is_taken = False

        def read(self) -> str | None:
            text = ""
            while len(text) < _READ_BYTES and msvcrt.kbhit():
                key = msvcrt.getwch()
                if key == "\x03":
                    raise KeyboardInterrupt  # it is no signal while the console is being read
                text += _ARROWS.get(msvcrt.getwch(), "") if key in _SPECIAL_KEY else key
            was_taken = self._is_taken
            self._is_taken = True
            return text if was_taken else ""

        def restore(self) -> None:
            while msvcrt.kbhit():
                msvcrt.getwch()

    Keyboard = _WindowsKeyboard

else:
    import termios

    _LOCAL_MODES = 3  # indices into what tcgetattr gives
    _CONTROL_KEYS = 6

    class Keyboard:
        """A terminal. The first `read` takes it over and drops earlier typing, and `restore` gives it back."""

        def __init__(self, descriptor: int) -> None:
            self._descriptor = descriptor
            self._usual_modes: list | None = None

        def read(self) -> str | None:
            """The new keys, with arrows as escape sequences. None if the terminal has hung up."""
            if self._usual_modes is None:
                self._take()
            if not select.select([self._descriptor], [], [], 0)[0]:
                return ""
            try:
                return os.read(self._descriptor, _READ_BYTES).decode("latin-1") or None
            except OSError:
                return None

        def restore(self) -> None:
            if self._usual_modes:
                with contextlib.suppress(termios.error):  # it may have hung up
                    termios.tcflush(self._descriptor, termios.TCIFLUSH)  # or the shell would get the last keys
                    termios.tcsetattr(self._descriptor, termios.TCSANOW, self._usual_modes)

        def _take(self) -> None:
            self._usual_modes = termios.tcgetattr(self._descriptor)
            modes = termios.tcgetattr(self._descriptor)
            modes[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
            modes[_CONTROL_KEYS][termios.VMIN] = 1
            modes[_CONTROL_KEYS][termios.VTIME] = 0
            # Ctrl-C stays. Ctrl-\ and Ctrl-Z would end or freeze the program with the terminal as it is now.
            for key in (termios.VQUIT, termios.VSUSP):
                modes[_CONTROL_KEYS][key] = os.fpathconf(self._descriptor, "PC_VDISABLE")
            termios.tcflush(self._descriptor, termios.TCIFLUSH)
            termios.tcsetattr(self._descriptor, termios.TCSANOW, modes)

"""Calls the user's code in the guard, so that neither an exception nor a hang in it keeps the motors running."""

import contextlib
import faulthandler
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...common import user_code
from ...runtime.errors import HdedgeError
from ..wire.protocol import Trip
from .device import DeviceFault

OPENING_S = 30.0  # for a class's import and its constructor
PATIENT_S = 5.0  # for any other call, but `read` and `write` while the robot is armed
LAST_CHANCE_S = 2.0  # for a call that has hung to return, before the guard ends itself
_CHECK_S = 0.02
_STDERR = 2
_OUR_FILES = (__file__, user_code.__file__)


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    # The first file after ours is the user's. Those after it are the libraries that it calls.
    files = [each.filename for each in frames if each.filename not in _OUR_FILES and not each.filename.startswith("<")]
    lines = [frame.lineno for frame in frames if files and frame.filename == files[0]]
    place = f" at line {lines[-1]} of {Path(files[0]).name}" if lines else ""
    return f"{type(error).__name__}{place}: {error}".rstrip(".: ")


class UserCalls:
    """The calls all run on the thread that made this. While one hangs, another thread calls `on_hang`."""

    def __init__(self) -> None:
        self.limit_s = PATIENT_S  # for a call that states none
        self.on_hang: Callable[[DeviceFault], None] = lambda fault: None
        self.hung: str | None = None  # the title of the call that is overdue
        self._running: tuple[str, float, float] | None = None  # its title, its limit, and when that ends
        self._watcher: threading.Thread | None = None
        self._turn = threading.Lock()  # only its holder may touch the guard and the device
        self._turn.acquire()

    def call(self, title: str, function: Callable[..., Any], *arguments: Any, limit_s: float | None = None) -> Any:
        """`title` is such as `Rover.read()`. Raises DeviceFault."""
        try:
            if threading.current_thread() is self._watcher:
                return function(*arguments)
            return self._watched(title, function, arguments, limit_s or self.limit_s)
        except DeviceFault:
            raise
        except HdedgeError as error:
            raise DeviceFault(Trip.CLASS_FAILED, f"{title} failed: {str(error).rstrip('.')}") from None
        except BaseException as error:  # sys.exit() too
            raise DeviceFault(Trip.CLASS_FAILED, f"{title} raised {_describe(error)}") from None

    def _watched(self, title: str, function: Callable[..., Any], arguments: tuple, limit_s: float) -> Any:
        if self._watcher is None:
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()
        self._running = (title, limit_s, time.perf_counter() + limit_s)
        self._turn.release()
        try:
            result = function(*arguments)
        finally:
            self._turn.acquire()
            self._running = None
            was_late = self.hung is not None
            if was_late:
                self.hung = None
                faulthandler.cancel_dump_traceback_later()
        if was_late:
            raise _hang_fault(title, limit_s)
        return result

    def _watch(self) -> None:
        while True:
            time.sleep(_CHECK_S)
            running = self._running
            if running is None or self.hung or time.perf_counter() < running[2]:
                continue
            with self._turn:
                if self._running is running:
                    title, limit_s, _ = running
                    self.hung = title
                    # This shows where it hangs, and needs nothing of Python's to end the process.
                    faulthandler.dump_traceback_later(LAST_CHANCE_S, exit=True, file=_STDERR)
                    with contextlib.suppress(DeviceFault):
                        self.on_hang(_hang_fault(title, limit_s))


def _hang_fault(title: str, limit_s: float) -> DeviceFault:
    return DeviceFault(
        Trip.CLASS_FAILED,
        f"{title} did not return within {1e3 * limit_s:,.0f} ms. Give whatever it waits for a timeout",
    )

"""Set-points from a gamepad, through Linux's joystick device. It sends only changes, so a held stick is silent."""

import math
import os
import stat
import struct
import time
from collections.abc import Callable, Sequence
from typing import Self

from ...errors import InputError
from ...files import StrPath
from ...interface.set_points import SetPoint
from .stick import moved, value_at

DEFAULT_GAMEPAD = "/dev/input/js0"
EVENT = struct.Struct("=IhBB")  # milliseconds, value, type, number
_AXIS = 0x02
_INITIAL_STATE = 0x80
_FULL_TILT = 32767
# For each set-point, its axis. The kernel counts up and left as negative; here they are more.
_AXES = {1: "left stick up", 0: "left stick left", 3: "right stick left", 4: "right stick up"}
_DEAD_ZONE = 0.1  # a stick that is let go does not return to exactly zero
_PLACE_TRAVEL_S = 2.0  # from rest to a bound, at full tilt
_LONGEST_TICK_S = 0.1
_READ_BYTES = 512 * EVENT.size


def _tilt(value: int) -> float:
    share = (min(abs(value) / _FULL_TILT, 1) - _DEAD_ZONE) / (1 - _DEAD_ZONE)
    return math.copysign(max(share, 0), -value)


class GamepadSource:
    """Use it as a context manager. A stick sets a speed, and moves a place.

    An axis that is off its centre at the start counts only once it has been there: it may be a trigger, which rests
    at one end.
    """

    def __init__(self, path: StrPath, set_points: Sequence[SetPoint], report: Callable[[str], None]) -> None:
        if len(set_points) > len(_AXES):
            raise InputError(f"A gamepad steers up to {len(_AXES)} set-points. Fix the others with --set-point.")
        try:
            mode = os.stat(path).st_mode
            if not (stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)):
                raise InputError(f"{path} is not a device. A gamepad is one such as {DEFAULT_GAMEPAD}.")
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except FileNotFoundError:
            raise InputError(f"There is no gamepad at {path}. Plug one in, or name its device: --gamepad") from None
        except PermissionError:
            remedy = "Run `sudo usermod -aG input $USER`, and log in again."
            raise InputError(f"You have no permission for {path}. {remedy}") from None
        self._set_points = set_points
        self._report = report
        self._tilts: dict[int, float] = {}  # of the axes that count
        self._never_centred: set[int] = set()
        self._positions = [0.0] * len(set_points)
        self._unfinished = b""
        self._is_plugged_in = True
        self._read_at = math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    @property
    def legend(self) -> str:
        pairs = [f"{stick} for more {each.name}" for each, stick in zip(self._set_points, _AXES.values(), strict=False)]
        return f"The gamepad steers: {', '.join(pairs)}."

    def __call__(self) -> dict[str, float]:
        self._read_events()
        now = time.monotonic()
        seconds = min(max(now - self._read_at, 0), _LONGEST_TICK_S)
        self._read_at = now
        if not self._is_plugged_in:
            return {}
        for index, (set_point, axis) in enumerate(zip(self._set_points, _AXES, strict=False)):
            position = self._tilts.get(axis, 0.0)
            if set_point.stale == "hold":
                position = moved(set_point, self._positions[index], position * seconds / _PLACE_TRAVEL_S)
            self._positions[index] = position
        return {each.name: value_at(each, at) for each, at in zip(self._set_points, self._positions, strict=True)}

    def _read_events(self) -> None:
        try:
            data = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            if self._is_plugged_in:
                self._report("The gamepad is unplugged, so the set-points go stale.")
            self._is_plugged_in = False
            self._tilts = {}
            self._unfinished = b""
            return
        self._is_plugged_in = True
        data = self._unfinished + data
        whole = len(data) - len(data) % EVENT.size
        self._unfinished = data[whole:]
        for _, value, kind, axis in EVENT.iter_unpack(data[:whole]):
            if kind & ~_INITIAL_STATE == _AXIS:
                self._take(axis, _tilt(value), is_initial=bool(kind & _INITIAL_STATE))

    def _take(self, axis: int, tilt: float, is_initial: bool) -> None:
        if not tilt:
            self._never_centred.discard(axis)
        elif is_initial and axis not in self._tilts:  # the initial state also comes after the kernel's queue overflows
            self._never_centred.add(axis)
        if axis not in self._never_centred:
            self._tilts[axis] = tilt

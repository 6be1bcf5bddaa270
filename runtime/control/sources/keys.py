"""Set-points from the keys of a terminal. A terminal tells nothing of a key's release, but repeats one that is held."""

import os
import re
import time
from collections.abc import Sequence
from typing import Self

from ...errors import InputError
from ...interface.set_points import SetPoint
from ..steering import STALE_S
from .keyboard import Keyboard
from .stick import moved, value_at

_PAIRS = ("ws", "ad", "qe", "rf", "tg", "yh", "uj", "ik")  # for each set-point, the keys for more and for less
_ARROWS = {"A": "w", "B": "s", "D": "a", "C": "d"}
_SPEED_STEP = 0.25  # of the way from rest to a bound
_PLACE_STEP = 0.05
# An escape sequence, whose letters are no keys; the start of one; or any one key.
_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|(?P<unfinished>\x1b(?:[\[O][0-9;]{0,8})?\Z)|.", re.DOTALL)


class KeySource:
    """Use it as a context manager, which restores the terminal. That changes only at the first call, after any prompt.

    Any steering key keeps all the set-points fresh, since only the last key that was pressed repeats. A place stays
    wanted until a key moves it.
    """

    def __init__(self, descriptor: int, set_points: Sequence[SetPoint]) -> None:
        if not os.isatty(descriptor):
            raise InputError("--steer keys needs a terminal as standard input. For a pipe, use --steer stdin.")
        if len(set_points) > len(_PAIRS):
            raise InputError(f"Keys steer up to {len(_PAIRS)} set-points. Fix the others with --set-point.")
        self._keyboard = Keyboard(descriptor)
        self._set_points = set_points
        self._moves = {
            key: (index, sign)
            for index in range(len(set_points))
            for key, sign in zip(_PAIRS[index], (1, -1), strict=True)
        }
        self._positions = [0.0] * len(set_points)
        self._pressed_at = 0.0
        self._unfinished = ""
        self._has_hung_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keyboard.restore()

    @property
    def legend(self) -> str:
        pairs = [f"{more}/{less} {each.name}" for each, (more, less) in zip(self._set_points, _PAIRS, strict=False)]
        return f"Hold a key in this terminal to steer: {', '.join(pairs)}. The arrows are w, a, s and d. Space is rest."

    def __call__(self) -> dict[str, float]:
        keys = [key for key in self._new_keys() if key == " " or key in self._moves]
        if self._has_hung_up:
            return {}
        if keys:
            self._forget_stale_speeds()
        for key in keys:
            self._press(key)
        steered = zip(self._set_points, self._positions, strict=True)
        return {each.name: value_at(each, position) for each, position in steered if keys or each.stale == "hold"}

    def _forget_stale_speeds(self) -> None:
        now = time.monotonic()
        if now - self._pressed_at >= STALE_S:
            for index, set_point in enumerate(self._set_points):
                if set_point.stale == "rest":
                    self._positions[index] = 0.0
        self._pressed_at = now

    def _press(self, key: str) -> None:
        if key == " ":
            self._positions = [0.0] * len(self._positions)
            return
        index, sign = self._moves[key]
        set_point = self._set_points[index]
        step = _PLACE_STEP if set_point.stale == "hold" else _SPEED_STEP
        self._positions[index] = moved(set_point, self._positions[index], sign * step)

    def _new_keys(self) -> list[str]:
        text = self._keyboard.read()
        if text is None:
            self._has_hung_up = True
            return []
        matches = list(_KEY.finditer(self._unfinished + text))
        self._unfinished = "".join(match["unfinished"] or "" for match in matches)
        return [_ARROWS.get(match[0][-1], "") if len(match[0]) > 1 else match[0].lower() for match in matches]

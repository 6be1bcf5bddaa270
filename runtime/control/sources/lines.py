"""Set-points from lines such as `speed=0.3 turn=-1`."""

import contextlib
import math
import os
import select
import time
from collections.abc import Callable, Collection, Sequence

from ...errors import InputError
from ...interface.set_points import SetPoint
from ..steering import STALE_S, index_of_set_point

MAX_LINE_BYTES = 4096
_READ_BYTES = 2**16  # what a pipe holds
_NEWEST_LINES = 64  # of a backlog; so a flood costs a tick little time
_REPORTS_A_SECOND = 10


class LineSource:
    """Reads a descriptor, which it leaves open. A bad line is reported, and none of it counts.

    A line may not name those of the set-points that are `fixed`.
    """

    def __init__(
        self,
        descriptor: int,
        set_points: Sequence[SetPoint],
        report: Callable[[str], None],
        fixed: Collection[str] = (),
    ) -> None:
        self._descriptor = descriptor
        self._set_points = set_points
        self._report = report
        self._fixed = fixed
        self._unfinished = b""
        self._has_ended = False
        self._reports_left = 0
        self._more_reports_at = -math.inf

    @property
    def legend(self) -> str:
        example = " ".join(f"{each.name}={each.rest:g}" for each in self._set_points if each.name not in self._fixed)
        return f"Steer with lines such as `{example}`. A value is stale after {STALE_S:g} s, so keep sending it."

    def drop_backlog(self) -> None:
        """What was sent during a wait is not fresh."""
        self._new_lines()

    def __call__(self) -> dict[str, float]:
        values = {}
        for line in self._new_lines()[-_NEWEST_LINES:]:
            try:
                values |= self._parse(line)
            except InputError as error:
                self._report_bad_line(line, error)
        return values

    def _new_lines(self) -> list[bytes]:
        if self._has_ended or not select.select([self._descriptor], [], [], 0)[0]:
            return []
        data = b""
        with contextlib.suppress(OSError):  # a terminal that has hung up
            data = os.read(self._descriptor, _READ_BYTES)
        if not data:
            self._has_ended = True
            self._report(f"Standard input has ended, so the set-points are stale within {STALE_S:g} s.")
            return [self._unfinished]
        *lines, unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = unfinished[: MAX_LINE_BYTES + 1]  # enough to be refused when it ends
        return [line for line in lines if line]

    def _parse(self, line: bytes) -> dict[str, float]:
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"It is over {MAX_LINE_BYTES:,} bytes.")
        values = {}
        for pair in line.decode("utf-8-sig", "replace").split():
            name, equals, text = pair.partition("=")
            if not equals:
                raise InputError("Write NAME=VALUE, with spaces only between the pairs.")
            index_of_set_point(name, self._set_points)
            if name in self._fixed:
                raise InputError(f"--set-point has fixed '{name}'.")
            try:
                values[name] = float(text)
            except ValueError:
                raise InputError(f"{text!r:.40} is not a number.") from None
            if not math.isfinite(values[name]):
                raise InputError(f"{text!r:.40} is not a finite number.")
        return values

    def _report_bad_line(self, line: bytes, error: InputError) -> None:
        """Only so many, since a full terminal would hold up the loop."""
        if (now := time.monotonic()) >= self._more_reports_at:
            self._reports_left = _REPORTS_A_SECOND
            self._more_reports_at = now + 1
        if self._reports_left:
            self._reports_left -= 1
            self._report(f"Ignored the line {line[:60].decode(errors='replace')!r}. {error}")

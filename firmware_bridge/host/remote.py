"""Steers a board that runs its own policy. The host sends only set-points, and never arms or disarms it."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.loop import LoopReport
from ...runtime.control.steering import STALE_S, Steering
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ..link import Link
from ..wire.protocol import LinkError, Message, Sample, State, Status, describe_trip
from .telemetry import watch_board

_SHORTEST_INTERVAL_S = 0.02  # each message has a reply, which takes the line from the samples
_REFRESH_S = STALE_S / 5  # so a few lost frames do not make a set-point stale


class _Remote:
    """Sends what a Steering wants. The board applies the rate, and what follows when a set-point is stale."""

    def __init__(self, link: Link, steering: Steering, on_event: Callable[[str], None]) -> None:
        self.lateness = LatencyHistogram()
        self._link = link
        self._steering = steering
        self._sent = b""
        self._sent_at = -math.inf
        self._on_event = on_event
        self._state: int | None = None

    def send(self) -> None:
        since = time.monotonic() - self._sent_at
        if since < _SHORTEST_INTERVAL_S:
            return
        fresh = self._steering.fresh()
        if fresh.tobytes() != self._sent or since >= _REFRESH_S:
            self._link.steer(fresh)
            self._sent = fresh.tobytes()
            self._sent_at = time.monotonic()

    def take(self, _: Interface, sample: Sample) -> None:
        if sample.status.state != self._state:
            self._change_state(sample.status)
        self.lateness.add(1000 * sample.status.lateness_us)
        self.send()

    def _change_state(self, status: Status) -> None:
        """A trip from before the connection is the user's to clear."""
        if status.state == State.TRIPPED and self._state is not None:
            raise self._link.trip_error(status)
        self._state = status.state
        cause = f": {describe_trip(status, self._link.interface)}" if status.state == State.TRIPPED else ""
        advice = "Its arm input disarms it, and Ctrl-C only stops the steering."
        if status.state != State.ARMED:
            advice = "To arm it, turn its arm input off and on."
        self._on_event(f"The board runs the policy itself, and is {status.state_name}{cause}. {advice}")

    def let_go(self) -> None:
        with suppress(LinkError):  # they then go stale by themselves
            self._link.request(Message.STEER, np.full(len(self._link.set_points), np.nan, np.float32).tobytes())


def steer_board(
    link: Link, steering: Steering, *, steps: int | None, log: StrPath | None, on_event: Callable[[str], None]
) -> LoopReport:
    """For `steps` samples, or else until Ctrl-C. The report's times are the board's, from sample to actuation."""
    remote = _Remote(link, steering, on_event)
    try:
        telemetry = watch_board(link, steps=steps, log=log, show=remote.take, meanwhile=remote.send)
    finally:
        remote.let_go()
    return LoopReport(
        steps=telemetry.steps,
        missed=telemetry.missed,
        latency_us=telemetry.latency_us,
        inference_us=telemetry.latency_us,
        lateness_us=remote.lateness.summary(),
        interrupted=telemetry.steps != steps,
        periods=telemetry.steps + telemetry.missed,
    )

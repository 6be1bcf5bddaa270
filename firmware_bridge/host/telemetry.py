"""Watch and log a board without disturbing it."""

import csv
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ...runtime.control.latency import Latency, LatencyHistogram
from ...runtime.control.log import channel_columns
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ..link import Link
from ..wire.protocol import Sample, State, describe_trip


@dataclass(frozen=True)
class Telemetry:
    steps: int  # samples received
    lost: int  # samples that the line had no room for, or that were damaged
    missed: int  # control periods that the board skipped while armed
    latency_us: Latency  # from sample to actuation while armed
    state: str
    trip: str | None


def monitor(
    port: str,
    *,
    steps: int | None = None,
    baud: int | None = None,
    log: StrPath | None = None,
    show: Callable[[Interface, Sample], None] | None = None,
) -> Telemetry:
    """Receive `steps` samples from the board on `port`, or else until Ctrl-C. `log` is a new CSV file."""
    if log and Path(log).exists():
        raise InputError(f"{log} exists. Log to another file, or remove it.")
    with ExitStack() as stack:
        link = stack.enter_context(Link(port, baud=baud))
        writer = None
        if log:
            writer = csv.writer(stack.enter_context(open(log, "x", newline="", encoding="utf-8", buffering=1)))
            writer.writerow(["step", "time_s", "state", "lateness_us", "loop_us", *channel_columns(link.interface)])
        link.watch()
        latency, status, previous = LatencyHistogram(), link.status, None
        count = step = elapsed_us = missed = 0
        try:
            while steps is None or count < steps:
                link.wait_for_sample()
                sample = link.samples.popleft()
                missed += (sample.status.missed - status.missed) & 0xFFFF
                status = sample.status
                if previous:
                    step += (sample.number - previous.number) & 0xFFFF
                    elapsed_us += (status.time_us - previous.status.time_us) & 0xFFFFFFFF
                previous, count = sample, count + 1
                if status.state == State.ARMED:
                    latency.add(1000 * status.latency_us)
                if writer:
                    values = [f"{value:.9g}" for value in sample.observation.tolist() + sample.action.tolist()]
                    timing = [status.lateness_us, status.latency_us]
                    writer.writerow([step, f"{elapsed_us / 1e6:.6f}", status.state_name, *timing, *values])
                if show:
                    show(link.interface, sample)
        except KeyboardInterrupt:
            pass  # the usual way to end
    trip = describe_trip(status, link.interface) if status.state == State.TRIPPED else None
    lost = max(step + 1 - count, 0) if count else 0
    return Telemetry(count, lost, missed, latency.summary(), status.state_name, trip)

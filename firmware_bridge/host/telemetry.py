"""Watch and log a board without disturbing it."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from ...runtime.control.latency import Latency, LatencyHistogram
from ...runtime.control.log import LogRow, LogWriter, check_new_log
from ...runtime.files import StrPath
from ...runtime.interface.channels import Channel, Interface
from ..link import Link
from ..wire.protocol import Sample, State, describe_trip

_LOG_COLUMNS = ("state", "lateness_us", "loop_us")


@dataclass(frozen=True)
class Telemetry:
    """What was seen of a board."""

    steps: int  # samples received
    lost: int  # samples that the line had no room for, or that were damaged
    missed: int  # control periods that the board skipped while armed
    latency_us: Latency  # from sample to actuation while armed
    state: str
    trip: str | None


def _watched_interface(link: Link) -> Interface:
    added = tuple(Channel(each.name, each.unit) for each in link.set_points)
    return replace(link.interface, observations=link.interface.observations + added)


def watch_board(
    link: Link,
    *,
    steps: int | None,
    log: StrPath | None,
    show: Callable[[Interface, Sample], None] | None,
    meanwhile: Callable[[], None] | None = None,
) -> Telemetry:
    """`monitor` on an open link. `meanwhile` is called often while no sample comes."""
    interface = _watched_interface(link)
    with ExitStack() as stack:
        writer = None if log is None else stack.enter_context(LogWriter(log, interface, _LOG_COLUMNS))
        link.watch(with_set_points=True)
        latency = LatencyHistogram()
        status = link.status
        previous = None
        count = 0
        step = 0
        episode = 0
        time_us = 0
        missed = 0
        with suppress(KeyboardInterrupt):  # the usual way to end
            while steps is None or count < steps:
                link.wait_for_sample(meanwhile)
                sample = link.samples.popleft()
                missed += (sample.status.missed - status.missed) & 0xFFFF
                status = sample.status
                if previous:
                    step += (sample.number - previous.number) & 0xFFFF
                    episode += (status.episode - previous.status.episode) & 0xFF
                    time_us += (status.time_us - previous.status.time_us) & 0xFFFFFFFF
                previous = sample
                count += 1
                if status.state == State.ARMED:
                    latency.add(1000 * status.latency_us)
                if writer:
                    details = (status.state_name, status.lateness_us, status.latency_us)
                    writer.add(LogRow(step, 1000 * time_us, episode, details, sample.observation, sample.action))
                    writer.complete(sample.action)  # a board that runs alone acts before it reports
                if show:
                    show(interface, sample)
    return Telemetry(
        steps=count,
        lost=max(step + 1 - count, 0) if count else 0,
        missed=missed,
        latency_us=latency.summary(),
        state=status.state_name,
        trip=describe_trip(status, link.interface) if status.state == State.TRIPPED else None,
    )


def monitor(
    port: str,
    *,
    steps: int | None = None,
    baud: int | None = None,
    log: StrPath | None = None,
    show: Callable[[Interface, Sample], None] | None = None,
) -> Telemetry:
    """Receive `steps` samples from the board on `port`, or else until Ctrl-C. `log` is a new CSV file.

    The set-points of a policy on the board follow its readings.
    """
    if log is not None:
        check_new_log(log)
    with Link(port, baud=baud) as link:
        return watch_board(link, steps=steps, log=log, show=show)

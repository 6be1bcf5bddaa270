from dataclasses import asdict
from pathlib import Path

import click

from ..runtime.backends.timing import time_backends
from . import common
from .common import Result


@click.command()
@common.policy_argument
@click.option(
    "--calls", type=common.Count(), default=20_000, show_default=True, help="Actions to time on each backend."
)
@common.prints_result
def command(policy: Path | None, calls: int) -> Result:
    """Time one action of POLICY on each backend, on this machine."""
    latencies = time_backends(common.policy_or_newest(policy), calls)
    rows = [[name, *(f"{value:,.2f}" for value in asdict(latency).values())] for name, latency in latencies.items()]
    return Result(
        {"latency_us": {name: asdict(latency) for name, latency in latencies.items()}},
        common.table([["backend", "p50 µs", "p99 µs", "max µs"], *rows]),
    )

from dataclasses import asdict
from typing import Any

import click

from ..firmware_bridge import monitor
from ..firmware_bridge.wire.protocol import Sample, State, describe_trip
from ..runtime.interface.channels import Interface
from . import common, ports
from .common import Result


@click.command()
@ports.required_port_option
@click.option("--steps", type=common.Count(), help="Samples to take. [default: until Ctrl-C]")
@click.option("--log", type=common.PATH, help="Write each sample to this CSV file.")
@ports.baud_option
@common.prints_result
def command(**options: Any) -> Result:
    """Show and log the readings and actions of a board that runs alone."""
    live = ports.LiveTable()

    def show(interface: Interface, sample: Sample) -> None:
        if live.is_due:
            status = sample.status
            cause = f": {describe_trip(status, interface)}" if status.state == State.TRIPPED else ""
            remarks = [""] * len(interface.observations) + ["action"] * len(interface.actions)
            values = [*sample.observation, *sample.action]
            live.draw(f"{status.state_name}{cause}", interface.observations + interface.actions, values, remarks)

    with ports.on_stop_signals(ports.interrupt):
        telemetry = monitor(show=show, **options)
    cause = f": {telemetry.trip}" if telemetry.trip else ""
    return Result(
        asdict(telemetry),
        f"{telemetry.steps} samples, {telemetry.lost} lost on the line, {telemetry.missed} missed deadlines\n"
        f"sample to actuation  {telemetry.latency_us}\nThe board is {telemetry.state}{cause}.",
    )

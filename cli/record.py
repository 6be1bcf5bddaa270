from pathlib import Path
from typing import Any

import click

from ..runtime.errors import InputError
from . import common, ports
from .common import Result


@click.command()
@click.argument("policy", type=common.TEXT, required=False)
@ports.required_port_option
@click.option("--env", type=common.TEXT, metavar="ENV", help="The task file, which says when an episode ends.")
@click.option("--seconds", type=common.Number(0, min_open=True), default=60.0, show_default=True, help="To log.")
@click.option("--limit", type=common.Number(0, 1, min_open=True), help="The share of full travel allowed.")
@ports.arm_option
@ports.baud_option
@click.option("--out", type=common.PATH, required=True, help="The CSV file to write.")
@common.prints_result
def command(policy: str | None, out: Path, **options: Any) -> Result:
    """Move a robot gently, and log it for `hdedge identify`."""
    raise InputError("Recording is not built yet.")

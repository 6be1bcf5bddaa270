from pathlib import Path

import click

from . import common
from .common import Result


@click.command()
@click.argument("policy", type=common.PATH, required=False)
@click.option("--port", type=common.TEXT, metavar="PORT", required=True, help="feetech:PORT or dynamixel:PORT.")
@common.prints_result
def command(policy: Path | None, port: str) -> Result:
    """Find a bus's servos, and write each joint's id, zero, sign and range to robot.toml."""
    raise click.UsageError("Write robot.toml by hand for now.")

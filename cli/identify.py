from pathlib import Path
from typing import Any

import click

from . import common
from .common import Result
from .replay import robot_and_log_options


@click.command()
@robot_and_log_options
@click.option("--out", type=common.PATH, required=True, help="A new folder for the fitted model, its task and a page.")
@common.prints_result
def command(logs: tuple[Path, ...], **options: Any) -> Result:
    """Fit a model's masses, friction, motors, delay and sensor offsets to each LOG of the robot."""
    raise click.UsageError("identify is not built yet.")

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from . import common
from .common import Result


def robot_and_log_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """What `replay` and `identify` share."""
    options = [
        click.argument("logs", metavar="LOG...", type=common.PATH, nargs=-1, required=True),
        click.option("--env", type=common.TEXT, metavar="ENV", help="The robot's task, as file.py:callable."),
        common.env_args_option,
        click.option("--model", type=common.PATH, metavar="FILE", help="The robot's MJCF, if it has no task."),
        click.option(
            "--column",
            "columns",
            metavar="OURS=THEIRS",
            multiple=True,
            help="A foreign log's name for a column, as in obs:elbow.pos=pos_meas2. Repeat it for more.",
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.command()
@robot_and_log_options
@common.prints_result
def command(logs: tuple[Path, ...], **options: Any) -> Result:
    """Give a model the actions of each LOG, and compare its motion with the robot's."""
    raise click.UsageError("replay is not built yet.")

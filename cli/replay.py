from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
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
        common.columns_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def error_table(channels: Mapping[str, Sequence[Any]], errors: Sequence[float]) -> str:
    """With a column for each model, by its label."""
    from ..workflows.identification.comparison import describe_amount

    rows = [["channel", "motion", *channels]]
    for alike in zip(*channels.values(), strict=True):
        name, unit = alike[0].name, alike[0].unit
        rows.append(
            [name, describe_amount(alike[0].motion, unit), *(describe_amount(each.rms, unit) for each in alike)]
        )
    rows.append(["all", "100%", *(f"{error:.1%}" for error in errors)])
    return common.table(rows)


def tell_remarks(notes: Sequence[str], warnings: Sequence[str]) -> None:
    for note in notes:
        common.note(f"Note: {note}")
    for warning in warnings:
        common.note(f"Warning: {warning}")


@click.command()
@robot_and_log_options
@click.option("--out", type=common.PATH, metavar="FILE", help="An HTML page to write, which overlays the two.")
@common.prints_result
def command(logs: tuple[Path, ...], **options: Any) -> Result:
    """Give a model the actions of each LOG, and compare its motion with the robot's."""
    from ..workflows import replay

    result = replay(logs, **options)
    tell_remarks(result.notes, result.warnings)
    lines = [
        f"Rms over {result.windows} predictions of {result.horizon_s:.2g} s:",
        error_table({"error": result.channels}, [result.error]),
        *([f"Wrote {result.page}"] if result.page else []),
    ]
    return Result(asdict(result), "\n".join(lines))

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..runtime.shell import quoted
from . import common
from .common import Result
from .replay import error_table, robot_and_log_options, tell_remarks


def _next_command(result: Any) -> str:
    if result.task:
        return f"Next: hdedge train {quoted(result.task)}"
    return "The delay and the offsets belong to a task, and are not in the MJCF. With --env, one is written too."


@click.command()
@robot_and_log_options
@click.option(
    "--hold",
    metavar="NAME",
    multiple=True,
    help="A parameter that you know, such as arm.mass or '*.mass'. Repeat it for more.",
)
@click.option("--out", type=common.PATH, required=True, help="A new folder for the fitted model, its task and a page.")
@common.prints_result
def command(logs: tuple[Path, ...], **options: Any) -> Result:
    """Fit a model's masses, friction, motors, delay and sensor offsets to each LOG of the robot."""
    from ..workflows import identify
    from ..workflows.identification.estimates import estimate_rows

    result = identify(logs, progress=common.note, **options)
    fitted = {name: each for name, each in result.parameters.items() if not each.held}
    held = [name for name in result.parameters if name not in fitted]
    channels = {"before": result.channels_before, "after": result.channels_after}
    lines = [
        common.table(estimate_rows(fitted)),
        textwrap.fill(f"Held at your values, as named or not determined by the log: {', '.join(held) or 'none'}.", 110),
        "",
        f"Rms over {result.windows} predictions of {result.horizon_s:.2g} s, on data that was not fitted:",
        error_table(channels, [result.error_before, result.error_after]),
        "",
        *result.advice,
        f"Wrote {result.model} and {result.page}",
        _next_command(result),
    ]
    tell_remarks(result.notes, result.warnings)
    return Result(asdict(result), "\n".join(lines))

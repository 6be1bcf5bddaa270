from dataclasses import asdict
from pathlib import Path

import click

from . import common
from .common import Result


@click.command()
@click.argument("model", type=common.PATH)
@click.option("--out", type=common.PATH, required=True, help="The folder for task.py and its MJCF model.")
@click.option(
    "--task",
    type=click.Choice(["hold", "drive", "reach"]),
    default="hold",
    help="Hold the starting pose, drive on wheels or legs as steered, or reach for a point. [default: hold]",
)
@click.option(
    "--base",
    type=click.Choice(["free", "fixed"]),
    help="Whether the base moves. [default: what suits the task and the robot]",
)
@click.option(
    "--servo",
    type=click.Choice(["sts3215", "xl330"], case_sensitive=False),
    help="Give the position servos this one's measured constants. [default: the model's, or a guess]",
)
@common.prints_result
def command(model: Path, out: Path, task: str, base: str | None, servo: str | None) -> Result:
    """Write a task for the URDF or MJCF file MODEL, which trains as it is and has a reward to edit."""
    from ..workflows import new_task

    made = new_task(model, out, task=task, base=base, servo=servo)
    lines = [
        f"Wrote {made.task}, which loads {made.model}",
        f"It observes {', '.join(made.observations)}",
        f"It drives {', '.join(made.actions)}",
        *([f"It is steered by {', '.join(made.set_points)}"] if made.set_points else []),
        *(f"Note: {note}" for note in made.notes),
        "Next:" if made.set_points else "Next, edit its reward (or try --task drive or --task reach), and then:",
        *(f"  {command}" for command in made.commands),
    ]
    return Result(asdict(made), "\n".join(lines))

from dataclasses import asdict
from pathlib import Path

import click

from . import common
from .common import Result


@click.command()
@click.argument("model", type=common.PATH)
@click.option("--out", type=common.PATH, required=True, help="The folder for task.py and a copy of the model.")
@common.prints_result
def command(model: Path, out: Path) -> Result:
    """Write a task for the MJCF file MODEL, which trains as it is and has a reward to edit."""
    from ..workflows import new_task

    made = new_task(model, out)
    lines = [
        f"Wrote {made.task}",
        f"It observes {', '.join(made.observations)}",
        f"It drives {', '.join(made.actions)}",
        *(f"Note: {note}" for note in made.notes),
        f"Next: edit its reward, then: hdedge train {made.task}:make",
    ]
    return Result(asdict(made), "\n".join(lines))

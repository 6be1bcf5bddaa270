"""The `hdedge` command. Each subcommand is the `command` of a module that is imported on use."""

import atexit
import gc
import importlib
import io
import sys
import warnings
from typing import Any

import click

from ..runtime.errors import suggest
from .failures import ENV_ARGS_KEY, explain

COMMANDS = (
    "demo",
    "new",
    "train",
    "export",
    "eval",
    "run",
    "hil",
    "robot",
    "calibrate",
    "record",
    "identify",
    "replay",
    "adapt",
    "learn",
    "upload",
    "monitor",
    "doctor",
    "inspect",
    "bench",
    "report",
    "sweep",
)


class _Commands(click.Group):
    """Finds each subcommand, and reports its failures."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return importlib.import_module(f".{cmd_name}", __package__).command
        if ctx.resilient_parsing:
            return None
        raise click.UsageError(f"There is no command '{cmd_name}'. {suggest(cmd_name, COMMANDS)}")

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            failure = explain(error, ctx.meta.get(ENV_ARGS_KEY, {}))
            if failure is None:
                raise
        click.echo(f"Error: {failure.message}", err=True)
        ctx.exit(failure.status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="hdedge")
def main() -> None:
    """Train a control policy, shrink it to a small integer controller, and run it on a Pi or a microcontroller."""
    atexit.register(gc.freeze)  # or Python would spend half a second searching torch's objects for garbage as it exits
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows writes to a file or a pipe in a small code page
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"

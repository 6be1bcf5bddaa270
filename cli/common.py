"""Options and output that the commands share."""

import contextlib
import functools
import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from ..common.newest import newest_bundle
from ..common.quantities import parse_count
from ..runtime.errors import CheckError
from ..runtime.policy import BACKENDS
from .failures import ENV_ARGS_KEY

INTERRUPTED = 130  # the exit status of a job that was stopped, and saved
_EMPTY = "it is empty, as from a shell variable that is not set. Give a value, or leave it out."


@dataclass(frozen=True)
class Result:
    """What a command found. With a `failure`, it is printed all the same and the command exits with 1."""

    data: dict[str, Any]
    text: str
    failure: str | None = None
    status: int = 0


def prints_result(function: Callable[..., Result]) -> Callable[..., None]:
    """Add --json, and keep stdout for the result alone."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
    @functools.wraps(function)
    def run_and_print(as_json: bool, **options: Any) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            result = function(**options)
        if as_json or result.text:
            click.echo(json.dumps(result.data, default=str) if as_json else result.text)
        if result.failure:
            raise CheckError(result.failure)
        sys.exit(result.status)

    return run_and_print


def note(message: str) -> None:
    click.echo(message, err=True)


def table(rows: list[list[Any]]) -> str:
    """Aligned columns; the first row is the header."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def describe_figures(value: Any) -> str:
    """JSON values on one line. Text that comes from a file is shown with its control characters escaped."""
    if isinstance(value, dict):
        return ", ".join(f"{describe_figures(key)} {describe_figures(item)}" for key, item in value.items())
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user typed, so that the called function's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None}


class Count(click.ParamType):
    """A whole number above 0, such as 200000, 2e5 or 200k."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        count = parse_count(str(value))
        if not count:
            self.fail(f"'{value}' is not a whole number above 0, such as 200k.", param, ctx)
        return count


class Number(click.FloatRange):
    """A float in a range. Click's own lets NaN and infinity through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class _Text(click.ParamType):
    """Text that is not empty."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not str(value).strip():
            self.fail(_EMPTY, param, ctx)
        return str(value)


class _Path(click.Path):
    """A path that is not empty. Click's own makes the working folder of an empty one."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail(_EMPTY, param, ctx)
        return super().convert(value, param, ctx)


def _parse_value(text: str) -> Any:
    """JSON or a Python spelling of it where the text is such, and otherwise the text itself."""
    word = {"true": "true", "false": "false", "none": "null"}.get(text.lower(), text)
    for parse in (int, float, json.loads):
        with contextlib.suppress(ValueError):
            value = parse(word)
            if not isinstance(value, float) or math.isfinite(value):
                return value
    return text


def _split_pairs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    texts = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise click.BadParameter(f"'{pair}' is not KEY=VALUE.", ctx, param)
        texts[key] = value
    return texts


def parse_pairs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """The callback of an option that takes KEY=VALUE many times."""
    return {key: _parse_value(text) for key, text in _split_pairs(ctx, param, pairs).items()}


def _parse_env_args(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    env_args = parse_pairs(ctx, param, pairs)
    ctx.meta[ENV_ARGS_KEY] = env_args
    return env_args


def _parse_set_points(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, float] | None:
    texts = _split_pairs(ctx, param, pairs)
    return {name: Number().convert(text, param, ctx) for name, text in texts.items()} or None


def _parse_settings(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Settings join the command's own arguments, so one that has such a name is checked as that argument is."""
    settings = parse_pairs(ctx, param, pairs)
    texts = _split_pairs(ctx, param, pairs)
    for own in ctx.command.params:
        name = own.name or ""
        if name not in settings:
            continue
        if not isinstance(own, click.Option):
            if name != "env":  # a settings file names it so too
                raise click.BadParameter(
                    f"{name} is not a setting. Give it as the argument {name.upper()}.", ctx, param
                )
        elif own.is_flag or own.multiple:
            raise click.BadParameter(f"{name} is not a setting. Use {own.opts[0]}.", ctx, param)
        # A whole number is left to the setting itself, which takes more forms, and 0.
        if settings[name] is not None and not isinstance(own.type, Count | click.types.IntParamType):
            settings[name] = own.type.convert(texts[name], own, ctx)
    return settings


def policy_or_newest(policy: Path | None) -> Path:
    if policy is None:
        policy = newest_bundle()
        note(f"Using the newest bundle, {policy}")
    return policy


PATH = _Path(path_type=Path)
TEXT = _Text()
policy_argument = click.argument("policy", type=PATH, required=False)
env_option = click.option(
    "--env",
    type=TEXT,
    metavar="ENV",
    help="A Gymnasium id, module:id or file.py:callable. [default: the one it was trained on]",
)
env_args_option = click.option(
    "--env-arg",
    "env_args",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_env_args,
    help="An argument for the environment. Repeat it for more.",
)
set_points_option = click.option(
    "--set-point",
    "set_points",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_set_points,
    help="Keep a set-point at this value. Repeat it for more.",
)
columns_option = click.option(
    "--column",
    "columns",
    metavar="OURS=THEIRS",
    multiple=True,
    callback=_split_pairs,
    help="The log's column for a channel, with any unit or factor: obs:elbow.pos=angle2:deg. Repeat it for more.",
)
seed_option = click.option("--seed", type=int, default=10_000, show_default=True, help="The first episode's seed.")
backend_option = click.option(
    "--backend", type=click.Choice(BACKENDS), default="auto", show_default=True, help="What computes the actions."
)
workers_option = click.option("--workers", type=Count(), help="Simulation processes. [default: one for each core]")
settings_option = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, callback=_parse_settings, help="Any other setting."
)

import re
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from ..runtime.errors import InputError
from ..runtime.shell import quoted
from . import common
from .common import Result

if TYPE_CHECKING:
    from ..workflows import SweepResult
    from ..workflows.sweeping.results import SweepGroup

_MAX_SEEDS = 10_000


def _split(text: str) -> list[str]:
    """The parts of the text between the commas that lie outside brackets."""
    parts = [""]
    depth = 0
    for character in text:
        if character in "[({":
            depth += 1
        elif character in "])}":
            depth -= 1
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _values(ctx: click.Context, param: click.Parameter, text: str | None) -> list[Any] | None:
    if text is None:
        return None
    return [common.parse_pairs(ctx, param, (f"value={part}",))["value"] for part in _split(text)]


def _parse_grid(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    grid = {}
    for pair in pairs:
        (key,) = common.parse_pairs(ctx, param, (pair,))
        if key in grid:
            raise click.BadParameter(f"{key} is set twice. Give its values together: {key}=V1,V2", ctx, param)
        grid[key] = _values(ctx, param, pair.partition("=")[2])
    return grid


def _parse_seeds(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    spans = [f"0-{int(text) - 1}"] if re.fullmatch(r"\d{1,18}", text) else text.removesuffix(",").split(",")
    hint = f"Give a count (5), a list (0,1,7), a range (10-14) or one seed (7,), of up to {_MAX_SEEDS:,} seeds."
    seeds: list[int] = []
    for span in spans:
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", span.strip())
        named = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not named or len(seeds) + len(named) > _MAX_SEEDS:
            raise click.BadParameter(f"'{text}' names no seeds, or too many. {hint}", ctx, param)
        seeds += named
    return seeds


def _interval(mean: float | None, half_width: float | None) -> str:
    if mean is None:
        return ""
    return f"{mean:,.1f}" if half_width is None else f"{mean:,.1f} ± {half_width:,.1f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.3g}%"


def _table_row(group: "SweepGroup") -> list[Any]:
    return [
        *map(common.describe_figures, group.settings.values()),
        group.asked_D,
        f"{group.bytes:,}" if group.bytes else "",
        _interval(group.return_mean, group.return_ci95),
        _percent(group.failure_rate),
        f"{group.passed}/{group.seeds}",
        group.warned or "",
        group.crashed or "",
    ]


def _summary(result: "SweepResult") -> list[str]:
    if not result.groups:
        return []
    varied = list(result.groups[0].settings)
    header = [*varied, "export D", "bytes", "return", "failed episodes", "passed", "warned", "crashed"]
    lines = [common.table([header, *map(_table_row, result.groups)])]
    lines.append(f"Wrote {result.csv} and {result.plot}" if result.plot else f"Wrote {result.csv}")
    if best := result.best:
        figures = f"D={best.D}, {best.bytes:,} bytes, return {_interval(best.return_mean, best.return_ci95)}"
        lines.append(f"Best: {best.bundle}: {figures} on episodes that did not choose it")
        if best.failure_rate is not None:
            lines.append(f"It failed {_percent(best.failure_rate)} of its episodes at the gate.")
        lines += [f"Warning: {common.describe_figures(warning)}" for warning in best.warnings]
    return lines


@click.command()
@click.argument("env", type=common.TEXT, required=False)
@common.env_args_option
@click.option("--env", "env_flag", type=common.TEXT, hidden=True)  # the other commands spell it so
@click.option("--seeds", callback=_parse_seeds, help="A count (5), a list (0,1,7) or a range (10-14). [default: 3]")
@click.option(
    "--set", "grid", metavar="KEY=V1,V2", multiple=True, callback=_parse_grid, help="A training setting's values."
)
@click.option("--D", "D", metavar="D1,D2", callback=_values, help="The sizes to export. [default: 64]")
@click.option("--algo", metavar="A1,A2", callback=_values, help="Short for --set algo=A1,A2.")
@click.option("--steps", metavar="N1,N2", callback=_values, help="Short for --set steps=N1,N2.")
@click.option("--config", type=common.PATH, help="A TOML file of settings that all runs share.")
@click.option(
    "--export", metavar="KEY=VALUE", multiple=True, callback=common.parse_pairs, help="For export, such as keep=0.9."
)
@click.option("--episodes", type=common.Count(), help="Episodes that measure each bundle. [default: 20]")
@click.option("--out", type=common.PATH, help="The sweep's folder. [default: a new one under runs/]")
@click.option("--resume", type=common.PATH, help="Run the trials that this sweep still lacks.")
@click.option(
    "--address", type=common.TEXT, metavar="HOST:PORT", help="A Ray cluster. [default: this machine, with no Ray]"
)
@click.option("--carry", type=common.PATH, multiple=True, help="Another file or folder that the nodes need.")
@click.option("--jobs", type=common.Count(), help="Trials at a time. [default: one for each core]")
@common.prints_result
def command(env: str | None, env_flag: str | None, grid: dict[str, list[Any]], **options: Any) -> Result:
    """Train ENV for each seed and setting, export each run at each size, and compare them."""
    from ..workflows import sweep

    shorthands = common.given({name: options.pop(name) for name in ("algo", "steps")})
    for name in shorthands:
        if name in grid:
            raise InputError(f"{name} is set twice. Give its values together: --{name} V1,V2")
    grid = grid | shorthands
    options["settings"] = {key: values[0] for key, values in grid.items() if len(values) == 1}
    options["grid"] = {key: values for key, values in grid.items() if len(values) > 1}
    result = sweep(env or env_flag, progress=common.note, **{name: value or None for name, value in options.items()})
    data = asdict(result)
    lines = _summary(result)
    if result.interrupted:
        address = f" --address {quoted(options['address'])}" if options["address"] else ""
        lines.append(f"Stopped. Go on with: hdedge sweep --resume {quoted(result.sweep)}{address}")
        return Result(data, "\n".join(lines), status=common.INTERRUPTED)
    if not (result.best and result.best.bundle):
        crashes = [row for row in result.rows if row.error]
        advice = f"The first crash, in {crashes[0].trial}: {crashes[0].error}" if crashes else "Try more --steps."
        return Result(data, "\n".join(lines), failure=f"No bundle passed its gate. {advice}")
    return Result(data, "\n".join([*lines, f"Next: hdedge report {quoted(result.best.bundle)}"]))

from dataclasses import asdict
from pathlib import Path

import click

from . import common
from .common import Result


@click.command()
@click.argument("source", type=common.PATH, required=False)
@click.option("--out", type=common.PATH, metavar="FILE.html", help="[default: report.html in SOURCE]")
@click.option("--log", type=common.PATH, metavar="FILE.csv", help="Show the loop's latency from this `run --log`.")
@common.prints_result
def command(source: Path | None, out: Path | None, log: Path | None) -> Result:
    """Write one HTML page about the run or bundle SOURCE. It runs none of the files' code."""
    from ..workflows import report
    from ..workflows.reporting.subject import newest_source

    if source is None:
        source = newest_source()
        common.note(f"Using the newest run or bundle, {source}")
    result = report(source, out=out, log=log)
    missing = f"\nIt has no data for: {', '.join(result.missing)}. The page says why." if result.missing else ""
    return Result(asdict(result), f"Wrote {result.report}{missing}")

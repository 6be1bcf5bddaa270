from dataclasses import asdict
from typing import Any

import click

from . import common
from .common import Result


@click.command()
@click.option("--out", type=common.PATH, help="The run's folder. [default: a new one under runs/]")
@click.option("--seed", type=int, default=0, show_default=True)
@common.prints_result
def command(**options: Any) -> Result:
    """Train InvertedPendulum-v5, export it at D=64, and run it against MuJoCo."""
    from ..workflows import demo

    result = demo(progress=common.note, **options)
    exported = result.exported
    loop = result.ran.loop
    data = {key: getattr(exported, key) for key in ("bundle", "D", "bits", "bytes", "teacher_return", "warnings")}
    data |= {"run": result.trained.run, "return_mean": result.ran.return_mean, "backend": result.backend}
    lines = [
        ["bundle", exported.bundle],
        ["return", f"{result.ran.return_mean:.1f} (teacher {exported.teacher_return:.1f})"],
        ["gate", exported.gate],
        ["size", f"{exported.bytes:,} bytes: D={exported.D}, {exported.bits}-bit weights"],
        ["inference latency", f"{loop.inference_us}, on the {result.backend} backend"],
        ["loop latency", f"{loop.latency_us}, with MuJoCo's step"],
        ["missed deadlines", f"{loop.missed} in {loop.steps} ticks at {result.ran.hz:g} Hz"],
    ]
    return Result(data | asdict(loop), common.table(lines))

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..common.newest import ADAPTATION_FILE, newest_run
from ..runtime.errors import require_extra
from . import common
from .common import Result


class _CountOrAuto(common.Count):
    name = "count|auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return "auto" if str(value).lower() == "auto" else super().convert(value, param, ctx)


def _verdict(result: Any) -> str:
    if result.gate is None:
        return "The gate did not run"
    base = f"; the base alone scores {result.base_return:,.1f}" if hasattr(result, "base_return") else ""
    return f"Gate {'passed' if result.gate.passed else 'FAILED, and was overridden by --force'}: {result.gate}{base}"


def _footprint(figures: dict[str, Any]) -> str:
    state = "built" if figures["built"] else "not built, so its sizes are lower bounds"
    if figures["flash_limit"]:
        flash, ram = (f"{figures[f'{kind}_bytes']:,} of {figures[f'{kind}_limit']:,}" for kind in ("flash", "ram"))
        state += f"; {flash} bytes of flash, {ram} of RAM, at {figures['baud']} baud"
    return f"{state}. Sensors and motors go in {figures['robot_file']}"


@click.command()
@click.argument("source", type=common.PATH, required=False)
@click.option("--D", "D", type=_CountOrAuto(), help="The student's dimensions, or the fewest that pass. [default: 64]")
@common.env_option
@common.env_args_option
@click.option("--vecnormalize", type=common.PATH, help="The VecNormalize file of a Stable-Baselines3 teacher.")
@click.option("--bits", type=int, help="8, 16, or 32 for float32 weights. [default: 8 if that holds, else 16]")
@click.option("--prune", type=click.Choice(["greedy", "norm"]), help="How to choose dimensions. [default: greedy]")
@click.option("--rounds", type=int, help="Rounds of distillation. [default: until the student holds]")
@click.option("--finetune", type=common.Count(), metavar="STEPS", help="Go on training the student with PPO.")
@click.option("--keep", type=float, help="The share of the teacher's gain over idle that must stay. [default: 0.95]")
@click.option("--min-return", type=float, help="Also fail below this mean return.")
@click.option("--max-failure-rate", type=float, help="Also fail if a larger share of episodes ends in failure.")
@click.option("--max-episodes", type=common.Count(), help="The gate's cap. [default: 60]")
@click.option("--board", metavar="NAME", help="Add a firmware project: uno, cortex-m0, cortex-m4 or native.")
@click.option("--hz", type=common.Number(0, min_open=True), help="The rate that the board must keep up.")
@click.option("--name", help="The prefix of the C names. [default: from --out, or else from the environment]")
@click.option("--out", type=common.PATH, help="The bundle's folder. [default: a new one in the run, or under runs/]")
@click.option("--force", is_flag=True, help="Write the bundle even if the gate fails.")
@click.option("--seed", type=int, help="Of distillation. [default: 0]")
@common.workers_option
@common.prints_result
def command(source: Path | None, **options: Any) -> Result:
    """Shrink SOURCE to an integer policy, prove it, and write its bundle.

    SOURCE is a run of train or adapt, or a checkpoint. With --env it may be an ONNX actor, a Stable-Baselines3 zip
    or a reference npz.
    """
    require_extra("train", "Export")
    if source is None:
        source = newest_run()
        common.note(f"Using the newest run, {source}")
    from ..export import GateError, export

    if (source / ADAPTATION_FILE).exists():
        from ..workflows import export_adapted as export
    try:
        result = export(source, progress=common.note, **common.given(options))
    except GateError as error:
        returns = {"teacher_return": error.gate.teacher_return, "return_mean": error.gate.return_mean}
        data = {"bundle": None, "D": error.D, "bytes": error.bytes, **returns, "gate": asdict(error.gate)}
        return Result(data, "", str(error))
    lines = [
        f"Wrote {result.bundle}: D={result.D}, {result.bits}-bit weights, {result.bytes:,} bytes",
        _verdict(result),
        *(f"Firmware for {board}: {_footprint(figures)}" for board, figures in result.firmware.items()),
        f"Next: hdedge run {result.bundle}" if result.gate else f"Next: hdedge eval {result.bundle} --port PORT",
    ]
    return Result(asdict(result), "\n".join(lines))

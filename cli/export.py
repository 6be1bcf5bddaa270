from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..common.newest import newest_run
from ..firmware_bridge.codegen.boards import BOARD_NAMES
from ..runtime.shell import quoted
from . import common
from .common import Result


class _CountOrAuto(common.Count):
    name = "count|auto"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return "auto" if str(value).lower() == "auto" else super().convert(value, param, ctx)


def _verdict(result: Any) -> str:
    if result.gate is None:
        return "The gate did not run"
    if not result.gate.passed:
        verdict = "Gate FAILED, and was overridden by --force"
    elif _has_gate_warnings(result):
        verdict = "Gate met, WITH A WARNING"
    else:
        verdict = "Gate passed"
    base = f"; the base alone scores {result.base_return:,.1f}" if hasattr(result, "base_return") else ""
    return f"{verdict}: {result.gate}{base}"


def _has_gate_warnings(result: Any) -> bool:
    from ..export.publish.verdict import record_of

    return bool(record_of(result.gate).warnings())


def _footprint(figures: dict[str, Any]) -> str:
    state = "built" if figures["built"] else "not built, so its sizes are lower bounds"
    if figures["flash_limit"]:
        flash = f"{figures['flash_bytes']:,} of {figures['flash_limit']:,}"
        ram = f"{figures['ram_bytes']:,} of {figures['ram_limit']:,}"
        state += f"; {flash} bytes of flash, {ram} of RAM"
    if figures["baud"]:
        state += f", at {figures['baud']} baud"
    lines = [f"{state}. Sensors and motors go in {figures['robot_file']}", f"How far tested: {figures['tested']}"]
    if figures["host_hz"]:
        lines.append(f"Driven by a host, it misses periods above about {figures['host_hz']:,} Hz")
    if figures["resets_on_open"]:
        lines.append("Opening its port resets it, so connect before you arm")
    if figures["flashing"]:
        lines.append(f"To flash: {figures['flashing']}")
    return "\n  ".join(lines)


def _next_step(result: Any) -> str:
    bundle = quoted(result.bundle)
    if result.gate is None:
        return f"Next: hdedge eval {bundle} --port PORT"
    if not result.gate.passed or _has_gate_warnings(result):
        return f"Next: read the warning, and see how it does with: hdedge eval {bundle} --episodes 200"
    return f"Next: hdedge run {bundle}"


def _summary(result: Any) -> list[str]:
    is_mlp = getattr(result, "form", "hd") == "mlp"  # a residual has one form
    size = f"an MLP with layers of {result.D}" if is_mlp else f"D={result.D}"
    return [
        f"Wrote {result.bundle}: {size}, {result.bits}-bit weights, {result.bytes:,} bytes",
        _verdict(result),
        *(f"Firmware for {board}: {_footprint(figures)}" for board, figures in result.firmware.items()),
    ]


@click.command()
@click.argument("source", type=common.PATH, required=False)
@click.option("--D", "D", type=_CountOrAuto(), help="The student's dimensions, or the fewest that pass. [default: 64]")
@click.option(
    "--max-bytes", type=common.Count(), help="The most that policy.hde may take. Without --D, the best that fits."
)
@click.option(
    "--form", type=click.Choice(["hd", "mlp"]), help="The student's form. [default: hd; with --max-bytes, the better]"
)
@common.env_option
@common.env_args_option
@click.option("--vecnormalize", type=common.PATH, help="The VecNormalize file of a Stable-Baselines3 teacher.")
@click.option(
    "--onnx-output",
    type=common.TEXT,
    metavar="NAME",
    help="Which output of an ONNX actor holds the actions, if it has several.",
)
@click.option("--bits", type=int, help="8, 16, or 32 for float32 weights. [default: 8 if that is enough, else 16]")
@click.option("--prune", type=click.Choice(["greedy", "norm"]), help="How to choose dimensions. [default: greedy]")
@click.option("--rounds", type=int, help="Rounds of distillation. [default: as many as the student needs]")
@click.option("--finetune", type=common.Count(), metavar="STEPS", help="Go on training the student with PPO.")
@click.option("--keep", type=float, help="The share of the teacher's gain over idle that must stay. [default: 0.95]")
@click.option("--min-return", type=float, help="Also fail below this mean return.")
@click.option("--max-failure-rate", type=float, help="Also fail if a larger share of episodes ends in failure.")
@click.option("--max-episodes", type=common.Count(), help="The gate's cap. [default: 200, or fewer if they are long]")
@click.option(
    "--board",
    type=common.TEXT,
    metavar="NAME|FOLDER",
    help=f"Add a firmware project for {', '.join(BOARD_NAMES)}, or a folder with your own board.toml.",
)
@click.option("--hz", type=common.Number(0, min_open=True), help="A rate for the board to keep up, besides the task's.")
@click.option(
    "--name", type=common.TEXT, help="The prefix of the C names. [default: from --out, or else from the environment]"
)
@click.option("--out", type=common.PATH, help="The bundle's folder. [default: a new one in the run, or under runs/]")
@click.option("--force", is_flag=True, help="Write the bundle even if the gate fails. It must still fit the board.")
@click.option("--seed", type=int, help="Of distillation. [default: 0]")
@common.workers_option
@common.prints_result
def command(source: Path | None, **options: Any) -> Result:
    """Shrink SOURCE to an integer policy, measure it at the gate, and write its bundle.

    SOURCE is a run of train or adapt, or a checkpoint. With --env it may be an ONNX actor, a Stable-Baselines3 zip
    or a reference npz, or your own controller, as in pid.py:PID.
    """
    from ..export import GateError, export
    from ..export.publish.verdict import record_of
    from ..export.results import ProjectError

    if source is None:
        source = newest_run()
        common.note(f"Using the newest run, {source}")
    try:
        result = export(source, progress=common.note, **common.given(options))
    except GateError as error:
        data = {
            "bundle": None,
            "D": error.D,
            "bytes": error.bytes,
            "teacher_return": error.gate.teacher_return,
            "return_mean": error.gate.return_mean,
            "gate": asdict(error.gate),
            "warnings": record_of(error.gate).warnings(),
        }
        return Result(data, "", failure=str(error))
    except ProjectError as error:
        return Result(asdict(error.result), "\n".join(_summary(error.result)), failure=str(error))
    return Result(asdict(result), "\n".join([*_summary(result), _next_step(result)]))

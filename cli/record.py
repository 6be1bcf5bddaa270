from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..runtime.shell import quoted
from . import common, ports
from .common import Result


def _describe(result: Any, env: str | None) -> str:
    episodes = f" in {result.episodes} episodes" if result.episodes > 1 else ""
    lines = [f"Wrote {result.log}: {result.seconds:g} s{episodes}, {result.steps:,} rows, {result.missed} missed"]
    if result.still:
        remedy = "Check their wires, or raise --limit." if result.limit < 1 else "Check their wires."
        lines.append(f"These readings never changed: {', '.join(result.still)}. {remedy}")
    task = env if env and not env.endswith(".py") else "ENV"  # a robot's task file may have no simulation
    lines.append(f"Next: hdedge identify {quoted(result.log)} --env {quoted(task)} --out fitted")
    return "\n".join(lines)


@click.command()
@click.argument("policy", type=common.PATH, required=False)
@click.option("--port", type=common.TEXT, metavar="PORT", required=True, help=ports.ROBOT_PORT_HELP)
@ports.robot_option
@ports.trust_option
@click.option("--env", type=common.TEXT, metavar="ENV", help="The task file, whose end condition stops the motors.")
@click.option("--seconds", type=common.Number(0, min_open=True), default=60.0, show_default=True, help="Of motion.")
@click.option(
    "--limit",
    type=common.Number(0, 1, min_open=True),
    help="The share of full travel allowed. [default: 0.1; 0.3 if all motors are position servos; with POLICY, 1]",
)
@click.option("--noise", type=common.Number(0, 1), help="With POLICY, as a share of half the range. [default: 0.1]")
@common.set_points_option
@click.option("--seed", type=click.IntRange(0), help="Of the moves or the noise. [default: 0]")
@click.option(
    "--hz", type=common.Number(0, min_open=True), help="With no board, POLICY or task: the rate. [default: 50]"
)
@ports.arm_option
@ports.baud_option
@ports.force_option
@click.option("--out", type=common.PATH, required=True, help="The CSV file to write.")
@common.prints_result
def command(port: str, out: Path, arm: bool, **options: Any) -> Result:
    """Move a robot gently, and log it for `hdedge identify`.

    The moves are sweeps and steps. A robot that cannot stand alone needs POLICY: a bundle, or your own controller, as
    in pid.py:PID.
    """
    from ..workflows import record

    if options["policy"] is None:
        ports.refuse_options(("noise", "set_points", "force"), "needs a POLICY")
    with ports.on_stop_signals(ports.interrupt):
        result = record(port, out, arm=ports.consent(arm), **common.given(options))
    failure = result.stopped and f"The recording stopped after {result.seconds:g} s. {result.stopped}"
    status = common.INTERRUPTED if result.interrupted else 0
    return Result(asdict(result), _describe(result, options["env"]), failure=failure, status=status)

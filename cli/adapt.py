import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from . import common, ports
from .common import Result

if TYPE_CHECKING:
    from ..workflows.adaptation.control_process import AdaptStatus

_LINE_EVERY_S = 5.0


class _StatusLines:
    """At most one line in a few seconds, and one for each change of phase."""

    def __init__(self) -> None:
        self._phase = ""
        self._next_at = 0.0

    def __call__(self, status: "AdaptStatus") -> None:
        if not self._phase:
            common.note(f"The task is {status.task}")
        if status.phase != self._phase or time.monotonic() >= self._next_at:
            common.note(str(status))
            self._phase = status.phase
            self._next_at = time.monotonic() + (1 if sys.stderr.isatty() else _LINE_EVERY_S)
        if status.went_back:
            common.note(f"The evaluation, {status.evaluation:,.1f}, is clearly below the base: back to the best.")


@click.command()
@click.argument("policy", type=common.TEXT, required=False)
@ports.task_option
@common.env_args_option
@ports.robot_port_option
@ports.robot_option
@ports.trust_option
@common.set_points_option
@click.option("--steps", type=common.Count(), help="Steps in all, evaluations too. [default: 50k]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--out", type=common.PATH, help="The run's folder. [default: a new one under runs/]")
@click.option("--resume", type=common.PATH, help="Go on with this run, up to its --steps or a larger number.")
@common.settings_option
@click.option(
    "--learner",
    type=common.TEXT,
    metavar="COMMAND",
    help='Such as "ssh laptop hdedge learn runs/robot". [default: here]',
)
@click.option("--device", type=common.TEXT, help="The learner's: cpu, cuda or cuda:N. [default: cpu]")
@click.option("--hz", type=common.Number(0), help="Pace a simulation in real time. [default: unpaced]")
@click.option("--log", type=common.PATH, help="Write each tick to this CSV file.")
@ports.arm_option
@ports.limit_option
@ports.baud_option
@ports.force_option
@common.prints_result
def command(policy: str | None, settings: dict[str, Any], arm: bool, **options: Any) -> Result:
    """Learn a bounded correction to POLICY, or to a controller named as file.py:function, while the robot runs."""
    from ..workflows.adaptation.entry import adapt

    if not options["port"]:
        ports.refuse_options(("arm", "limit", "baud", "force", "robot"), "needs --port")
    if policy is None and not options["resume"]:
        policy = str(ports.named_policy(None) if options["port"] else common.policy_or_newest(None))
    consent = ports.consent(arm)
    with ports.on_stop_signals(ports.interrupt):
        result = adapt(policy, **settings | common.given(options) | {"arm": consent, "on_status": _StatusLines()})
    if result.interrupted:
        text = f"Stopped and saved at {result.steps:,} steps. Go on with: hdedge adapt --resume {result.run}"
        return Result(asdict(result), text, status=common.INTERRUPTED)
    if result.improved:
        verdict = f"return {result.return_mean:,.1f}, where the base has {result.base_return:,.1f}"
    else:
        verdict = "no residual was better than the base, so the result is the base unchanged"
    lines = [
        f"Adapted {result.run} for {result.steps:,} steps: {verdict}",
        f"loop {result.latency_us}, {result.missed} missed",
        f"Next: hdedge export {result.run}",
    ]
    return Result(asdict(result), "\n".join(lines))

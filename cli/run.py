from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..runtime.loop import LoopReport
from ..runtime.policy import load_policy
from . import common
from .common import Result


def describe_loop(report: LoopReport, backend: str, hz: float) -> str:
    pace = f"at {hz:g} Hz, {report.missed} missed deadlines" if hz else "unpaced"
    return (
        f"{report.steps} steps on the {backend} backend, {pace}\n"
        f"inference   {report.inference_us}\n"
        f"whole loop  {report.latency_us}"
    )


def latency_failure(report: LoopReport, max_latency_ms: float | None) -> str | None:
    if max_latency_ms is None or report.meets(max_latency_ms):
        return None
    return (
        f"The loop's p99 latency is {report.latency_us.p99 / 1e3:.3f} ms, over the limit of {max_latency_ms:g} ms. "
        "Use the C backend or a smaller D, or stop other programs."
    )


@click.command()
@common.policy_argument
@common.env_option
@common.env_args_option
@click.option("--hz", type=common.Number(0), help="Ticks a second; 0 is unpaced. [default: the policy's rate]")
@click.option("--steps", type=common.Count(), help="Ticks to run. [default: one episode]")
@click.option("--max-latency-ms", type=common.Number(0), help="Exit with 1 if the whole loop's p99 is above this.")
@common.seed_option
@common.backend_option
@click.option("--log", type=common.PATH, help="Write each tick to this CSV file.")
@click.option("--view", is_flag=True, help="Open MuJoCo's viewer.")
@click.option("--video", type=common.PATH, help="Record to this .mp4, .webm or .gif file.")
@common.prints_result
def command(policy: Path | None, backend: str, max_latency_ms: float | None, **options: Any) -> Result:
    """Run POLICY in the control loop, and report its latency."""
    loaded = load_policy(common.policy_or_newest(policy), backend)
    from ..sim import run_in_sim

    common.note(f"Running on the {loaded.backend} backend. Ctrl-C stops.")
    run = run_in_sim(loaded, **options)
    data = asdict(run)
    unstable = f" ({run.unstable_episodes} cut short: MuJoCo was unstable)" if run.unstable_episodes else ""
    episodes = f"over {len(run.returns)} episodes{unstable}" if run.returns else "so far"
    return Result(
        data.pop("loop") | data | {"backend": loaded.backend},
        f"{describe_loop(run.loop, loaded.backend, run.hz)}\nreturn      {run.return_mean:,.1f} {episodes}",
        latency_failure(run.loop, max_latency_ms),
    )

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..common.stats import describe_returns
from ..common.stress_file import warn_if_too_late
from ..runtime.control.sources.gamepad import DEFAULT_GAMEPAD
from ..runtime.policy import Policy
from . import common, ports
from .common import Result
from .loop_text import describe_loop, latency_failure, missed_failure
from .steer import SOURCES, opened_source

_FOR_SIMULATION = ("env", "env_args", "seed", "view", "video")
_FOR_DRIVING = ("arm", "limit")
_FOR_ROBOTS = (*_FOR_DRIVING, "dry_run", "baud", "force", "robot")


def _without(options: dict[str, Any], names: tuple[str, ...], reason: str) -> dict[str, Any]:
    ports.refuse_options(names, reason)
    return {name: value for name, value in options.items() if name not in names}


@click.command()
@common.policy_argument
@common.env_option
@common.env_args_option
@ports.robot_port_option
@ports.robot_option
@ports.trust_option
@click.option("--hz", type=common.Number(0), help="Ticks a second; 0 is unpaced. [default: the policy's rate]")
@click.option("--steps", type=common.Count(), help="Ticks to run. [default: one episode; with --port, until Ctrl-C]")
@click.option("--max-latency-ms", type=common.Number(0), help="Exit with 1 if the whole loop's p99 is above this.")
@click.option(
    "--max-missed", type=common.Number(0, 1), help="Exit with 1 if more than this share of the periods is missed."
)
@common.set_points_option
@click.option("--steer", type=click.Choice(SOURCES), help="Take the set-points from this, while it runs.")
@click.option("--gamepad", type=common.PATH, help=f"The device for --steer gamepad. [default: {DEFAULT_GAMEPAD}]")
@common.seed_option
@common.backend_option
@click.option("--log", type=common.PATH, help="Write each tick to this CSV file.")
@click.option("--view", is_flag=True, help="Open MuJoCo's viewer.")
@click.option("--video", type=common.PATH, help="Record to this .mp4, .webm or .gif file.")
@ports.arm_option
@click.option("--dry-run", is_flag=True, help="With --port, show readings and actions, and never arm.")
@ports.limit_option
@ports.baud_option
@click.option("--force", is_flag=True, help="With --port, accept a failed gate, or a --hz that is not the policy's.")
@click.option("--priority", type=click.IntRange(1, 99), help="Run at this real-time priority (Linux).")
@click.option("--cpu", type=click.IntRange(0), help="Run on this core only (Linux).")
@common.prints_result
def command(
    policy: Path | None,
    backend: str,
    priority: int | None,
    cpu: int | None,
    steer: str | None,
    gamepad: Path | None,
    **options: Any,
) -> Result:
    """Run POLICY in the control loop, against a simulation or a real robot, and report its latency.

    POLICY may be your own controller, as in pid.py:PID.
    """
    path = ports.named_policy(policy) if options["port"] else common.policy_or_newest(policy)
    loaded = ports.load_named(path, backend)
    from ..firmware_bridge.host.scheduling import pin_to_core, set_real_time_priority

    if cpu is not None:
        pin_to_core(cpu)
    if priority:
        set_real_time_priority(priority)
    if steer != "gamepad":
        ports.refuse_options(("gamepad",), "needs --steer gamepad")
    if not steer or not isinstance(loaded, Policy):
        return _run(path, loaded, ports.ask_at_terminal, **options)
    if options["hz"] is None:  # a person steers in real time, also where a simulation could run faster
        options["hz"] = loaded.interface.hz
    with opened_source(steer, loaded.interface, options["set_points"] or {}, gamepad) as source:
        options["set_points"] = source.read
        return _run(path, loaded, source.ask, **options)


def _run(
    path: Path, loaded: Policy | Callable[..., Any], ask: Callable[[str], bool], port: str | None, **options: Any
) -> Result:
    if not port:
        return _checked_for_delay(_simulate(loaded, **_without(options, _FOR_ROBOTS, "needs --port")), path, loaded)
    from . import run_port

    # A controller has no interface, so a task may say which set-points it reads.
    refused = tuple(name for name in _FOR_SIMULATION if name != "env" or isinstance(loaded, Policy))
    options = _without(options, refused, "is for a simulation. Leave out either it or --port")
    common.note(f"Connecting to {port}, on the {ports.backend_of(loaded)} backend.")
    if not isinstance(loaded, Policy):
        options = _without(options, ("force",), "has no effect on your own controller")
    if options.pop("dry_run"):
        options = _without(options, (*_FOR_DRIVING, "max_missed"), "has no effect in a dry run")
        if not isinstance(loaded, Policy):
            return run_port.watch_controller(loaded, port=port, **options)
        return run_port.watch(loaded, port=port, **options)
    return _checked_for_delay(run_port.drive(loaded, ask, port=port, **options), path, loaded)


def _checked_for_delay(result: Result, path: Path, loaded: Policy | Callable[..., Any]) -> Result:
    if isinstance(loaded, Policy):
        timings = result.data.keys() & {"latency_us", "age_us"}
        warn_if_too_late(path, loaded, max(result.data[key]["p99"] for key in timings))
    return result


def _simulate(
    loaded: Policy | Callable[..., Any], max_latency_ms: float | None, max_missed: float | None, **options: Any
) -> Result:
    from ..sim import run_in_sim

    ports.note_own_task(loaded, options["env"])
    backend = ports.backend_of(loaded)
    common.note(f"Running on the {backend} backend. Ctrl-C stops.")
    run = run_in_sim(loaded, **options)
    data = asdict(run)
    returns = describe_returns(run.returns, run.unstable_episodes) if run.returns else f"{run.return_mean:,.1f} so far"
    return Result(
        data.pop("loop") | data | {"backend": backend},
        f"{describe_loop(run.loop, backend, run.hz)}\nreturn      {returns}",
        missed_failure(run.loop, max_missed) or latency_failure(run.loop, max_latency_ms),
    )

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..common.stats import describe_returns, describe_tracking
from ..common.stress_file import stress_path
from ..runtime.errors import InputError
from ..runtime.policy import Policy
from . import common, ports
from .common import Result
from .loop_text import warn_of_missed

_FOR_ROBOTS = ("arm", "limit", "baud", "force", "log", "robot")


def _describe(result: Any, policy: Policy | Callable[..., Any]) -> Result:
    backend = ports.backend_of(policy)
    returns = describe_returns(result.returns, getattr(result, "unstable_episodes", 0))
    text = (
        f"return {returns}, on the {backend} backend\n"
        f"lowest {min(result.returns):,.1f}, highest {max(result.returns):,.1f}, failed {result.failure_rate:.0%}"
    )
    if errors := getattr(result, "tracking_error", None):
        set_points = policy.interface.set_points if isinstance(policy, Policy) else ()
        text += f"\nmean tracking error: {describe_tracking(errors, set_points)}"
    return Result(asdict(result) | {"backend": backend}, text)


def _on_robot(policy: Policy | Callable[..., Any], env_args: dict[str, Any], arm: bool, **options: Any) -> Result:
    from ..workflows import evaluate_on_robot

    if env_args.keys() - {"base_controller"}:
        raise InputError("--env-arg is for a simulation. Leave out either it or --port.")
    ports.note_own_task(policy, options.get("env"))
    with ports.on_stop_signals(ports.interrupt):
        result = evaluate_on_robot(policy, arm=ports.consent(arm), **env_args, **options)
    warn_of_missed(result.missed, result.periods)
    described = _describe(result, policy)
    if not result.interrupted:
        return described
    text = f"Stopped early. These are the episodes that had ended.\n{described.text}"
    return Result(described.data, text, status=common.INTERRUPTED)


def _stress(policy: Path, **options: Any) -> Result:
    from ..sim import stress

    result = stress(policy, progress=common.note, **options)
    rows = [["perturbation", "value: return"]] + [
        [name, "   ".join(f"{point.value:g}: {point.return_mean:,.0f}" for point in points)]
        for name, points in result.curves.items()
    ]
    in_ms = "" if result.max_delay_ms is None else f" ({result.max_delay_ms:g} ms)"
    return Result(
        asdict(result),
        f"{common.table(rows)}\nUnchanged, the return is {result.return_mean:,.1f}; doing nothing gives "
        f"{result.idle_return:,.1f}.\nIt keeps {result.keep:.0%} of that gain up to a delay of "
        f"{result.max_delay_steps} steps{in_ms}. Saved in {stress_path(policy)}",
    )


@click.command()
@common.policy_argument
@ports.task_option
@common.env_args_option
@common.set_points_option
@click.option("--episodes", type=common.Count(), help="[default: 20; with --stress, 5 for each point]")
@common.seed_option
@common.backend_option
@click.option("--stress", is_flag=True, help="Show the return against each perturbation, and the tolerated delay.")
@ports.robot_port_option
@ports.robot_option
@ports.trust_option
@click.option("--log", type=common.PATH, help="With --port, write each tick to this CSV file.")
@ports.arm_option
@ports.limit_option
@ports.baud_option
@ports.force_option
@common.prints_result
def command(policy: Path | None, backend: str, stress: bool, seed: int, **options: Any) -> Result:
    """Measure the return of POLICY, in a simulation or on a real robot. POLICY may be your own pid.py:PID."""
    if options["port"]:
        ports.refuse_options(("stress", "seed"), "is for a simulation. Leave out either it or --port")
        return _on_robot(ports.load_named(ports.named_policy(policy), backend), **common.given(options))
    ports.refuse_options(_FOR_ROBOTS, "needs --port")
    options = {name: value for name, value in common.given(options).items() if name not in _FOR_ROBOTS}
    policy = common.policy_or_newest(policy)
    if stress:
        ports.refuse_options(("backend",), "has no effect with --stress")
    loaded = ports.load_named(policy, backend)
    ports.note_own_task(loaded, options.get("env"))
    if stress:
        return _stress(policy, seed=seed, **options)
    from ..sim import evaluate

    return _describe(evaluate(loaded, seed=seed, **options), loaded)

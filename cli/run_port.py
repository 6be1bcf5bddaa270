"""`hdedge run --port`: the dry run's display and the report."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from ..firmware_bridge import dry_run, run_on_robot
from ..firmware_bridge.host.ports import has_board
from ..runtime.control.loop import Tick
from ..runtime.interface.channels import Interface
from ..runtime.policy import Policy
from . import ports
from .common import Result, given, note
from .loop_text import describe_loop, latency_failure, missed_failure


def drive(
    policy: Policy | Callable[..., Any],
    ask: Callable[[str], bool],
    arm: bool,
    max_latency_ms: float | None,
    max_missed: float | None,
    **options: Any,
) -> Result:
    with ports.on_stop_signals(ports.interrupt):
        if isinstance(policy, Policy):
            run = run_on_robot(policy, arm=ports.consent(arm, ask), on_event=note, **given(options))
        else:
            from ..workflows.controller_on_robot import run_controller

            run = run_controller(policy, arm=ports.consent(arm, ask), **given(options))
    backend = "board" if run.on_board else ports.backend_of(policy)
    data = asdict(run)
    failure = missed_failure(run.loop, max_missed) or latency_failure(run.loop, max_latency_ms)
    if max_latency_ms is not None and run.age_us.p99 > 1e3 * max_latency_ms:
        failure = failure or (
            f"From sample to actuation, p99 is {run.age_us.p99 / 1e3:.3f} ms, over the limit of {max_latency_ms:g} ms. "
            "See where it goes with: hdedge doctor POLICY --port PORT"
        )
    skipped = f"{run.damaged_frames} damaged and {run.stale_frames} stale frames were skipped"
    if not has_board(options["port"]):
        skipped = f"{run.damaged_frames} turns lacked a reading, and {run.stale_frames} actions came too late"
    return Result(
        data.pop("loop") | data | {"backend": backend},
        f"{describe_loop(run.loop, backend, run.hz)}\n"
        f"age         {run.age_us} from sample to actuation\n"
        f"line        {skipped}",
        failure,
    )


def _draw_dry_run(
    live: ports.LiveTable, interface: Interface, step: int, values: list[float], remarks: list[str]
) -> None:
    """`remarks` are on the readings."""
    title = f"Dry run, step {step}. The robot is not armed. Ctrl-C stops."
    remarks = remarks + ["action, not sent"] * len(interface.actions)
    live.draw(title, interface.observations + interface.actions, values, remarks)


def watch_controller(controller: Callable[..., Any], max_latency_ms: float | None, **options: Any) -> Result:
    from ..workflows.controller_on_robot import dry_run_controller

    live = ports.LiveTable()

    def show(interface: Interface, tick: Tick) -> None:
        if live.is_due:
            _draw_dry_run(live, interface, tick.step, [*tick.observation, *tick.action], [""] * len(tick.observation))

    with ports.on_stop_signals(ports.interrupt):
        report = dry_run_controller(controller, show=show, **options)
    return Result(
        asdict(report) | {"out_of_range": {}, "backend": ports.backend_of(controller)},
        f"{report.steps} steps with the robot not armed",
        latency_failure(report, max_latency_ms),
    )


def watch(policy: Policy, max_latency_ms: float | None, **options: Any) -> Result:
    interface = policy.interface
    live = ports.LiveTable()

    def show(tick: Tick, outside: np.ndarray) -> None:
        if live.is_due:
            values = [*interface.flatten(tick.observation), *interface.flatten_action(tick.action)]
            remarks = [
                f"OUTSIDE the training range, {low:.4g} to {high:.4g}" if is_outside else ""
                for is_outside, (low, high) in zip(outside, policy.model.ranges, strict=True)
            ]
            _draw_dry_run(live, interface, tick.step, values, remarks)

    with ports.on_stop_signals(ports.interrupt):
        run = dry_run(policy, show=show, **options)
    findings = [f"'{name}' was outside the training range on {count} steps" for name, count in run.out_of_range.items()]
    advice = "Check their units, signs and offsets." if findings else "Every reading was within the training range."
    return Result(
        asdict(run.loop) | {"out_of_range": run.out_of_range, "backend": policy.backend},
        "\n".join([f"{run.loop.steps} steps with the robot not armed", *findings, advice]),
        latency_failure(run.loop, max_latency_ms),
    )

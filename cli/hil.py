from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..common.stress_file import warn_if_too_late
from ..firmware_bridge.codegen.boards import BOARD_NAMES, DEFAULT_BOARD, board_named
from ..runtime.policy import load_policy
from . import common, ports
from .common import Result


class _BoardOrFolder(click.Choice):
    """The built-in names are offered for completion, and `board_named` judges what was typed."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


def _emulated(name: str | None) -> str:
    """Names the emulator too, so that it is plain which chip was tested."""
    from ..firmware_bridge.emulator import emulation_of

    board = board_named(DEFAULT_BOARD if name is None else name)
    emulation = emulation_of(board)
    machine = "" if board.is_native else f" ({emulation.program}'s {emulation.machine})"
    return f"the emulated {board.name} board{machine}"


@click.command()
@common.policy_argument
@click.option(
    "--board",
    type=_BoardOrFolder(BOARD_NAMES),
    metavar="NAME|FOLDER",
    help=f"Build and emulate this board, or the one of your own board.toml. [default: {DEFAULT_BOARD}]",
)
@ports.port_option
@common.env_option
@common.env_args_option
@click.option("--episodes", type=common.Count(), default=1, show_default=True)
@common.seed_option
@common.set_points_option
@click.option(
    "--min-return", type=common.Number(), help="The least mean return. [default: the one that the gate needed]"
)
@click.option("--max-latency-ms", type=common.Number(0, min_open=True), help="For p99 compute. [default: the period]")
@click.option("--upload", is_flag=True, help="First put POLICY in the board's RAM.")
@click.option("--hang", is_flag=True, help="At the end, make the firmware hang. Its watchdog must restart it.")
@click.option("--junit", type=common.PATH, help="Write the checks to this JUnit XML file.")
@ports.baud_option
@ports.force_option
@common.prints_result
def command(policy: Path | None, junit: Path | None, **options: Any) -> Result:
    """Test POLICY on a board, with a simulation as the robot. No motor moves."""
    from ..firmware_bridge.hil import run_hil
    from ..firmware_bridge.host.checks import Check, check_can_write_junit, write_junit
    from ..runtime.errors import HdedgeError

    policy = ports.named_policy(policy) if options["port"] else common.policy_or_newest(policy)
    if junit:
        check_can_write_junit(junit)
    try:
        target = options["port"] or _emulated(options["board"])
        common.note(f"Testing on {target}.")
        loaded = load_policy(policy)
        ports.note_own_task(loaded, options["env"])
        report = run_hil(loaded, **options)
    except HdedgeError as error:
        if junit:  # or an earlier report would stand as this run's
            write_junit(junit, "hdedge.hil", [Check("run", False, str(error))])
        raise
    warn_if_too_late(policy, loaded, report.compute_us.p99)
    if junit:
        write_junit(junit, "hdedge.hil", report.checks)
    failed = [f"{check.name} ({check.detail})" for check in report.checks if not check.passed]
    return Result(
        asdict(report) | {"passed": report.passed, "emulated": not options["port"]},
        f"{report}\nround trip {report.round_trip_us}, on {target}",
        f"The test failed on {'; '.join(failed)}." if failed else None,
    )

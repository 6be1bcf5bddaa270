from dataclasses import asdict
from pathlib import Path

import click

from . import common, ports
from .common import Result


@click.command()
@common.policy_argument
@ports.robot_port_option
@ports.robot_option
@ports.trust_option
@ports.baud_option
@common.prints_result
def command(policy: Path | None, port: str | None, robot: Path | None, baud: int | None) -> Result:
    """Check the install, the toolchains and the ports; with POLICY or --port, the latency budget too."""
    from ..firmware_bridge.doctor import diagnose

    if not port:
        ports.refuse_options(("robot",), "needs --port")
    checks = diagnose(policy, port, baud, robot)
    failed = [check.name for check in checks if not (check.passed or check.optional)]
    return Result(
        {"passed": not failed, "checks": [asdict(check) for check in checks]},
        "\n".join(map(str, checks)),
        f"These checks failed: {', '.join(failed)}. Each one's line gives the remedy." if failed else None,
    )

from pathlib import Path

import click

from ..runtime.policy import load_policy
from . import common, ports
from .common import Result


@click.command()
@click.argument("policy", type=common.PATH)
@ports.required_port_option
@ports.baud_option
@ports.force_option
@common.prints_result
def command(policy: Path, port: str, baud: int | None, force: bool) -> Result:
    """Put POLICY in a board's RAM, where it stays until the next reset."""
    from ..firmware_bridge import upload_policy

    loaded = load_policy(policy)
    upload_policy(loaded, port, baud=baud, force=force)
    return Result(
        {"checksum": f"{loaded.checksum:08x}", "bytes": len(loaded.data)},
        f"The board on {port} has the policy {loaded.checksum:08x} until its next reset.",
    )

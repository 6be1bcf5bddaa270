from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..runtime.policy import load_policy
from . import common
from .common import Result


@click.command()
@common.policy_argument
@common.env_option
@common.env_args_option
@click.option("--episodes", type=common.Count(), default=20, show_default=True)
@common.seed_option
@common.backend_option
@common.prints_result
def command(policy: Path | None, backend: str, **options: Any) -> Result:
    """Measure the return of POLICY."""
    loaded = load_policy(common.policy_or_newest(policy), backend)
    from ..sim import evaluate

    result = evaluate(loaded, **options)
    return Result(
        asdict(result) | {"backend": loaded.backend},
        f"return {result}, on the {loaded.backend} backend\n"
        f"lowest {min(result.returns):,.1f}, highest {max(result.returns):,.1f}, failed {result.failure_rate:.0%}",
    )

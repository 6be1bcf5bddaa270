"""`export`, for a run of `adapt` alone."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...common.adaptation.setup import Setup
from ...export import export
from ...export.results import AdaptedExport
from ...runtime.files import StrPath


def export_adapted(
    run: StrPath,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> AdaptedExport:
    """As `export`, but any other source is refused. `D` is the residual's. For a robot, `env` names a simulator."""
    Setup.load(Path(run))
    return export(
        run, env=env, env_args=env_args, out=out, name=name, board=board, force=force, progress=progress, **settings
    )

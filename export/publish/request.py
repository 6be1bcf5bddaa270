"""What the user asks of an export, whatever its source."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...common.stored_env import relative_env
from ..options import Options
from .budget import Budget


@dataclass(frozen=True, kw_only=True)
class Request:
    options: Options
    out: Path | None  # the bundle's folder; None for a new one
    c_name: str | None  # the prefix of the C names; None to take it from the folder or the source
    budget: Budget  # of the board that was asked for, and of those that the bundle at `out` has already
    force: bool  # write the bundle even if the gate fails
    say: Callable[[str], None]  # takes a line of progress
    stored_env: Callable[[dict[str, Any]], dict[str, Any]]  # a last change to what the bundle keeps of its task

    def task_record(self, env: dict[str, Any], folder_stem: Path) -> dict[str, Any]:
        """What the policy file is to keep of its task. With no `out`, the bundle will lie beside `folder_stem`."""
        return self.stored_env(relative_env(env, self.out or folder_stem))

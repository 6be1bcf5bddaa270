"""To be deleted."""

from typing import Any


def episodes_at_once(envs: int, workers: int, interface: Any) -> int:
    return min(max(envs // workers, 1), 16)

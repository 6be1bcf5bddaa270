"""A bundle's stress.json, and the warning for a latency that the policy does not tolerate."""

import json
import warnings
from pathlib import Path

from ..runtime.files import StrPath, read_limited
from ..runtime.policy import Policy, policy_path

STRESS_FILE = "stress.json"
MAX_STRESS_BYTES = 2**20
_SHARE_OF_A_STEP = 0.25


def stress_path(policy: StrPath) -> Path:
    return policy_path(policy).with_name(STRESS_FILE)


def tolerated_delay_steps(path: StrPath, policy: Policy) -> int | None:
    """None unless this very policy's figure lies beside it."""
    try:
        stored = json.loads(read_limited(stress_path(path), MAX_STRESS_BYTES))
        return int(stored["max_delay_steps"]) if stored["checksum"] == f"{policy.checksum:08x}" else None
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def warn_if_too_late(path: StrPath, policy: Policy, latency_us: float) -> None:
    """`latency_us` is the p99 from a reading to its action."""
    steps, period_us = tolerated_delay_steps(path, policy), policy.interface.period_us
    if steps is None or not period_us:
        return
    # A simulation delays by whole steps. With none tolerated, the limit is somewhere below one.
    if latency_us > max(steps, _SHARE_OF_A_STEP) * period_us:
        warnings.warn(
            f"The p99 latency is {latency_us / 1e3:.2f} ms, and the policy tolerates a delay of {steps} steps "
            f"({steps * period_us / 1e3:g} ms). Cut the latency, or train with --env-arg action_delay=0..{steps + 2}",
            stacklevel=1,
        )

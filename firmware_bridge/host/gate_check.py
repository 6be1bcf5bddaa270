"""What a policy's gate means for putting it on a robot."""

import warnings

from ...common.gate_record import gate_warnings
from ...runtime.errors import InputError
from ...runtime.policy import Policy


def failed_gate(policy: Policy) -> bool:
    """An adapted policy that had no simulator to play in has not failed, so it only earns a warning."""
    return not (policy.passed_gate or policy.model.meta.get("gate", {}).get("ran") is False)


def check_gate(policy: Policy, force: bool) -> None:
    """Refuse a policy that failed its gate unless `force` is set, and repeat the gate's warnings in any case."""
    if failed_gate(policy) and not force:
        raise InputError(
            "The policy has not passed its gate, so it may not work. Export a better one, or pass --force."
        )
    for warning in gate_warnings(policy):
        warnings.warn(warning, stacklevel=1)

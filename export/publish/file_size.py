"""The size of a policy file, known before the gate has added its record."""

from dataclasses import replace

from ...common.gate_record import GateRecord
from ...runtime.format.model import PolicyModel
from ...runtime.format.policy_file import encode
from ..options import Options

_LONGEST_RETURN = -1.23456e-05  # as text, of those that a record keeps below 1e9
_LONGEST_RATE = 1.23456e-05


def most_bytes(model: PolicyModel, options: Options) -> int:
    """What the model's file takes with the longest record that its gate could give it."""
    record = GateRecord(
        passed=False,
        episodes=options.max_episodes or 1000,
        keep=options.keep,
        return_mean=_LONGEST_RETURN,
        teacher_return=_LONGEST_RETURN,
        idle_return=_LONGEST_RETURN,
        decided=False,
        failure_rate=_LONGEST_RATE,
    )
    return len(encode(replace(model, meta=model.meta | {"gate": record.to_json()})))

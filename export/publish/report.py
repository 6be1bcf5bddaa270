"""A bundle's report.json: the policy's own description, and what its export measured and wrote."""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ...common.gate_record import GATE_NOT_RUN
from ...runtime.errors import InputError
from ...runtime.files import read_limited
from ...runtime.policy import Policy
from .verdict import Count, Figure, GateResult

REPORT_FILE = "report.json"
MAX_REPORT_BYTES = 2**24
MAX_SIZES = 1000


class Size(Struct, frozen=True):
    """A student that the search tried. Its return is from the episodes that chose among them, so it may flatter."""

    D: Count
    bits: Count
    bytes: Count
    return_mean: Figure
    passed: bool  # it was good enough to take to the gate
    form: str = "hd"


class Report(Struct, frozen=True, kw_only=True):
    """What an export adds to `Policy.describe()`."""

    checksum: str = ""  # of the policy that it is about
    gate: GateResult | None = None  # None if there was no simulation to play in
    warnings: list[str] = []
    checks: dict[str, Any] = {}  # the comparison of the backends
    teacher_steps: int | None = None  # of training, if the teacher is a run
    sizes: Annotated[list[Size], Meta(max_length=MAX_SIZES)] = []
    base_return: float | None = None  # of an adaptation's base alone, on the gate's seeds
    improved: bool | None = None  # whether an adaptation found a residual that beat its base
    residual_error: float | None = None  # of the integer residual against the float one
    c_name: str = ""  # the prefix of the C names
    firmware: dict[str, Any] = {}  # each board's figures
    files: list[str] = []  # those that export wrote, from the bundle's folder
    digests: dict[str, str] = {}  # of each as it was written, to tell later which the user has edited


def write_report(bundle: Path, policy: Policy, report: Report) -> None:
    fields = msgspec.to_builtins(report)
    if report.gate is None:
        fields["gate"] = GATE_NOT_RUN
    (bundle / REPORT_FILE).write_text(json.dumps(policy.describe() | fields, indent=2) + "\n", encoding="utf-8")


def load_report(bundle: Path) -> Report | None:
    """None if the folder has none. Raises InputError if it is damaged."""
    path = bundle / REPORT_FILE
    if not path.exists():
        return None
    content = read_limited(path, MAX_REPORT_BYTES)
    try:
        fields = msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, Any])
        if fields.get("gate") == GATE_NOT_RUN:
            del fields["gate"]
        return msgspec.convert(fields, Report)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {str(error).replace('`', '')}.") from None


def read_report(policy_file: Path, policy: Policy) -> Report | None:
    """The report beside a policy file, if there is one and it is about that policy."""
    report = load_report(policy_file.parent)
    return report if report and report.checksum == f"{policy.checksum:08x}" else None

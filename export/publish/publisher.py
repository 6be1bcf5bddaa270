"""The end of every export: the board's budget, the gate, the comparison of backends, and the bundle."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...common.gate_record import GATE_NOT_RUN, gate_warnings
from ...common.stats import ci95
from ...firmware_bridge.codegen.c_source import c_identifier
from ...runtime.errors import CheckError
from ...runtime.files import numbered_path
from ...runtime.format.model import PolicyModel
from ...runtime.format.policy_file import encode
from ...runtime.policy import Policy
from ...sim.rollouts.controllers import Controller
from ..options import Options
from .attempts import last_attempt, teachers_fault
from .bundle import write_bundle
from .gate import Gate
from .report import Report
from .request import Request
from .safeguards import dropped_safeguards
from .verdict import GateError, GateResult, record_of, returns_of
from .verify import verify_backends


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An integer policy that a source puts forward."""

    model: PolicyModel  # its meta names the task, as `Request.task_record` gives it
    observations: np.ndarray  # raw ones that it was fitted on, for the comparison of backends
    report: Report  # what its source has to add to the bundle's report
    label: str  # gives the C names, if neither a name nor a folder was asked for
    folder_stem: Path  # a new bundle's folder is this, with its D and a number
    baseline: Controller | None = None  # what it would replace on the robot; it should do no worse
    teacher_hint: str = ""  # what to check if the reference plays badly, where more training is not the answer
    already_shown: Sequence[str] = ()  # warnings of its report that the user has had, and need not have twice
    remedy: Callable[[], str] | None = None  # looks for what to try after a failed gate, which may take a while


@dataclass(frozen=True)
class Published:
    folder: Path
    policy: Policy
    report: Report


def with_verdict(model: PolicyModel, result: GateResult | None) -> PolicyModel:
    record = record_of(result).to_json() if result else GATE_NOT_RUN
    return replace(model, meta=model.meta | {"gate": record})


def _remedy_for_the_teacher(result: GateResult, gate: Gate, hint: str) -> str:
    fault = teachers_fault(result, gate)
    advice = hint[:1].upper() + hint[1:] or "Train it for more --steps, or check the reward."
    return f"{fault} {advice}" if fault else ""


def _what_failed(result: GateResult, options: Options) -> str:
    reasons = {
        "untrained": "it has no trained teacher",
        "keep": f"it keeps less than --keep {options.keep:g}",
        "min_return": f"its return is below --min-return {options.min_return}",
        "max_failure_rate": f"it fails more often than --max-failure-rate {options.max_failure_rate}",
    }
    return " and ".join(reasons[name] for name in result.failures)


def _refuse_or_warn(candidate: Candidate, policy: Policy, result: GateResult, gate: Gate, request: Request) -> str:
    """After a failed gate. Raises GateError, or if the export is forced returns a warning."""
    dimensions = policy.model.blocks[-1].dimensions
    reason = _what_failed(result, request.options)
    remedy = _remedy_for_the_teacher(result, gate, candidate.teacher_hint)
    if not remedy and candidate.remedy and not request.force:
        remedy = candidate.remedy()
    if not remedy and request.options.wants_best:
        remedy = "Try a larger --max-bytes, or a lower --keep."
    remedy = remedy or f"Try a larger --D, such as {2 * dimensions}."
    if request.force:
        return f"This policy failed its gate, since {reason}, and --force wrote it anyway. {remedy}"
    message = f"The gate failed: {result}.\nNo bundle was written, since {reason}; --force writes it anyway.\n{remedy}"
    raise GateError(message, result, dimensions, len(policy.data))


def _compare_with_baseline(baseline: Controller, result: GateResult, gate: Gate) -> tuple[float, list[str]]:
    """The baseline's return on the gate's seeds, and a warning if that is the better."""
    returns = returns_of(gate.contestant(baseline).episodes(result.episodes))
    mean = float(returns.mean())
    if mean <= result.return_mean:
        return mean, []
    warning = (
        f"The base alone scores more in the gate, {mean:,.1f} ± {ci95(returns):,.1f} against "
        f"{result.return_mean:,.1f}. Adapt for more --steps, or keep the base."
    )
    return mean, [warning]


def _folder_for(candidate: Candidate, request: Request) -> Path:
    stem = candidate.folder_stem
    return request.out or numbered_path(stem.parent, f"{stem.name}-D{candidate.model.blocks[-1].dimensions}")


def failed_builds(firmware: dict[str, Any]) -> list[str]:
    """The boards whose project did not build with the user's files."""
    return [board for board, figures in firmware.items() if figures.get("build_failed")]


def _policy_of(candidate: Candidate) -> Policy:
    return Policy(encode(candidate.model))


def publish(candidate: Candidate, gate: Gate | None, request: Request, larger: Iterable[Candidate] = ()) -> Published:
    """Check a candidate, and write its bundle. `gate` holds the reference controller; None if nothing simulates it.

    If it fails the gate, one of `larger` may take its place. They are only asked for then.
    Raises CheckError if it does not fit a board or `max_bytes`, and GateError if it fails the gate and is not forced.
    """
    from .onnx_writer import to_onnx  # slow to import, so a source may do that while it waits for episodes

    if problem := request.budget.time_problem(candidate.model):
        raise CheckError(f"The policy {problem}. Use a smaller --D or fewer --bits, or a faster board.")
    result = None
    if gate:
        attempt = last_attempt(gate, candidate, larger, _policy_of)
        candidate = attempt.student
        gate = attempt.gate
        result = attempt.result

    folder = _folder_for(candidate, request)
    policy = Policy(encode(with_verdict(candidate.model, result)))
    if (limit := request.options.max_bytes) and len(policy.data) > limit:  # only after returns of over a billion
        raise CheckError(f"With its gate's figures the policy takes {len(policy.data):,} bytes. Raise --max-bytes.")
    found = [*gate_warnings(policy), *candidate.report.warnings, *request.budget.warnings(policy.model)]
    base_return = None
    if gate and result and not result.passed:
        found.insert(0, _refuse_or_warn(candidate, policy, result, gate, request))
    if gate and result and candidate.baseline:
        base_return, base_warnings = _compare_with_baseline(candidate.baseline, result, gate)
        if candidate.report.improved:  # a residual of zero is the base, and differs from it only by rounding
            found += base_warnings

    boards = request.budget.boards
    onnx_graph = to_onnx(policy)
    report = msgspec.structs.replace(
        candidate.report,
        gate=result,
        base_return=base_return,
        warnings=found + dropped_safeguards(policy, folder, boards),
        checks=verify_backends(policy, onnx_graph, candidate.observations, request.say),
        c_name=request.c_name or c_identifier(request.out.resolve().name if request.out else candidate.label),
    )
    report = write_bundle(folder, policy, onnx_graph, boards, report)
    for warning in report.warnings:
        if warning not in candidate.already_shown:
            warnings.warn(warning, stacklevel=1)
    return Published(folder, policy, report)

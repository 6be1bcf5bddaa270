"""What a report shows, from each file's own reader. Nothing here imports code that a file names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...common.adaptation.setup import Setup
from ...common.gate_record import GateRecord, gate_warnings
from ...common.newest import ADAPTATION_FILE, LAST_CHECKPOINT
from ...export.publish.report import Report, Size, read_report
from ...export.publish.verdict import record_of
from ...runtime.control.latency import LatencyHistogram
from ...runtime.control.log import channel_columns, read_log
from ...runtime.csv_columns import read_columns
from ...runtime.errors import InputError
from ...runtime.interface.channels import Interface
from ...runtime.policy import Policy
from ...train.runs.checkpoint import Checkpoint
from ...train.runs.config_file import CONFIG_FILE, ConfigFile
from ...train.runs.curves import CURVES_FILE, MAX_CURVES_BYTES
from .subject import stage_folders

REWARD_PREFIX = "reward/"
_MAX_REWARD_CURVES = 32
_SHOWN_OF_AN_ADAPTATION = ("env", "base", "on_robot", "limit", "settings", "learner")


@dataclass(frozen=True)
class ExportFigures:
    """What is known of a policy's export: from report.json, or without one from the policy file alone."""

    report: Report  # empty if the policy has none
    gate: GateRecord | None  # None if no gate ran
    size: Size | None  # the policy's own, with its return at the gate
    warnings: list[str]


def read_export(policy_file: Path, policy: Policy) -> ExportFigures:
    report = read_report(policy_file, policy)
    if report is None:
        report = Report()
        gate = GateRecord.of(policy)
    else:
        gate = record_of(report.gate) if report.gate else None
    if gate is None:
        return ExportFigures(report=report, gate=None, size=None, warnings=report.warnings or gate_warnings(policy))
    size = Size(
        D=policy.model.dimensions,
        bits=policy.model.bits,
        bytes=len(policy.data),
        return_mean=gate.return_mean,
        passed=gate.passed,
    )
    # An older report has no warnings, but it has the figures that call for them.
    return ExportFigures(report=report, gate=gate, size=size, warnings=report.warnings or gate.warnings())


@dataclass(frozen=True)
class RunCurves:
    """A run's curves, with the stages of a chain end to end."""

    columns: dict[str, np.ndarray]  # NaN for a gap
    stage_starts: dict[str, float]  # the step at which each later stage starts, by its label


def read_run_curves(run: Path, names: list[str]) -> RunCurves:
    """The columns `names`, and `steps`."""
    columns = {name: np.empty(0) for name in ["steps", *names]}
    stage_starts = {}
    for folder in (run, *stage_folders(run)):
        if not (folder / CURVES_FILE).exists():
            continue
        stage = read_columns(folder / CURVES_FILE, MAX_CURVES_BYTES, only=columns.keys())
        if "steps" not in stage:
            continue
        start = np.nan_to_num(columns["steps"]).max(initial=0)
        if folder != run:
            stage_starts[f"D={folder.name[1:]}"] = start
        stage["steps"] = stage["steps"] + start
        gaps = np.full(len(stage["steps"]), np.nan)
        columns = {name: np.concatenate([column, stage.get(name, gaps)]) for name, column in columns.items()}
    return RunCurves(columns=columns, stage_starts=stage_starts)


def reward_columns(run: Path) -> list[str]:
    """The curves of the reward's named terms."""
    path = run / CURVES_FILE
    names = read_columns(path, MAX_CURVES_BYTES, only=()) if path.exists() else ()
    return [name for name in names if name.startswith(REWARD_PREFIX)][:_MAX_REWARD_CURVES]


def is_adaptation(run: Path) -> bool:
    return (run / ADAPTATION_FILE).is_file()


def read_run_settings(run: Path) -> dict[str, Any]:
    """The settings as JSON values. They are only shown, so those of any version will do."""
    if is_adaptation(run):
        setup = Setup.load(run).to_json()
        return {key: setup[key] for key in _SHOWN_OF_AN_ADAPTATION}
    path = run / CONFIG_FILE
    return ConfigFile.load(path).to_json() if path.exists() else {}


def read_run_interface(run: Path) -> Interface | None:
    if is_adaptation(run):
        return Setup.load(run).interface
    if (run / LAST_CHECKPOINT).is_file():
        return Checkpoint.load(run / LAST_CHECKPOINT).interface
    return None


def read_loop_times(log: Path, interface: Interface | None) -> LatencyHistogram:
    """The loop's times in a log, which must have the channels of `interface`."""
    columns = read_log(log, only=["loop_us"])
    times = columns.get("loop_us", np.empty(0))
    times = times[times >= 0]
    if not len(times):
        raise InputError(f"{log} has no times in a loop_us column. Write a log with: hdedge run --log FILE.csv")
    logged = [name for name in columns if name.startswith(("obs:", "action:"))]
    if interface and logged and logged != list(dict.fromkeys(channel_columns(interface))):
        raise InputError(f"{log} has other channels than this policy. Pass the log of a run of this one.")
    histogram = LatencyHistogram()
    for microseconds in times.tolist():
        histogram.add(round(microseconds * 1e3))
    return histogram

"""Jobs that span stages. Each is imported on first use, since `adapt` must run where torch is not installed."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

from ..runtime.errors import require_extra

if TYPE_CHECKING:
    from .adaptation.entry import AdaptResult as AdaptResult
    from .adaptation.entry import adapt as adapt
    from .adaptation.export import AdaptedExport as AdaptedExport
    from .adaptation.export import export_adapted as export_adapted
    from .adaptation.robot_eval import RobotEvaluation as RobotEvaluation
    from .adaptation.robot_eval import evaluate_on_robot as evaluate_on_robot
    from .chain import ChainResult as ChainResult
    from .chain import Stage as Stage
    from .chain import train_chain as train_chain
    from .demonstration import DemoResult as DemoResult
    from .demonstration import demo as demo
    from .identification.entry import IdentifyResult as IdentifyResult
    from .identification.entry import ReplayResult as ReplayResult
    from .identification.entry import identify as identify
    from .identification.entry import replay as replay
    from .recording.entry import RecordResult as RecordResult
    from .recording.entry import record as record
    from .reporting.entry import ReportResult as ReportResult
    from .reporting.entry import report as report
    from .scaffold.entry import NewTask as NewTask
    from .scaffold.entry import new_task as new_task
    from .sweeping.entry import SweepResult as SweepResult
    from .sweeping.entry import sweep as sweep


class _Job(NamedTuple):
    """A module of this package, and its public names."""

    module: str
    names: tuple[str, ...]
    title: str  # what a message calls it
    extra: str | None  # what it needs beyond the plain install


_JOBS = (
    _Job("adaptation.entry", ("AdaptResult", "adapt"), title="An adaptation", extra=None),
    _Job("adaptation.export", ("AdaptedExport", "export_adapted"), title="Export", extra="train"),
    _Job("adaptation.robot_eval", ("RobotEvaluation", "evaluate_on_robot"), title="An evaluation", extra=None),
    _Job("chain", ("ChainResult", "Stage", "train_chain"), title="Training", extra="train"),
    _Job("demonstration", ("DemoResult", "demo"), title="The demo", extra="train"),
    _Job("recording.entry", ("RecordResult", "record"), title="A recording", extra=None),
    _Job(
        "identification.entry", ("IdentifyResult", "ReplayResult", "identify", "replay"), title="A model", extra="sim"
    ),
    _Job("reporting.entry", ("ReportResult", "report"), title="A report", extra="train"),
    _Job("scaffold.entry", ("NewTask", "new_task"), title="A new task", extra="sim"),
    _Job("sweeping.entry", ("SweepResult", "sweep"), title="A sweep", extra="train"),
)


def __getattr__(name: str) -> Any:
    for job in _JOBS:
        if name in job.names:
            if job.extra:
                require_extra(job.extra, job.title)
            return getattr(importlib.import_module(f".{job.module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

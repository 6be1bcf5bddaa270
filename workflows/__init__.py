"""Jobs that span stages. Each is imported on first use, since `adapt` must run where torch is not installed."""

import importlib
from typing import TYPE_CHECKING, Any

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
    from .reporting.entry import ReportResult as ReportResult
    from .reporting.entry import report as report
    from .scaffold.entry import NewTask as NewTask
    from .scaffold.entry import new_task as new_task
    from .sweeping.entry import SweepResult as SweepResult
    from .sweeping.entry import sweep as sweep

# Each module, the extra that it needs, and its public names.
_HOMES = (
    ("adaptation.entry", None, ("AdaptResult", "adapt")),
    ("adaptation.export", "train", ("AdaptedExport", "export_adapted")),
    ("adaptation.robot_eval", None, ("RobotEvaluation", "evaluate_on_robot")),
    ("chain", "train", ("ChainResult", "Stage", "train_chain")),
    ("demonstration", "train", ("DemoResult", "demo")),
    ("reporting.entry", "train", ("ReportResult", "report")),
    ("scaffold.entry", "sim", ("NewTask", "new_task")),
    ("sweeping.entry", "cluster", ("SweepResult", "sweep")),
)


def __getattr__(name: str) -> Any:
    for module, extra, names in _HOMES:
        if name in names:
            if extra:
                require_extra(extra, "This job")
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Jobs that span stages. Each is imported on first use, since `adapt` must run where torch is not installed."""

import importlib
from typing import TYPE_CHECKING, Any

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
    from .scaffold import NewTask as NewTask
    from .scaffold import new_task as new_task
    from .sweeping.entry import SweepResult as SweepResult
    from .sweeping.entry import sweep as sweep

_HOMES = {
    "adaptation.entry": ("AdaptResult", "adapt"),
    "adaptation.export": ("AdaptedExport", "export_adapted"),
    "adaptation.robot_eval": ("RobotEvaluation", "evaluate_on_robot"),
    "scaffold": ("NewTask", "new_task"),
    "chain": ("ChainResult", "Stage", "train_chain"),
    "demonstration": ("DemoResult", "demo"),
    "reporting.entry": ("ReportResult", "report"),
    "sweeping.entry": ("SweepResult", "sweep"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            found = globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Jobs that span stages."""

from .chain import ChainResult, Stage, train_chain
from .demo import DemoResult, demo
from .report import ReportResult, report
from .sweep import SweepResult, sweep

__all__ = [
    "ChainResult",
    "DemoResult",
    "ReportResult",
    "Stage",
    "SweepResult",
    "demo",
    "report",
    "sweep",
    "train_chain",
]

"""Jobs that span stages. Each is imported on first use, since `adapt` must run where torch is not installed."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adaptation.entry import AdaptResult as AdaptResult
    from .adaptation.entry import adapt as adapt
    from .chain import ChainResult as ChainResult
    from .chain import Stage as Stage
    from .chain import train_chain as train_chain
    from .demo import DemoResult as DemoResult
    from .demo import demo as demo
    from .report import ReportResult as ReportResult
    from .report import report as report
    from .sweep import SweepResult as SweepResult
    from .sweep import sweep as sweep

_HOMES = {
    "adaptation.entry": ("AdaptResult", "adapt"),
    "chain": ("ChainResult", "Stage", "train_chain"),
    "demo": ("DemoResult", "demo"),
    "report": ("ReportResult", "report"),
    "sweep": ("SweepResult", "sweep"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            found = globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

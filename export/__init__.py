"""Shrink a trained policy to an integer controller, measure it, and write its bundle. Needs the `train` extra."""

from ..runtime.errors import require_extra

require_extra("train", "Export")

from .pipeline import export  # noqa: E402
from .publish.verdict import GateError, GateResult  # noqa: E402
from .results import ExportResult  # noqa: E402

__all__ = ["ExportResult", "GateError", "GateResult", "export"]

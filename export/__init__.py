"""Shrink a trained policy to an integer controller, prove it, and write its bundle. Needs the `train` extra."""

from ..runtime.errors import require_extra

require_extra("train", "Export")

from .pipeline import ExportResult, export  # noqa: E402
from .publish.gate import GateError, GateResult  # noqa: E402

__all__ = ["ExportResult", "GateError", "GateResult", "export"]

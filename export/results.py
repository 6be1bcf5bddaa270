"""What an export returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..runtime.errors import CheckError
from .publish.verdict import GateResult


@dataclass(frozen=True)
class ExportResult:
    """The bundle of a teacher's student."""

    bundle: Path
    D: int
    bits: int
    bytes: int  # of policy.hde
    teacher_return: float
    return_mean: float
    gate: GateResult
    firmware: dict[str, Any]  # flash and RAM, by board
    seconds: float
    warnings: list[str] = field(default_factory=list)
    form: str = "hd"  # or "mlp"


@dataclass(frozen=True)
class AdaptedExport:
    """The bundle of an adaptation: its base with its best residual."""

    bundle: Path
    D: int  # of the residual
    bits: int
    bytes: int  # of policy.hde
    teacher_return: float | None  # of the base with the float residual; None, like the next three, with no simulator
    return_mean: float | None
    base_return: float | None
    gate: GateResult | None
    improved: bool  # if not, the residual is zero
    residual_error: float  # against the float residual on recorded steps: root mean square, where r is ±1
    firmware: dict[str, Any]  # flash and RAM, by board
    seconds: float
    warnings: list[str] = field(default_factory=list)


class ProjectError(CheckError):
    """The bundle was written, but a board's project does not build with the user's files."""

    def __init__(self, message: str, result: ExportResult | AdaptedExport) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result), vars(self)

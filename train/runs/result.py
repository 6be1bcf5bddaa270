"""How a training run ended."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrainResult:
    run: Path
    steps: int
    return_mean: float | None  # the best checkpoint's evaluation; None if the run stopped before it had one
    final_return: float | None  # the latest evaluation
    seconds: float
    interrupted: bool
    advice: str | None = None  # what to try, if it has not learned

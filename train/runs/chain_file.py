"""A chain's results.json: the stages of training and pruning that have finished."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...runtime.errors import InputError
from ...runtime.files import read_limited, write_atomically

CHAIN_RESULTS = "results.json"
MAX_RESULTS_BYTES = 2**20


@dataclass(frozen=True)
class Stage:
    """One run of a chain."""

    stage: str  # "train" or "fine-tune"
    D: int
    steps: int
    pruned_return: float | None  # straight after pruning
    final_return: float | None
    best_return: float | None
    seconds: float


@dataclass(frozen=True)
class _ChainFile:
    stages: list[Stage]


def write_stages(run: Path, stages: list[Stage]) -> None:
    write_atomically(run / CHAIN_RESULTS, msgspec.json.format(msgspec.json.encode(_ChainFile(stages))) + b"\n")


def read_stages(run: Path) -> list[Stage]:
    """Empty for a run that is no chain."""
    path = run / CHAIN_RESULTS
    if not path.is_file():
        return []
    try:
        return msgspec.json.decode(read_limited(path, MAX_RESULTS_BYTES).decode("utf-8-sig"), type=_ChainFile).stages
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {error}. Name the folder of one stage instead.") from None

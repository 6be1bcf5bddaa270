"""The folder of a training run."""

from pathlib import Path

from ...common.newest import LAST_CHECKPOINT
from ...runtime.errors import InputError
from ...runtime.file_kinds import CHECKPOINT, refuse_other_kinds
from .chain_file import read_stages

BEST_CHECKPOINT = "best.safetensors"


def last_checkpoint(folder: Path) -> Path:
    if not (folder / LAST_CHECKPOINT).is_file():
        raise InputError(f"{folder} is not a training run: it has no {LAST_CHECKPOINT}. Make one with: hdedge train")
    return folder / LAST_CHECKPOINT


def stage_folder(run: Path, dimensions: int) -> Path:
    return run / f"D{dimensions}"


def own_best_checkpoint(folder: Path) -> Path:
    return folder / BEST_CHECKPOINT if (folder / BEST_CHECKPOINT).is_file() else last_checkpoint(folder)


def best_checkpoint(source: Path) -> Path:
    """A checkpoint file itself, a run's best, or the best of a chain's last finished stage."""
    if not source.is_dir():
        return source
    refuse_other_kinds(source, CHECKPOINT)
    if later_stages := read_stages(source)[1:]:
        source = stage_folder(source, later_stages[-1].D)
    return own_best_checkpoint(source)

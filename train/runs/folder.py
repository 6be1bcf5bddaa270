"""The folder of a training run."""

import json
from pathlib import Path

from ...common.newest import LAST_CHECKPOINT
from ...runtime.errors import InputError
from ...runtime.file_kinds import CHECKPOINT, refuse_other_kinds
from ...runtime.files import read_limited
from .tree_file import reading

BEST_CHECKPOINT = "best.safetensors"
CONFIG_FILE = "config.json"
CHAIN_RESULTS = "results.json"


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
    if (results := source / CHAIN_RESULTS).is_file():
        with reading(results):
            later_stages = json.loads(read_limited(results, 2**20))["stages"][1:]
            source = stage_folder(source, int(later_stages[-1]["D"])) if later_stages else source
    return own_best_checkpoint(source)

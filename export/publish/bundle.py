"""Writes a bundle folder, whole or not at all."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...firmware_bridge.codegen.c_source import c_sources
from ...firmware_bridge.project import BOARD_NAMES, write_project
from ...runtime.errors import InputError
from ...runtime.files import read_limited, staged_folder
from ...runtime.policy import ONNX_FILE, POLICY_FILE, Policy

REPORT_FILE = "report.json"
MAX_REPORT_BYTES = 2**24


def check_destination(folder: Path) -> None:
    is_bundle = (folder / POLICY_FILE).is_file() and (folder / REPORT_FILE).is_file()
    if folder.exists() and not (folder.is_dir() and (is_bundle or not any(folder.iterdir()))):
        raise InputError(f"{folder} exists and is not a bundle, so it was left alone. Choose another --out.")
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise InputError(f"Export replaces the folder {folder} whole, and you are in it. Choose another --out.")


def _files_in(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or path.is_file()
    )


def _generated_files(bundle: Path) -> set[str]:
    try:
        return set(json.loads(read_limited(bundle / REPORT_FILE, MAX_REPORT_BYTES))["files"])
    except (ValueError, KeyError, TypeError):
        return set()


def _carry_over_users_files(old: Path, new: Path, boards: Iterable[str]) -> None:
    """A board's project carries its own over, and leaves behind what was built from the old policy."""
    for name in set(_files_in(old)) - _generated_files(old) - set(_files_in(new)):
        if name.startswith(tuple(f"firmware/{board}/" for board in boards)):
            continue
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old / name, new / name, follow_symlinks=False)


def _write_firmware(policy: Policy, boards: Iterable[str], staging: Path, old: Path) -> dict[str, Any]:
    """Boards that the old bundle had are written again, so that none keeps the old policy."""
    previous = {board: old / "firmware" / board for board in BOARD_NAMES if (old / "firmware" / board).is_dir()}
    return {
        board: write_project(policy, board, staging / "firmware" / board, previous.get(board))
        for board in sorted({*boards, *previous})
    }


def write_bundle(
    folder: Path, policy: Policy, onnx_graph: bytes, c_name: str, boards: list[str], report: dict[str, Any]
) -> dict[str, Any]:
    """Replaces an earlier bundle there, and keeps any files that the user added to it. Returns the whole report."""
    check_destination(folder)
    with staged_folder(folder) as staging:
        (staging / POLICY_FILE).write_bytes(policy.data)
        (staging / ONNX_FILE).write_bytes(onnx_graph)
        np.savez(staging / "policy.npz", allow_pickle=False, **policy.model.arrays())
        (staging / "c").mkdir()
        for name, text in c_sources(policy, c_name).items():
            (staging / "c" / name).write_text(text, encoding="utf-8")
        firmware = _write_firmware(policy, boards, staging, folder)
        report = policy.describe() | report | {"c_name": c_name, "firmware": firmware, "files": _files_in(staging)}
        (staging / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        if folder.exists():
            _carry_over_users_files(folder, staging, firmware)
    return report

"""Writes a bundle folder, whole or not at all."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...firmware_bridge.codegen.boards import Board
from ...firmware_bridge.codegen.c_source import c_sources
from ...firmware_bridge.project import write_project, write_sources
from ...runtime.errors import InputError
from ...runtime.files import staged_folder
from ...runtime.policy import ONNX_FILE, POLICY_FILE, Policy
from .bundle_boards import check_apart
from .report import REPORT_FILE, Report, write_report
from .user_files import FIRMWARE_FOLDER, OldBundle, digests_of


def check_destination(folder: Path) -> None:
    is_bundle = (folder / POLICY_FILE).is_file() and (folder / REPORT_FILE).is_file()
    if folder.exists() and not (folder.is_dir() and (is_bundle or not any(folder.iterdir()))):
        raise InputError(f"{folder} exists and is not a bundle, so it was left alone. Choose another --out.")
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise InputError(f"Export replaces the folder {folder} whole, and you are in it. Choose another --out.")


def _write_policy(folder: Path, policy: Policy, onnx_graph: bytes, c_name: str) -> None:
    (folder / POLICY_FILE).write_bytes(policy.data)
    (folder / ONNX_FILE).write_bytes(onnx_graph)
    np.savez(folder / "policy.npz", allow_pickle=False, **policy.model.arrays())
    (folder / "c").mkdir()
    for name, text in c_sources(policy, c_name).items():
        (folder / "c" / name).write_bytes(text.encode())


def _write_firmware(
    folder: Path, policy: Policy, boards: Sequence[Board], old: Path
) -> tuple[dict[str, Any], list[str]]:
    """Returns each board's figures, and what its project warned of."""
    figures = {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        for board in boards:
            project = Path(FIRMWARE_FOLDER, board.name)
            previous = old / project if (old / project).is_dir() else None
            figures[board.name] = write_project(policy, board, folder / project, previous)
    return figures, [str(each.message) for each in caught or () if issubclass(each.category, UserWarning)]


def _blank_project_digests(policy: Policy, boards: Sequence[Board]) -> dict[str, str]:
    """Of the boards' sources as they are with nothing of the user's in them."""
    with tempfile.TemporaryDirectory() as folder:
        for board in boards:
            write_sources(policy, board, Path(folder, FIRMWARE_FOLDER, board.name))
        return digests_of(Path(folder))


def write_bundle(folder: Path, policy: Policy, onnx_graph: bytes, boards: Sequence[Board], report: Report) -> Report:
    """Replaces an earlier bundle there, and keeps the user's work in it. Returns the report, made whole."""
    check_destination(folder)
    for board in boards:
        check_apart(board, folder)
    old = OldBundle(folder)
    with staged_folder(folder) as staging:
        _write_policy(staging, policy, onnx_graph, report.c_name)
        firmware, firmware_warnings = _write_firmware(staging, policy, boards, folder)
        digests = old.generated_files(staging) | _blank_project_digests(policy, boards)
        report = replace(
            report,
            checksum=f"{policy.checksum:08x}",
            firmware=firmware,
            files=sorted(digests),
            digests=digests,
            warnings=[*report.warnings, *firmware_warnings, *old.carry_over(staging, firmware)],
        )
        write_report(staging, policy, report)
    return report

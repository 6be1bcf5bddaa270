"""What the benchmarks share: a results folder that lets a long one go on where it stopped, and tables."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RESULTS = Path("runs/benchmarks")


def measured(name: str, measure: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """The result of `measure`, which gets a new folder. It is kept; delete runs/benchmarks to measure again."""
    folder, record = RESULTS / name, RESULTS / f"{name}.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record.write_text(json.dumps(measure(folder)))
    return json.loads(record.read_text())


def cpu_seconds() -> float:
    """Of this process, and of its workers that have ended."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def train_and_export(
    env: str, folder: Path, export_settings: dict[str, Any] | None = None, **settings: Any
) -> dict[str, Any]:
    from hdedge.workflows import train_chain

    began = time.perf_counter()
    cpu_before = cpu_seconds()
    trained = train_chain(env, out=folder / "run", **settings)
    times = {"train_seconds": time.perf_counter() - began, "train_cpu_seconds": cpu_seconds() - cpu_before}
    return times | export_and_evaluate(trained.run, folder, export_settings)


def export_and_evaluate(run: Path, folder: Path, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    """The exported policy's return is from `evaluate`, on seeds that neither training nor export has used."""
    from hdedge.export import export
    from hdedge.sim import evaluate

    exported = export(run, out=folder / "bundle", force=True, **settings or {})
    evaluation = evaluate(exported.bundle)
    return {
        "return": evaluation.return_mean,
        "lowest": min(evaluation.returns),
        "teacher": exported.teacher_return,
        "student": exported.return_mean,
        "kept": exported.gate.kept,
        "failed": evaluation.failure_rate,
        "passed": exported.gate.passed,
        "D": exported.D,
        "bits": exported.bits,
        "bytes": exported.bytes,
        "export_seconds": exported.seconds,
    }


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)

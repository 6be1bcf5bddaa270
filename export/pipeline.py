"""The whole export: from a teacher to a proven bundle."""

import importlib
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..common.newest import RUNS
from ..firmware_bridge.codegen.c_source import c_identifier, check_c_name
from ..runtime.errors import InputError
from ..runtime.files import StrPath, numbered_path
from ..runtime.format.policy_file import encode
from ..runtime.policy import Policy
from ..sim.workers import Workers, available_cores
from ..train.settings.parsing import convert_settings
from .options import Options
from .publish.budget import Budget
from .publish.bundle import check_destination, write_bundle
from .publish.gate import GateError, GateResult, explain_failure, with_record
from .publish.verify import verify_backends
from .search.exporter import Exporter
from .search.sizes import Sizes
from .student.distil import meanwhile
from .teachers.foreign import SB3_SUFFIX, SUFFIXES, foreign_teacher
from .teachers.teacher import Teacher, teacher_from_run


@dataclass(frozen=True)
class ExportResult:
    bundle: Path
    D: int
    bits: int
    bytes: int  # of policy.hde
    teacher_return: float
    return_mean: float
    gate: GateResult
    firmware: dict[str, Any]  # flash and RAM, by board
    seconds: float


Source = Path | Callable[[Any], Any]


def _load_teacher(
    source: Source, env: str | None, env_args: Mapping[str, Any] | None, vecnormalize: StrPath | None
) -> Teacher:
    suffix = source.suffix.lower() if isinstance(source, Path) and not source.is_dir() else ""
    if vecnormalize and suffix != SB3_SUFFIX:
        raise InputError("--vecnormalize goes with a Stable-Baselines3 zip. Drop it, or name such a file.")
    if suffix in (".pt", ".pth", ".pkl"):
        raise InputError(f"{source} is a pickle, which is not run. Save the actor as ONNX, or pass it from Python.")
    if isinstance(source, Path) and suffix not in SUFFIXES:
        return teacher_from_run(source, env, env_args)
    return foreign_teacher(source, env, env_args, Path(vecnormalize) if vecnormalize else None)


def _check_request(teacher: Teacher, options: Options) -> None:
    if options.prune == "norm" and teacher.block is None:
        raise InputError("--prune norm needs an HD teacher's weights. Use --prune greedy.")
    if options.finetune:
        from .student.finetune import finetune_config  # the only part of export that needs torch

        finetune_config(teacher, options, 1)


def _new_folder(source: Source, teacher: Teacher, dimensions: int) -> Path:
    """In the run, or for a teacher from elsewhere under runs/, where the other commands look for the newest."""
    if teacher.is_foreign or not isinstance(source, Path):
        return numbered_path(RUNS, f"{teacher.spec.label}-bundle-D{dimensions}")
    return numbered_path(source if source.is_dir() else source.parent, f"bundle-D{dimensions}")


def export(
    source: StrPath | Callable[[Any], Any],
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    vecnormalize: StrPath | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> ExportResult:
    """Export a teacher to the bundle `out`.

    `source` is a run, a checkpoint, or with `env` a policy from elsewhere: an ONNX actor, a Stable-Baselines3 zip, a
    reference npz, or a function from an observation to an action.
    `settings` are `D`, `bits`, `keep` and the other flags of `hdedge export`. `name` is the prefix of the C names.
    `progress` is called with a line for each stage. If the gate fails it raises GateError, unless `force` is set.
    """
    began, say = time.perf_counter(), progress or (lambda _: None)
    origin: Source = source if callable(source) else Path(source)
    options = convert_settings(settings, Options, "Export")
    teacher = _load_teacher(origin, env, env_args, vecnormalize)
    _check_request(teacher, options)
    c_name = check_c_name(name) if name else c_identifier(Path(out).resolve().name if out else teacher.spec.label)
    if out:
        check_destination(Path(out))
    sizes = Sizes(teacher, options, Budget(teacher, board, options.hz))
    if options.D not in ("auto", sizes.first):
        say(f"The teacher has only D={sizes.first}, so the student has too.")

    with Workers(teacher.spec, (options.workers or available_cores()) * teacher.is_portable) as workers:
        exporter = Exporter(teacher, workers, options, sizes, say)
        # Importing onnx takes about as long as the teacher's first episodes.
        to_onnx = meanwhile(
            lambda: importlib.import_module(".publish.onnx_writer", __package__), exporter.introduce_teacher
        ).to_onnx
        judged = exporter.at_smallest_size() if options.D == "auto" else exporter.at_size(sizes.first)
        block, gate = judged.trial.block, judged.gate
        policy = Policy(encode(with_record(judged.trial.model, gate)))
        if not (gate.passed or force):
            message = explain_failure(gate, options, block.dimensions, exporter.remedy(judged))
            message += " No bundle was written; --force writes it anyway."
            raise GateError(message, gate, block.dimensions, len(policy.data))

    onnx_graph = to_onnx(policy)
    checks = verify_backends(policy, onnx_graph, judged.observations, say)
    folder = Path(out) if out else _new_folder(origin, teacher, block.dimensions)
    report = {
        "gate": asdict(gate),
        "checks": checks,
        "teacher_steps": teacher.checkpoint and teacher.checkpoint.tree["steps"],
        "sizes": [trial.to_json() for trial in exporter.selection.trials],
    }
    report = write_bundle(folder, policy, onnx_graph, c_name, [board] if board else [], report)
    figures = (block.dimensions, block.bits, len(policy.data), gate.teacher_return, gate.return_mean)
    return ExportResult(folder, *figures, gate, report["firmware"], time.perf_counter() - began)

"""The whole export: from a teacher to a proven bundle."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..firmware_bridge.boards import board_named
from ..firmware_bridge.c_source import c_identifier, check_c_name
from ..runtime.errors import InputError
from ..runtime.files import StrPath, numbered_path
from ..runtime.policy import Policy
from ..runtime.policy_file import encode
from ..sim import seeds
from ..sim.workers import Workers, available_cores
from ..train.process import torch_settings
from ..train.settings import convert_settings
from .bundle import check_destination, write_bundle
from .finetune import finetune_config
from .gate import Gate, GateError, GateResult, explain_failure
from .onnx_writer import to_onnx
from .options import Options
from .shrink import Shrinker
from .teacher import Teacher, teacher_from_run
from .verify import verify_backends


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


def _check_request(teacher: Teacher, options: Options, board: str | None) -> None:
    if options.prune == "norm" and teacher.block is None:
        raise InputError("--prune norm needs an HD teacher's weights. Use --prune greedy.")
    if options.finetune:
        finetune_config(teacher, options)
    if board is not None:
        board_named(board)


def _gate_record(gate: GateResult) -> dict[str, Any]:
    """What the policy file keeps of the gate. The report has the rest."""
    figures = {name: float(f"{getattr(gate, name):.6g}") for name in ("return_mean", "teacher_return", "idle_return")}
    return {"passed": gate.passed, "episodes": gate.episodes, "keep": gate.keep, **figures}


def export(
    source: StrPath,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> ExportResult:
    """Export a run's best checkpoint, or a checkpoint file, to the bundle `out`.

    `settings` are `D`, `bits`, `keep` and the other flags of `hdedge export`. `name` is the prefix of the C names.
    `progress` is called with a line for each stage. If the gate fails it raises GateError, unless `force` is set.
    """
    began, say, source = time.perf_counter(), progress or (lambda _: None), Path(source)
    options = convert_settings(settings, Options, "Export")
    teacher = teacher_from_run(source, env, env_args)
    _check_request(teacher, options, board)
    c_name = check_c_name(name) if name else c_identifier(Path(out).resolve().name if out else teacher.spec.label)
    if out:
        check_destination(Path(out))
    dimensions = min(options.D, teacher.block.dimensions) if teacher.block else options.D
    if dimensions < options.D:
        say(f"The teacher has only D={dimensions}, so the student has too.")

    with torch_settings(threads=1), Workers(teacher.spec, options.workers or available_cores()) as workers:
        shrinker = Shrinker(teacher, workers, options, say)
        model = shrinker.shrink(dimensions)
        gate = Gate(teacher, workers, seeds.GATE, options).test(Policy(encode(model)))
    policy = Policy(encode(replace(model, meta=model.meta | {"gate": _gate_record(gate)})))
    if not (gate.passed or force):
        message = f"{explain_failure(gate, options, dimensions)} No bundle was written; --force writes it anyway."
        raise GateError(message, gate, dimensions, len(policy.data))

    onnx_graph = to_onnx(policy)
    checks = verify_backends(policy, onnx_graph, shrinker.distiller.observations)
    if checks["c_matches"] is None:
        say("There is no C extension and no C compiler here, so C was not compared. Run the self-test on the target.")
    folder = Path(out) if out else numbered_path(source if source.is_dir() else source.parent, f"bundle-D{dimensions}")
    report = {"gate": asdict(gate), "checks": checks, "teacher_steps": teacher.checkpoint.tree["steps"]}
    report = write_bundle(folder, policy, onnx_graph, c_name, [board] if board else [], report)
    figures = (dimensions, model.base.bits, len(policy.data), gate.teacher_return, gate.return_mean)
    return ExportResult(folder, *figures, gate, report["firmware"], time.perf_counter() - began)

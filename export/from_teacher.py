"""The export of a teacher: its student is the candidate, and it is the reference."""

import importlib
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import starmap
from pathlib import Path

from ..common.newest import RUNS
from ..runtime.errors import InputError
from ..sim import seeds
from ..sim.evaluation.returns import Evaluation
from ..sim.rollouts.controllers import IdleController
from ..sim.rollouts.episodes import play
from ..sim.workers import Workers, available_cores
from .options import Options
from .publish.gate import SECOND_LOOK, Arena, Gate
from .publish.publisher import Candidate, publish
from .publish.report import Report
from .publish.request import Request
from .publish.safeguards import task_warnings
from .results import ExportResult
from .search.forms import sizes_by_form
from .search.play_ahead import PlayAhead
from .search.selection import Selection, StudentTrial
from .search.sizes import DEFAULT_SIZE
from .search.students import StudentSearch, best_of_forms
from .student.distil import Distiller
from .teachers.teacher import Teacher


def _check_options(teacher: Teacher, options: Options) -> None:
    if options.prune == "norm" and teacher.block is None:
        raise InputError("--prune norm needs an HD teacher's weights. Use --prune greedy.")
    if options.finetune:
        from .student.finetune import finetune_config  # the only part of export that needs torch

        finetune_config(teacher, options, 1)


def _introduce(teacher: Teacher, gate: Gate, request: Request) -> None:
    """Show the teacher's return on the gate's seeds: the selection seeds may have chosen its checkpoint."""
    # Importing onnx takes about as long as these episodes.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(importlib.import_module, ".publish.onnx_writer", __package__)
        played, idle = map(Evaluation.of, gate.references(gate.first_look))
    request.say(f"Teacher: {played}; the idle action scores {idle.return_mean:,.1f}")
    request.say(f"Task: {teacher.spec.name}")
    if teacher.hint:
        request.say(f"If it should score more, {teacher.hint}")


def _folder_stem(teacher: Teacher, source: Path | None) -> Path:
    """In the run, or for a teacher from elsewhere under runs/, where the other commands look for the newest."""
    if source is None:
        return RUNS / f"{teacher.spec.label}-bundle"
    return (source if source.is_dir() else source.parent) / "bundle"


def export_teacher(teacher: Teacher, source: Path | None, request: Request, began: float) -> ExportResult:
    """`source` is the teacher's run or checkpoint; None for one from elsewhere."""
    options = request.options
    _check_options(teacher, options)
    folder_stem = _folder_stem(teacher, source)
    meta = {"env": request.task_record(teacher.spec.to_json(), folder_stem)}
    forms = sizes_by_form(teacher, meta, options, request.budget)
    first_size = next(iter(forms.values())).first
    if not (options.wants_smallest or options.wants_best) and first_size != (options.D or DEFAULT_SIZE):
        request.say(f"The teacher has only D={first_size}, so the student has too.")

    warnings = task_warnings(teacher.spec)
    processes = (options.workers or available_cores()) if teacher.runs_in_workers else 0
    with Workers(teacher.spec, processes, features_of=teacher.interface) as workers:
        arena = Arena(
            play=partial(play, workers, width=teacher.episodes_at_once),
            teacher=teacher.controller,
            idle=IdleController(teacher.interface),
            fewest_at_once=min(SECOND_LOOK, options.max_episodes or SECOND_LOOK) if teacher.is_light else 1,
        )
        gate = Gate(arena, seeds.GATE, options)
        _introduce(teacher, gate, request)
        selection = Selection(arena, options, meta)
        play_ahead = PlayAhead([selection.play_references, gate.play_references])
        searches = [
            StudentSearch(
                teacher=teacher,
                workers=workers,
                selection=selection,
                layers=layers,
                sizes=sizes,
                play_ahead=play_ahead,
                options=options,
                say=request.say,
            )
            for layers, sizes in forms.items()
        ]
        search, chosen, states = best_of_forms(searches)

        def candidate(trial: StudentTrial, distiller: Distiller) -> Candidate:
            return Candidate(
                model=trial.model,
                observations=distiller.observations,
                report=Report(
                    teacher_steps=teacher.checkpoint.steps if teacher.checkpoint else None,
                    sizes=[each.size for each in selection.trials],
                    warnings=warnings,
                ),
                label=teacher.spec.label,
                folder_stem=folder_stem,
                teacher_hint=teacher.hint,
                already_shown=warnings if source is None else (),  # by the check of a task that is new to hdedge
                remedy=partial(search.remedy, trial),
            )

        larger = starmap(candidate, search.larger_students(chosen, states))
        published = publish(candidate(chosen, states), gate, request, larger)

    result = published.report.gate
    assert result
    return ExportResult(
        bundle=published.folder,
        D=published.policy.model.dimensions,
        bits=published.policy.model.bits,
        bytes=len(published.policy.data),
        teacher_return=result.teacher_return,
        return_mean=result.return_mean,
        gate=result,
        firmware=published.report.firmware,
        seconds=time.perf_counter() - began,
        warnings=published.report.warnings,
        form=published.policy.model.blocks[0].form,
    )

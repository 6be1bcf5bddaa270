"""The whole export: from any source to a measured bundle."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..common.newest import ADAPTATION_FILE
from ..common.user_controller import names_controller
from ..firmware_bridge.codegen.c_source import check_c_name
from ..firmware_bridge.codegen.core_ahead import core_built_ahead
from ..runtime.errors import InputError
from ..runtime.files import StrPath
from ..train.settings.parsing import convert_settings
from .from_adaptation import export_adaptation
from .from_teacher import export_teacher
from .options import Options
from .publish.budget import Budget
from .publish.bundle import check_destination
from .publish.bundle_boards import boards_for
from .publish.publisher import failed_builds
from .publish.request import Request
from .publish.user_files import FIRMWARE_FOLDER
from .results import AdaptedExport, ExportResult, ProjectError
from .teachers.foreign import foreign_teacher, is_foreign
from .teachers.teacher import teacher_from_run

Source = StrPath | Callable[[Any], Any]

_NOT_FOR_A_RESIDUAL = ("prune", "rounds", "finetune", "form")


def _check_builds(result: ExportResult | AdaptedExport) -> None:
    for board in failed_builds(result.firmware):
        project = result.bundle / FIRMWARE_FOLDER / board
        raise ProjectError(
            f"The bundle was written and your files were kept, but the {board} firmware does not build with them. "
            f"Mend them in {project}, and run make there or export again with --out {result.bundle}.",
            result,
        )


def export_for(
    source: Source,
    *,
    stored_env: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    vecnormalize: StrPath | None = None,
    onnx_output: str | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> ExportResult | AdaptedExport:
    """As `export`, for a bundle that is to be used elsewhere. `stored_env` maps the task's JSON to what it keeps."""
    began = time.perf_counter()
    origin = source if callable(source) else Path(source)
    options = convert_settings(settings, Options, "Export")
    folder = Path(out) if out else None
    if folder:
        check_destination(folder)
    with ExitStack() as stack:
        boards = [stack.enter_context(core_built_ahead(each)) for each in boards_for(folder, board)]
        request = Request(
            options=options,
            out=folder,
            c_name=check_c_name(name) if name else None,
            budget=Budget(boards, options.hz),
            force=force,
            say=progress or (lambda _: None),
            stored_env=stored_env,
        )
        if not isinstance(origin, Path) or names_controller(origin) or is_foreign(origin):
            normaliser = Path(vecnormalize) if vecnormalize else None
            teacher = foreign_teacher(origin, env, env_args, normaliser, onnx_output)
            result = export_teacher(teacher, None, request, began)
        elif vecnormalize:
            raise InputError("--vecnormalize goes with a Stable-Baselines3 zip. Drop it, or name such a file.")
        elif onnx_output is not None:
            raise InputError("--onnx-output goes with an ONNX actor. Drop it, or name such a file.")
        elif (origin / ADAPTATION_FILE).exists():
            for setting in _NOT_FOR_A_RESIDUAL:
                if setting in settings:
                    raise InputError(f"--{setting} does not apply to a residual. Leave it out.")
            result = export_adaptation(origin, env, env_args, request, began)
        else:
            result = export_teacher(teacher_from_run(origin, env, env_args), origin, request, began)
    _check_builds(result)
    return result


def export(
    source: Source,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    vecnormalize: StrPath | None = None,
    onnx_output: str | None = None,
    out: StrPath | None = None,
    name: str | None = None,
    board: str | None = None,
    force: bool = False,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> Any:
    """Make an integer policy of `source`, measure it at the gate, and write it to the bundle `out`.

    `source` is a run of `train` or a checkpoint, or with `env` a policy from elsewhere: an ONNX actor, a
    Stable-Baselines3 zip, a reference npz, or a function from an observation to an action. These give an ExportResult.
    A run of `adapt` gives an AdaptedExport; `D` is then the residual's, and for a robot's run `env` names a simulator.

    `settings` are `D`, `max_bytes`, `keep` and the other flags of `hdedge export`. `name` is the prefix of the C names.
    `progress` is called with a line for each stage. If the gate fails it raises GateError, unless `force` is set.
    It raises CheckError if the policy does not fit `board`, or if the firmware does not build with the user's files.
    """
    return export_for(
        source,
        stored_env=dict,
        env=env,
        env_args=env_args,
        vecnormalize=vecnormalize,
        onnx_output=onnx_output,
        out=out,
        name=name,
        board=board,
        force=force,
        progress=progress,
        **settings,
    )

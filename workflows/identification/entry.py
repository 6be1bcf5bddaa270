"""`identify` fits a model to the logs of a robot, and `replay` only compares the two."""

import fnmatch
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.errors import InputError, require_extra, suggest
from ...runtime.files import StrPath, staged_folder, write_atomically
from .advice import next_steps
from .comparison import POOR, ChannelError, Prediction, predict
from .estimates import Estimate, estimates_of, rounded_values
from .fit import evenly_chosen, fit, most_windows
from .mjcf import ModelCopy
from .motion import Motion, read_motion
from .parameters import ParameterSpace, model_parameters, task_parameters
from .robot import describe_robot
from .simulator import LogSimulator
from .task_file import TASK_FILE, perturbations_of, task_text
from .uncertainty import uncertainty_of

PAGE = "fit.html"
_HELD_OUT = 5  # one window in this many
_FEWEST_WINDOWS = 5
_MOST_COMPARED = 1000  # windows


@dataclass(frozen=True)
class ReplayResult:
    """How well a model predicts a log."""

    error: float  # as a share of the motion: 0 is perfect, and 1 is no better than standing still
    channels: list[ChannelError]
    horizon_s: float  # of each prediction
    windows: int
    page: Path | None
    warnings: list[str]
    notes: list[str]


@dataclass(frozen=True)
class IdentifyResult:
    """A fitted model. Its errors are as in `ReplayResult`, on windows that were not fitted."""

    model: Path
    task: str | None  # an ENV
    page: Path
    action_delay_s: float
    parameters: dict[str, Estimate]
    error_before: float
    error_after: float
    channels_before: list[ChannelError]
    channels_after: list[ChannelError]
    horizon_s: float
    windows: int  # held out
    randomised: dict[str, Any]  # the task's perturbations that come from the fit
    advice: list[str]
    warnings: list[str]
    notes: list[str]


def _as_list(logs: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return [logs] if isinstance(logs, str | os.PathLike) else list(logs)


def replay(
    logs: StrPath | Sequence[StrPath],
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    model: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    out: StrPath | None = None,
) -> ReplayResult:
    """Give the actions of the logs to the task `env` or the MJCF `model`, and compare its motion with the robot's.

    `columns` has a foreign log's names, by ours. `out` is an HTML page to write.
    """
    if out:
        require_extra("train", "The page", ["matplotlib"])
        from ..reporting.markup import check_destination

        check_destination(Path(out))
    robot = describe_robot(env, env_args, model)
    motion = read_motion(_as_list(logs), robot, columns)
    space = ParameterSpace(task_parameters(motion, robot.delay_s, robot.offsets))
    rows = evenly_chosen(motion.windows(), _MOST_COMPARED)
    prediction = predict(LogSimulator(motion, space), rows, np.zeros(len(space)))
    warnings = []
    if prediction.error > POOR:
        warnings.append(f"The model is off by {prediction.error:.0%} of the motion. Fit it with: hdedge identify")
    if out:
        from .page import comparison_page

        title = f"{robot.path.name} against the robot"
        data = f"{len(rows)} windows"
        text = comparison_page(
            title, motion, {"the model": prediction}, data=data, warnings=warnings, notes=motion.notes
        )
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(out), text)
    return ReplayResult(
        error=prediction.error,
        channels=prediction.channels,
        horizon_s=motion.horizon * motion.step_s,
        windows=len(rows),
        page=Path(out) if out else None,
        warnings=warnings,
        notes=motion.notes,
    )


def _named(space: ParameterSpace, patterns: Sequence[str]) -> np.ndarray:
    """A pattern may have `*`, and `arm.com` stands for each of its axes."""
    names = [parameter.name for parameter in space.parameters]
    is_named = np.zeros(len(names), bool)
    for pattern in patterns:
        matches = [name == pattern or fnmatch.fnmatchcase(f"{name}.", f"{pattern}.*") for name in names]
        if not any(matches):
            raise InputError(f"--hold {pattern}: there is no such parameter. {suggest(pattern, names)}")
        is_named |= matches
    if is_named.all():
        raise InputError("--hold leaves nothing to fit. To compare without fitting, use: hdedge replay")
    return is_named


def _split(motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """The windows to fit, and those to judge by. Both are spread over the log, since its moves change as it goes."""
    rows = motion.windows()
    if len(rows) < _FEWEST_WINDOWS:
        raise InputError(
            f"The log has {len(rows)} unbroken stretches of {motion.horizon * motion.step_s:.2g} s, and a fit needs "
            f"{_FEWEST_WINDOWS}. Record about a minute."
        )
    is_held_out = np.arange(len(rows)) % _HELD_OUT == _HELD_OUT // 2
    return rows[~is_held_out], evenly_chosen(rows[is_held_out], _MOST_COMPARED)


def _warnings(before: Prediction, after: Prediction, space: ParameterSpace, shifts: np.ndarray) -> list[str]:
    warnings = []
    if after.error > POOR:
        worst = max(after.channels, key=lambda each: each.rms / each.motion if each.motion else 0.0)
        warnings.append(
            f"The fit is poor: on data that it did not see, it is off by {after.error:.0%} of the motion, most in "
            f"{worst.name}. Check each column's sign and unit, and the model's lengths and axes. Backlash, slip, a "
            "cable or a touch are not fitted. Gentle motion fits best."
        )
    elif after.error > 1.1 * before.error:
        warnings.append("Your own model predicts the held-out data better than the fitted one. Keep yours.")
    lowest = np.array([each.lowest for each in space.parameters])
    is_at_limit = (shifts >= space.highest - 1e-6) | ((shifts <= space.lowest + 1e-6) & (lowest != 0))
    if names := [space.parameters[index].name for index in np.flatnonzero(is_at_limit)]:
        warnings.append(
            f"At the limit of what is plausible: {', '.join(names)}. Check them in the model, and its sizes."
        )
    return warnings


def _check_new_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists, so it was left alone. Choose another --out.")


def identify(
    logs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    model: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    hold: Sequence[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> IdentifyResult:
    """Fit the task `env` or the MJCF `model` to the logs, and write the new folder `out`: an MJCF, a task and a page.

    `columns` has a foreign log's names, by ours. The parameters that `hold` names keep their values.
    """
    require_extra("train", "The page of a fit", ["matplotlib"])
    from .page import comparison_page

    folder = Path(out)
    _check_new_folder(folder)
    robot = describe_robot(env, env_args, model)
    motion = read_motion(_as_list(logs), robot, columns)
    fitted_rows, held_out_rows = _split(motion)
    with staged_folder(folder) as staging:
        copy = ModelCopy(robot.path, robot.model, staging)
        of_model = model_parameters(motion.model, copy.actuator_tags)
        space = ParameterSpace(of_model + task_parameters(motion, robot.delay_s, robot.offsets))
        is_overruled = copy.overruled(space)
        is_known = _named(space, hold) | is_overruled
        simulator = LogSimulator(motion, space)

        found = fit(simulator, evenly_chosen(fitted_rows, most_windows(simulator)), is_known, progress)
        values = rounded_values(space, found.shifts)
        uncertainty = uncertainty_of(found.linearisation, found.is_held, is_known)
        estimates = estimates_of(space, found.shifts, found.is_held, uncertainty)
        before = predict(simulator, held_out_rows, np.zeros(len(space)))
        after = predict(simulator, held_out_rows, space.shifts(values))
        advice = next_steps(motion, robot.actions, space, estimates)
        warnings = _warnings(before, after, space, found.shifts)
        notes = motion.notes + copy.notes

        copy.write(space, values, is_overruled)
        model_path = copy.path.relative_to(staging)
        delay_s = float(values[space.delay])
        reach = np.linalg.norm(uncertainty.of_log, axis=1)
        perturbations = perturbations_of(robot, motion, space, found.shifts, reach, after.error)
        if robot.spec and robot.takes_a_model:
            text = task_text(robot.spec, folder.resolve(), model_path, delay_s, perturbations)
            (staging / TASK_FILE).write_text(text, encoding="utf-8")
        elif robot.spec:
            notes.append("The task is no MujocoTask, so none was written. Have yours load the fitted model.")
        page = comparison_page(
            f"{robot.path.name} fitted to the robot",
            motion,
            {"your model": before, "the fit": after},
            data=f"the {len(held_out_rows)} windows that were not fitted",
            warnings=warnings,
            notes=notes,
            estimates=estimates,
            advice=advice,
        )
        (staging / PAGE).write_text(page, encoding="utf-8")
        _check_new_folder(folder)
    return IdentifyResult(
        model=folder / model_path,
        task=f"{folder / TASK_FILE}:make" if robot.takes_a_model else None,
        page=folder / PAGE,
        action_delay_s=delay_s,
        parameters=estimates,
        error_before=before.error,
        error_after=after.error,
        channels_before=before.channels,
        channels_after=after.channels,
        horizon_s=motion.horizon * motion.step_s,
        windows=len(held_out_rows),
        randomised=perturbations.randomised,
        advice=advice,
        warnings=warnings,
        notes=notes,
    )

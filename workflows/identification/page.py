"""The page that overlays measured and simulated motion."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ..plots import BLUE, ORANGE, chart
from ..reporting.markup import Html, figure, page, table, tag, tile
from .comparison import POOR, Prediction, as_shown, describe_amount
from .estimates import Estimate, estimate_rows
from .motion import Motion

_WINDOWS_SHOWN = 6
_MOST_CHANNELS = 24
_GAP = 1.15  # from one window to the next, in windows
_INK = "#1d2530"


def _shown_windows(prediction: Prediction, motion: Motion) -> np.ndarray:
    """From the best to the worst in even steps, so that the picture is a fair one, and then in the order of time."""
    errors = np.mean((prediction.readings - motion.readings[prediction.rows]) ** 2, axis=1)[:, motion.compared]
    order = np.argsort(np.sum(errors / np.maximum(errors.mean(axis=0), 1e-300), axis=1))
    return np.unique(order[np.linspace(0, len(order) - 1, _WINDOWS_SHOWN).round().astype(int)])


def _draw(axes: Axes, motion: Motion, predictions: Mapping[str, Prediction], column: int) -> None:
    factor, unit = as_shown(motion.sensors[column].unit)
    last = list(predictions.values())[-1]
    windows = _shown_windows(last, motion)
    firsts = last.rows[windows, -1] - motion.horizon
    is_position = motion.sensors[column].kind == "position"
    for place, (window, first) in enumerate(zip(windows, firsts, strict=True)):
        measured = motion.readings[first : first + motion.horizon + 1, column]
        zero = measured[0] if is_position else 0.0
        origin = place * _GAP * motion.horizon
        axes.axvspan(origin, origin + motion.horizon, color="#f4f6f8", zorder=0)
        label = None if place else "robot"
        axes.plot(origin + np.arange(len(measured)), factor * (measured - zero), color=_INK, linewidth=2.6, label=label)
        for (name, prediction), colour in zip(predictions.items(), (ORANGE, BLUE)[-len(predictions) :], strict=False):
            steps = origin + prediction.rows[window] - first
            simulated = factor * (prediction.readings[window, :, column] - zero)
            axes.plot(steps, simulated, color=colour, linewidth=1.5, label=None if place else name)
    axes.set_xticks(np.arange(len(windows)) * _GAP * motion.horizon, [f"{each:.1f}" for each in motion.time_s[firsts]])
    axes.grid(axis="x", visible=False)
    axes.set(xlabel="start in the log, s", ylabel=f"change, {unit}" if is_position else unit)


def _motion_section(motion: Motion, predictions: Mapping[str, Prediction], data: str) -> Html:
    figures = []
    for place, column in enumerate(np.flatnonzero(motion.compared)[:_MOST_CHANNELS].tolist()):
        sensor = motion.sensors[column]
        errors = " → ".join(describe_amount(each.channels[place].rms, sensor.unit) for each in predictions.values())
        draw = partial(_draw, motion=motion, predictions=predictions, column=column)
        figures.append(figure(chart(draw, f"Motion of {sensor.name}", size=(5.4, 2.9)), f"{sensor.name}: {errors} rms"))
    explanation = (
        f"Each window starts from the robot's state, and gets only its actions for "
        f"{motion.horizon * motion.step_s:.2g} s. These range from the best to the worst of {data}."
    )
    return tag("section", tag("h2", "Motion"), tag("p", explanation), tag("div", *figures, kind="columns"), kind="wide")


def _list_section(heading: str, lines: Sequence[str]) -> list[Html]:
    return [tag("section", tag("h2", heading), *(tag("p", line) for line in lines), kind="wide")] if lines else []


def _parameters_section(estimates: Mapping[str, Estimate]) -> Html:
    header, *fitted = estimate_rows({name: each for name, each in estimates.items() if not each.held})
    held = [[name, f"{each.value:.4g}", each.unit] for name, each in estimates.items() if each.held]
    summary = tag("summary", f"{len(held)} held at your values: you named them, or the log cannot tell them")
    details = tag("details", summary, table(["parameter", "yours", "unit"], held))
    return tag("section", tag("h2", "Parameters"), table(header, fitted), details, kind="wide")


def comparison_page(
    title: str,
    motion: Motion,
    predictions: Mapping[str, Prediction],
    *,
    data: str,
    warnings: Sequence[str],
    notes: Sequence[str],
    estimates: Mapping[str, Estimate] | None = None,
    advice: Sequence[str] = (),
) -> str:
    """`predictions` are of the same windows, by their model's label. `data` says which windows those are."""
    tiles = [
        tile(f"Error of {name}", f"{each.error:.1%}", "of the motion", "caution" if each.error > POOR else "good")
        for name, each in predictions.items()
    ]
    tiles.append(tile("Log", f"{len(motion.time_s) * motion.step_s:.0f} s", f"at {1 / motion.step_s:.0f} Hz"))
    sections = [_motion_section(motion, predictions, data)]
    if estimates:
        count = sum(not each.held for each in estimates.values())
        tiles.append(tile("Fitted", str(count), f"of {len(estimates)} parameters"))
        sections.append(_parameters_section(estimates))
    sections += _list_section("What to record next", advice) + _list_section("Notes", notes)
    cautions = [tag("p", warning, kind="caution") for warning in warnings]
    body = [tag("h1", title), tag("div", *tiles, kind="tiles"), *cautions, tag("div", *sections, kind="sections")]
    return page(f"{title}: hdedge", *body)

"""The charts of a report, each as SVG."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from ...common.gate_record import GateRecord
from ...common.stress_file import Stress
from ...export.publish.report import Size
from ...runtime.control.latency import LatencyHistogram
from ..plots import BLUE, GREEN, GREY, ORANGE, RED, chart, level, use_log_x, use_short_numbers

Columns = Mapping[str, np.ndarray]

_MAX_POINTS = 1000
_LABEL_ROOM = (0.11, 0.07)  # shares of the chart's width and height
_BINS = 48
_SMALL = (2.7, 2.2)
_STRESS_UNITS = {
    "action_delay": "steps",
    "sensor_delay": "steps",
    "lost_samples": "share of samples",
    "sensor_noise": "standard deviations",
    "sensor_offset": "standard deviations",
    "sensor_resolution": "standard deviations",
    "motor_gain": "factor",
    "motor_offset": "share of full scale",
    "motor_deadband": "share of full scale",
    "mass_scale": "factor",
    "friction_scale": "factor",
    "push": "share of the body's weight",
    "gyro_bias": "rad/s",
    "motor_backlash": "rad or m",
    "battery_sag": "share of the voltage",
}
_RETURNS = {"return": ("training", ORANGE), "base_return": ("base policy", GREY), "eval_return": ("evaluation", BLUE)}


def _present(curves: Columns, name: str) -> np.ndarray:
    """The rows that have a value, thinned to what a chart can show."""
    rows = np.flatnonzero(np.isfinite(curves["steps"]) & np.isfinite(curves[name]))
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_POINTS)).round().astype(int)]


def has_values(curves: Columns, *names: str) -> bool:
    return any(len(_present(curves, name)) for name in names)


def _line(axes: Axes, curves: Columns, name: str, colour: str, label: str | None = None) -> None:
    rows = _present(curves, name)
    if len(rows):
        marker = "o" if len(rows) <= 25 else ""
        axes.plot(curves["steps"][rows], curves[name][rows], color=colour, marker=marker, label=label)
    axes.set_xlabel("environment steps")
    axes.locator_params(nbins=5)
    use_short_numbers(axes.xaxis)


def return_curves(curves: Columns, stages: Mapping[str, float]) -> str:
    """Return against steps. `stages` has the step at which each later stage of a chain starts."""

    def draw(axes: Axes) -> None:
        for name, (label, colour) in _RETURNS.items():
            _line(axes, curves, name, colour, label)
        rows = _present(curves, "eval_return")
        mean = curves["eval_return"][rows]
        spread = np.nan_to_num(curves["eval_ci95"][rows])
        axes.fill_between(curves["steps"][rows], mean - spread, mean + spread, color=BLUE, alpha=0.15, linewidth=0)
        for name, steps in stages.items():
            axes.axvline(steps, color=GREY, linestyle=":", linewidth=1)
            axes.text(steps, 0.03, f" {name}", color=GREY, fontsize=9, transform=axes.get_xaxis_transform())
        axes.set_ylabel("return")

    return chart(draw, "Return against steps")


def other_curve(curves: Columns, name: str, label: str) -> str:
    def draw(axes: Axes) -> None:
        _line(axes, curves, name, GREEN, label)
        axes.set_ylabel(label)

    return chart(draw, f"{label} against steps")


def term_curve(curves: Columns, name: str, title: str) -> str:
    """One term of the reward, on its own scale."""

    def draw(axes: Axes) -> None:
        _line(axes, curves, name, ORANGE)
        axes.locator_params(nbins=4)

    return chart(draw, f"The reward term {title} against steps", size=_SMALL, legend_columns=0)


def _required(keep: float, reference: float, idle: float) -> float:
    """The return that keeps the share `keep` of the reference's gain over idle."""
    return idle + keep * (reference - idle)


def _label_sizes(axes: Axes, sizes: Sequence[Size]) -> None:
    """Label each D once, and only where its label covers no earlier one."""
    to_fractions = axes.transScale + axes.transLimits
    labelled = {}
    for size in sizes:
        place = (size.bytes, size.return_mean)
        here = to_fractions.transform(place)
        if size.D not in labelled and not any((abs(here - other) < _LABEL_ROOM).all() for other in labelled.values()):
            labelled[size.D] = here
            label = f"D={size.D}" if size.form == "hd" else f"MLP, D={size.D}"
            axes.annotate(label, place, (0, 9), textcoords="offset points", ha="center", fontsize=8)


def _scatter(axes: Axes, sizes: Sequence[Size], label: str, marker: str, colour: str, width: float) -> None:
    if sizes:
        returns = [size.return_mean for size in sizes]
        axes.plot([size.bytes for size in sizes], returns, marker, color=colour, markersize=width, label=label)


def return_against_size(sizes: Sequence[Size], own: Size | None, gate: GateRecord | None) -> str:
    """Each student's return against its bytes. `own` and `gate` are those of the page's bundle."""
    starred = [own] if own else []
    by_bytes = sorted(sizes, key=lambda size: size.bytes)
    passed = [size for size in by_bytes if size.passed]
    failed = [size for size in by_bytes if not size.passed]

    def draw(axes: Axes) -> None:
        _scatter(axes, starred, "this bundle", marker="*", colour=ORANGE, width=15)
        _scatter(axes, passed, "passed", marker="o", colour=BLUE, width=5)
        _scatter(axes, failed, "fell short", marker="x", colour=RED, width=6)
        if gate:
            level(axes, gate.teacher_return, "teacher")
            level(axes, _required(gate.keep, gate.teacher_return, gate.idle_return), "gate", colour=GREEN, dashes=":")
        axes.margins(0.12, 0.18)
        axes.set(xlabel="bytes of policy.hde", ylabel="return")
        use_log_x(axes)
        _label_sizes(axes, starred + passed + failed)

    return chart(draw, "Return against size")


def stress_curve(stress: Stress, name: str, title: str) -> str:
    """Return against one perturbation. All of a policy's curves share one scale."""
    points = sorted(stress.curves[name], key=lambda point: point.value)
    values = np.array([point.value for point in points], float)
    means = np.array([point.return_mean for point in points], float)
    spreads = np.array([point.return_ci95 for point in points], float)
    required = _required(stress.keep, stress.return_mean, stress.idle_return)
    every = [stress.return_mean, required, *(point.return_mean for curve in stress.curves.values() for point in curve)]
    margin = 0.1 * (max(every) - min(every)) or 0.1 * abs(required) or 1

    def draw(axes: Axes) -> None:
        level(axes, stress.return_mean, "unperturbed")
        level(axes, required, "limit", colour=GREEN, dashes=":")
        axes.fill_between(values, means - spreads, means + spreads, color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(values, means, "o-", color=BLUE)
        axes.plot(values[means < required], means[means < required], "o", color=RED)
        axes.set(ylim=(min(every) - margin, max(every) + margin), xlabel=_STRESS_UNITS.get(name, ""), ylabel="return")
        are_whole = bool((values == values.round()).all())
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=are_whole))

    return chart(draw, f"Return against {title}", size=_SMALL, legend_columns=0)


def latency_histogram(histogram: LatencyHistogram, period_us: int) -> str:
    """A histogram with both axes logarithmic, since the rare slow call is what misses a deadline."""
    times = np.maximum(np.array(list(histogram.counts), float), 1) / 1e3
    summary = histogram.summary()

    def draw(axes: Axes) -> None:
        edges = np.geomspace(times.min() / 1.2, times.max() * 1.2, _BINS + 1)
        counts, _ = np.histogram(times, edges, weights=np.array(list(histogram.counts.values())))
        axes.stairs(np.maximum(counts, 0.5), edges, baseline=0.5, fill=True, color=BLUE)
        axes.axvline(summary.p50, color=GREY, linestyle="--", linewidth=1.1, label="p50")
        axes.axvline(summary.p99, color=ORANGE, linestyle="--", linewidth=1.1, label="p99")
        if 0 < period_us < 10 * times.max():
            axes.axvline(period_us, color=RED, linewidth=1.1, label="control period")
        axes.set(yscale="log", xlabel="microseconds", ylabel="count", ylim=(0.5, 2 * counts.max()))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
        use_short_numbers(axes.yaxis)
        use_log_x(axes)

    return chart(draw, "Histogram of latency")

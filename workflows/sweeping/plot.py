"""A sweep's plot: a line for each setting and size, with each seed's return and the interval of their mean."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from ..plots import GREY, SERIES, chart, printable
from .plan import describe_settings
from .results import SweepGroup

MAX_LINES = 100


def _verdicts(group: SweepGroup) -> str:
    passed = f"{group.passed}/{group.seeds} passed"
    return f"{passed}, {group.warned} warned" if group.warned else passed


def plot_groups(groups: Sequence[SweepGroup]) -> str:
    """The plot as SVG, with the best group first."""
    sizes = list(dict.fromkeys(group.asked_D for group in groups))
    measured = [group for group in groups if group.returns]
    measured.sort(key=lambda group: group.return_mean or 0, reverse=True)
    shown = measured[:MAX_LINES]
    labels = [printable(f"{describe_settings(group.settings)}  D={group.asked_D}".strip(), 70) for group in shown]

    def draw(axes: Axes) -> None:
        for line, group in enumerate(shown):
            colour = SERIES[sizes.index(group.asked_D) % len(SERIES)]
            axes.plot(group.returns, [line + 0.3] * len(group.returns), "o", color=colour, alpha=0.5, markeredgewidth=0)
            axes.errorbar(group.return_mean or 0, line, xerr=group.return_ci95, fmt="D", color=colour, capsize=4)
        axes.set_yticks(range(len(shown)), labels, color="#1d2530")
        axes.set(ylim=(len(shown) - 0.3, -0.5), xlabel="return: each seed, and their mean with its 95% interval")
        counts = axes.secondary_yaxis("right")
        counts.set_yticks(range(len(shown)), [_verdicts(group) for group in shown], color=GREY)
        counts.tick_params(length=0)
        counts.spines["right"].set_visible(False)

    width = 6.2 + 0.085 * max(map(len, labels), default=0)
    return chart(draw, "Return by setting and size", size=(width, 1.0 + 0.4 * len(shown)))

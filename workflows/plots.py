"""The look of hdedge's charts, and their SVG."""

import io
import re
import warnings
from collections.abc import Callable
from xml.etree import ElementTree

from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
SERIES = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", "#000000")
GREY = "#66707c"

_STYLE = {
    "svg.fonttype": "none",  # text stays text
    "text.parse_math": False,  # and so does $x$
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": "#1d2530",
    "axes.edgecolor": "#b6bec8",
    "axes.labelcolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
}


def printable(text: str, limit: int = 2000) -> str:
    """Text from a file, cut to length, with its control characters escaped."""
    text = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def short_number(value: float) -> str:
    """A tick's label, such as 0.25, 1,500 or 200k."""
    if abs(value) >= 1e6:
        return f"{value / 1e6:.4g}M"
    if abs(value) >= 1e4:
        return f"{value / 1e3:.4g}k"
    return f"{value:,.4g}"


def use_short_numbers(axis: Axis) -> None:
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: short_number(value)))


def use_log_x(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers however narrow its range is. Call it after drawing."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1.0, 2.0, 5.0) if high / low < 300 else (1.0,)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if high / low > 8 else ticker.MaxNLocator(5))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    use_short_numbers(axes.xaxis)


def level(axes: Axes, value: float, label: str, colour: str = GREY, dashes: str = "--") -> None:
    axes.axhline(value, color=colour, linestyle=dashes, linewidth=1.1, label=label, zorder=1)


def chart(
    draw: Callable[[Axes], None], title: str, size: tuple[float, float] = (4.6, 3.2), legend_columns: int = 3
) -> str:
    """One <svg> element, fit for a file or a page. `title` is for screen readers, and must differ within a page."""
    with style.context(["default", _STYLE | {"svg.hashsalt": title}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(size, layout="constrained")
        axes = figure.add_subplot()
        draw(axes)
        if legend_columns and axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=legend_columns, columnspacing=1.2, handlelength=1.6)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg")
    return _embeddable(drawn.getvalue(), title)


def _embeddable(document: str, title: str) -> str:
    """The SVG without its prologue, metadata, global style and unused ids, which would clash in a page."""
    root = ElementTree.fromstring(document)
    used = set(re.findall(r"#(\w+)", document))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}style"))]
        attributes = {name.rpartition("}")[2]: " ".join(value.split()) for name, value in element.attrib.items()}
        element.attrib = {name: value for name, value in attributes.items() if name != "id" or value in used}
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": title}
    root.set("stroke-linejoin", "round")
    return ElementTree.tostring(root, encoding="unicode")

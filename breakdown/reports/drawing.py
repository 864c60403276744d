"""Plots as SVG or image files, in one style that needs no colour vision."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from breakdown.reports.wording import printable

# Okabe and Ito's palette. Shape, dash or hatching always repeats what a colour says.
BLUE, ORANGE, INK, GREY, PALE = "#0072b2", "#d55e00", "#1b1f24", "#6a737d", "#e4e7eb"
PALE_BLUE, PALE_ORANGE = "#cfe5f3", "#fbdcc4"
_COLOURS = (BLUE, ORANGE, "#009e73", INK, "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_DASHES = ("-", "--", "-.", ":")
CLASS_STYLES: dict[bool, dict[str, Any]] = {
    True: {"color": BLUE, "marker": "o", "linestyle": ""},
    False: {"color": ORANGE, "marker": "^", "linestyle": ""},
}

_WIDTH_INCHES = 4.2  # Readable on a phone; a wide screen shows two side by side.
_STYLE = {
    "text.parse_math": False,  # A `$` in a column's name is a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
}


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[Axes], None]
    note: str = ""
    height_inches: float = 2.9


def series_style(place: int, *, joined: bool = True) -> dict[str, Any]:
    return {
        "color": _COLOURS[place % len(_COLOURS)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "linestyle": _DASHES[place % len(_DASHES)] if joined else "",
    }


def label(text: str, most: int = 32) -> str:
    """Users' text, short enough for a plot."""
    return printable(text, most)


def legend(axes: Axes) -> None:
    """Above the plot, where it hides nothing."""
    named = [
        (artist, text)
        for artist in (*axes.patches, *axes.lines)
        if (text := str(artist.get_label())) and not text.startswith(("_child", "_nolegend"))
    ]
    # A legend drops a name that starts with an underscore, so the names go in afterwards.
    box = axes.legend(
        [artist for artist, _ in named],
        ["name"] * len(named),
        loc="lower left",
        bbox_to_anchor=(0, 1.03),
        borderaxespad=0,
        borderpad=0,
        ncols=2 if max(len(text) for _, text in named) <= 22 else 1,
    )
    for shown, (_, text) in zip(box.get_texts(), named, strict=True):
        shown.set_text(text)


def plain_ticks(axis: Axis) -> None:
    """For logarithmic axes, whose own ticks are written as mathematics."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 9):g}%"))


def svg(plot: Plot) -> str:
    with _styled():
        figure = Figure((_WIDTH_INCHES, plot.height_inches))
        figure.subplots_adjust(left=0.15, right=0.97)
        plot.draw(figure.add_subplot())
        text = io.StringIO()
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", bbox_inches="tight", pad_inches=0.04, metadata=blank)
    element = text.getvalue()[text.getvalue().index("<svg") :]
    return re.sub(r'<g id="[^"]*"', "<g", element)  # These would repeat from plot to plot.


def save_sheet(plots: Sequence[Plot], path: Path, columns: int) -> None:
    """Several plots in one image, whose format the suffix gives."""
    rows = -(-len(plots) // columns)
    height = max(plot.height_inches for plot in plots) + 0.7
    with _styled():
        figure = Figure((_WIDTH_INCHES * columns, height * rows), layout="constrained")
        grid = figure.add_gridspec(rows, columns)
        for place, plot in enumerate(plots):
            panel = figure.add_subfigure(grid[place])
            panel.suptitle(plot.title, fontsize=10, fontweight="bold")
            plot.draw(panel.add_subplot())
        figure.savefig(path, dpi=125)


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The browser has fonts.
        yield

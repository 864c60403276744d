"""Plots in one style that needs no colour vision, and the bar that shows a bracket."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, StrMethodFormatter

from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.reports.wording import distinct_labels, printable, span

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


@dataclass(frozen=True)
class Bar:
    lower: int
    upper: int | None
    name: str = ""
    estimate: int | None = None
    tolerated: int | None = None
    """Its own, among bars whose gates may differ."""
    detail: str = ""

    @classmethod
    def of(cls, result: BreakdownResult, name: str = "") -> "Bar":
        return cls(result.rows_lower, result.rows_upper, name, result.rows_estimate)

    def caption(self) -> str:
        return ": ".join(filter(None, [self.name, span(self.lower, self.upper)]))


def bracket_plot(
    title: str,
    bars: Sequence[Bar],
    unit: str,
    *,
    tolerated: int | None = None,
    words: tuple[str, str] = ("proved safe", "shown to break"),
    note: str = "",
) -> Plot:
    gates = [(bar.tolerated, -at) for at, bar in enumerate(bars) if bar.tolerated is not None]
    reaches = [bar.upper or max(2 * bar.lower, bar.estimate or 0) for bar in bars]
    end = max(1.25 * max(tolerated or 0, *reaches, *(rows for rows, _ in gates)), 5)
    names = distinct_labels([bar.name for bar in bars], 40)
    bars = [replace(bar, name=name) for bar, name in zip(bars, names, strict=True)]

    # A detail stands under its bar.
    foot, each = (0.45, 0.75) if any(bar.detail for bar in bars) else (0.6, 0.62)

    def draw(axes: Axes) -> None:
        for place, bar in enumerate(bars):
            _draw_bar(axes, bar, -place, end, words if place == 0 else None)
        estimates = [(bar.estimate, -at) for at, bar in enumerate(bars) if bar.estimate is not None]
        if estimates:
            x, y = zip(*estimates, strict=True)
            axes.plot(x, y, "D", color=INK, mfc="white", ms=7, label="estimate, not proved")
        if gates:
            x, y = zip(*gates, strict=True)
            axes.plot(x, y, "|", color=INK, ms=17, mew=2.5, label="must survive", clip_on=False)
        if tolerated is not None:
            name = f"must survive {tolerated:,}"
            ends = (0.65 - len(bars), 0.3)
            axes.plot([tolerated] * 2, ends, "--", color=INK, lw=2, label=name, clip_on=False)
        axes.set(xlim=(0, end), ylim=(foot - len(bars), 0.7), xlabel=unit, yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        legend(axes)

    return Plot(title, draw, note, height_inches=0.25 + each * len(bars))


def _draw_bar(axes: Axes, bar: Bar, y: int, end: float, words: tuple[str, str] | None) -> None:
    # Counts are whole, so each owns the half unit on either side of it.
    safe_until = bar.lower - 0.5 if bar.lower > 1 else 0
    broken_from = end if bar.upper is None else max(bar.upper - 0.5, 0)
    if bar.upper is not None and bar.upper <= 1:
        broken_from = 0
    stretches: list[tuple[float, float, dict[str, object]]] = [
        (0, safe_until, {"facecolor": BLUE}),
        (safe_until, broken_from, {"facecolor": PALE}),
        (broken_from, end, {"facecolor": PALE_ORANGE, "edgecolor": ORANGE, "hatch": "///"}),
    ]
    names = (words[0], "not known", words[1]) if words else ("", "", "")
    thickness = 0.26 if bar.detail else 0.44
    for (start, stop, style), name in zip(stretches, names, strict=True):
        (patch,) = axes.barh(y, stop - start, thickness, start, linewidth=0)
        patch.update({**style, "label": name})
    axes.text(0, y + thickness / 2 + 0.05, bar.caption(), va="bottom")
    if bar.detail:
        axes.text(0, y - 0.2, printable(bar.detail, 64), va="top", color=GREY, fontsize=8)

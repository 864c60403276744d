"""Brackets drawn as bars: what is proved, what is unknown, and what is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from breakdown.api_schemas.kinds.breakdown import BreakdownResult
from breakdown.reports.drawing import BLUE, GREY, INK, ORANGE, PALE, PALE_ORANGE, Plot, legend
from breakdown.reports.labels import distinct_labels, span
from breakdown.reports.wording import printable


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

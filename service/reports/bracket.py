"""Brackets drawn as bars: what is proved, what is unknown, and what is shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from api_schemas.kinds.breakdown import BreakdownResult
from service.reports.drawing import BLUE, INK, ORANGE, PALE, PALE_ORANGE, Plot, label, legend


@dataclass(frozen=True)
class Bar:
    lower: int
    upper: int | None
    name: str = ""
    estimate: int | None = None

    @classmethod
    def of(cls, result: BreakdownResult, name: str = "") -> "Bar":
        return cls(result.rows_lower, result.rows_upper, name, result.rows_estimate)

    def caption(self) -> str:
        if self.upper is None:
            span = f"at least {self.lower:,}"
        elif self.lower >= self.upper:
            span = f"exactly {self.upper:,}"
        else:
            span = f"{self.lower:,} to {self.upper:,}"
        return f"{label(self.name, 36)}: {span}" if self.name else span


def bracket_plot(
    title: str,
    bars: Sequence[Bar],
    unit: str,
    *,
    tolerated: int | None = None,
    words: tuple[str, str] = ("proved safe", "shown to break"),
    note: str = "",
) -> Plot:
    largest = max(
        tolerated or 0, *(bar.upper or max(2 * bar.lower, bar.estimate or 0) for bar in bars)
    )
    end = max(1.25 * largest, 5)

    def draw(axes: Axes) -> None:
        for place, bar in enumerate(bars):
            _draw_bar(axes, bar, -place, end, words if place == 0 else None)
        estimates = [(bar.estimate, -at) for at, bar in enumerate(bars) if bar.estimate is not None]
        if estimates:
            x, y = zip(*estimates, strict=True)
            axes.plot(x, y, "D", color=INK, mfc="white", ms=7, label="estimate, not proved")
        if tolerated is not None:
            name = f"must survive {tolerated:,}"
            ends = (0.65 - len(bars), 0.3)
            axes.plot([tolerated] * 2, ends, "--", color=INK, lw=2, label=name, clip_on=False)
        axes.set(xlim=(0, end), ylim=(0.6 - len(bars), 0.7), xlabel=unit, yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        legend(axes)

    return Plot(title, draw, note, height_inches=0.25 + 0.62 * len(bars))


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
    for (start, stop, style), name in zip(stretches, names, strict=True):
        (patch,) = axes.barh(y, stop - start, 0.44, start, linewidth=0)
        patch.update({**style, "label": name})
    axes.text(0, y + 0.27, bar.caption(), va="bottom")

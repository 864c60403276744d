"""The plot that leads a guarantee's report."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from breakdown.api_schemas.metrics import METRICS
from breakdown.api_schemas.refits import Range
from breakdown.reports.curves import Curve
from breakdown.reports.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    Plot,
    label,
    legend,
    percent_ticks,
)
from breakdown.reports.wording import metric_cell, proved_cell
from breakdown.wording import capitalized, counted

_SQUEEZED = 10
"""On a linear axis, a proof that ends this many times short of the last count cannot be seen."""
LOGARITHMIC = " The counts are on a logarithmic scale."


def curve_plot(curve: Curve, counted_in: str, by_seed: Range | None) -> Plot:
    counts, proved = [*curve.points], curve.proved
    last, proved_to = counts[-1], max(proved, default=0)
    is_logarithmic = is_squeezed(proved_to, last)

    def draw(axes: Axes) -> None:
        if by_seed is not None:
            axes.axhspan(by_seed.low, by_seed.high, color=PALE, label="clean, by seed")
        axes.axhline(curve.clean, color=INK, lw=1, ls="--", label="clean")
        shown = {count: point.shown for count, point in curve.points.items()}
        draw_steps(axes, {0: curve.clean} | shown, proved, curve.side)
        _draw_random(axes, curve)
        if 0 < proved_to < last:
            axes.axvline(proved_to, color=BLUE, lw=1.2, ls=":", label="the proof ends")
        count_axis(axes, last, counted_in, is_logarithmic)
        _fit_height(axes, curve)
        legend(axes)

    note = _note(curve, last, proved_to) + LOGARITHMIC * is_logarithmic
    return Plot(capitalized(curve.title), draw, note, 2.5)


def is_squeezed(proved_to: int, last: int) -> bool:
    return 0 < _SQUEEZED * proved_to < last


def count_axis(axes: Axes, last: int, counted_in: str, is_logarithmic: bool) -> None:
    if is_logarithmic:
        axes.set_xscale("symlog", linthresh=1, linscale=0.35)
        axes.set_xticks([0, *(10**power for power in range(len(str(last))))])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlim=(0, last * (1.2 if is_logarithmic else 1.04)), xlabel=label(counted_in, 44))


def draw_steps(
    axes: Axes,
    shown: Mapping[int, float],
    proved: Mapping[int, float] | None = None,
    side: str = "",
) -> None:
    """A bound holds for fewer rows too, so its step reaches back. A witness's reaches forward.

    `shown` starts with the clean figure.
    """
    style: dict[str, Any] = {"markevery": slice(1, None), "clip_on": False}
    if proved:
        bounds = [*proved.values()]
        x, y, name = [0, *proved], [bounds[0], *bounds], f"proved {side}"
        axes.plot(x, y, "o-", color=BLUE, lw=2, ds="steps-pre", label=name, **style)
    x, y, name = [*shown], [*shown.values()], "shown by an attack"
    axes.plot(x, y, "X-", color=ORANGE, lw=1.2, ms=6, ds="steps-post", label=name, **style)


def _draw_random(axes: Axes, curve: Curve) -> None:
    if not curve.random:
        return
    counts = [*curve.random]
    medians, worst = zip(*((at.median, at.worst) for at in curve.random.values()), strict=True)
    axes.vlines(counts, medians, worst, color=GREY, lw=1)
    axes.plot(counts, medians, "D", color=GREY, mfc="white", ms=4, label="random: median")
    axes.plot(counts, worst, "_", color=GREY, ms=8, mew=1.5, label="random: worst")


def _fit_height(axes: Axes, curve: Curve) -> None:
    """No tick may stand outside the metric's range, however flat the curve."""
    low, high = axes.get_ylim()
    middle, half = (low + high) / 2, max((high - low) / 2, 0.005)
    most = max(1.0, high) if curve.metric in ("log_loss", "brier") else 1.0
    axes.set_ylim(max(middle - half, -0.05 * half), min(middle + half, most + 0.05 * half))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if METRICS[curve.metric].is_share:
        percent_ticks(axes.yaxis)


def _note(curve: Curve, last: int, proved_to: int) -> str:
    metric, bad = curve.metric, f"bad {curve.unit}"
    shown = metric_cell(metric, curve.points[last].shown)
    text = f"Clean: {metric_cell(metric, curve.clean)}. Shown at {counted(last, bad)}: {shown}."
    if proved_to:
        bound = proved_cell(metric, curve.proved[proved_to])
        return f"{text} Proved for up to {proved_to:,}: {curve.side} {bound}."
    return text + " No useful bound is proved." * curve.sought_proof

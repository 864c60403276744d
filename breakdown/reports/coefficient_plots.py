"""The plots that lead a regression's report: a coefficient and its p-value, against bad rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from breakdown.reports.coefficients import CoefficientCurve
from breakdown.reports.curve_plot import LOGARITHMIC, count_axis, draw_steps, is_squeezed
from breakdown.reports.drawing import BLUE, INK, ORANGE, PALE_BLUE, Plot, legend, plain_ticks
from breakdown.reports.tables import proved_ceiling, proved_range
from breakdown.reports.wording import number, p_cell
from breakdown.wording import capitalized

_LEAST_P = 1e-300
_LIMIT: dict[str, Any] = {"color": INK, "lw": 1.2, "ls": "--"}


def coefficient_plots(curve: CoefficientCurve) -> list[Plot]:
    return [_estimate_plot(curve), *([_p_value_plot(curve)] if curve.shown_p else [])]


def _estimate_plot(curve: CoefficientCurve) -> Plot:
    counts, last, proved_to = [0, *curve.points], max(curve.points), max(curve.proved, default=0)
    estimates = [curve.clean, *(at.shown for at in curve.points.values())]
    shown = np.array([(e.value, e.interval_low, e.interval_high) for e in estimates], float)
    proved = np.array([(at.proved_low, at.proved_high) for at in curve.proved.values()], float)
    bottom, top = _window(np.append(shown, curve.limit), proved)
    is_logarithmic = is_squeezed(proved_to, last)

    def draw(axes: Axes) -> None:
        if curve.proved:
            # A bound holds for fewer rows too, so its step reaches back. An open end runs off.
            low, high = np.where(np.isnan(proved), [bottom, top], proved).T
            band: dict[str, Any] = {"fill": True, "facecolor": PALE_BLUE, "edgecolor": BLUE}
            axes.stairs(high, [0, *curve.proved], baseline=low, label="proved within", **band)
        limit = "the null, 0" if curve.shown_p else f"must not cross {curve.limit:g}"
        axes.axhline(curve.limit, label=limit, **_LIMIT)
        axes.plot(0, curve.clean.value, "o", color=INK, label="clean", clip_on=False, zorder=4)
        draw_steps(axes, dict(zip(counts, shown[:, 0], strict=True)))
        if curve.clean.interval_low is not None:
            axes.vlines(counts, shown[:, 1], shown[:, 2], color=ORANGE, lw=1.2, clip_on=False)
            axes.plot([], [], "|", color=ORANGE, ms=10, mew=1.2, label=f"its {curve.interval}")
        count_axis(axes, last, curve.counted_in, is_logarithmic)
        axes.spines["left"].set_position(("outward", 7))
        axes.set_ylim(bottom, top)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        plain_ticks(axes.yaxis)
        legend(axes)

    note = f"Clean: {number(curve.clean.value)}. Shown at {last:,}: {number(shown[-1, 0])}. "
    told = max(curve.proved_clear, default=proved_to)
    if end := curve.proved.get(told):
        note += f"Proved for up to {told:,}: {proved_range(end.proved_low, end.proved_high)}."
    else:
        note += "No bound on it is proved."
    if not np.all((bottom < proved) & (proved < top)):
        note += " Where the band meets the top or the bottom, it goes on beyond the plot."
    return Plot(capitalized(curve.title), draw, note + LOGARITHMIC * is_logarithmic, 2.5)


def _window(shown: np.ndarray, proved: np.ndarray) -> tuple[float, float]:
    """A wide proof is cut off, or it would flatten what is shown."""
    low, high = np.nanmin(shown), np.nanmax(shown)
    span = high - low or abs(high) or 1.0
    ends = np.append(proved[np.isfinite(proved)], [low, high]).clip(low - span / 3, high + span / 3)
    return ends.min() - 0.06 * span, ends.max() + 0.06 * span


def _p_value_plot(curve: CoefficientCurve) -> Plot:
    last, proved_to = max(curve.shown_p), max(curve.proved_p, default=0)
    is_logarithmic = is_squeezed(proved_to, last)
    shown, proved = (
        {count: max(p, _LEAST_P) for count, p in each.items()}
        for each in ({0: curve.clean.p_value or 0.0} | curve.shown_p, curve.proved_p)
    )

    def draw(axes: Axes) -> None:
        axes.axhline(curve.level, label=f"the level, {curve.level:g}", **_LIMIT)
        draw_steps(axes, shown, proved, "at most")
        axes.plot(0, shown[0], "o", color=INK, label="clean", clip_on=False, zorder=4)
        count_axis(axes, last, curve.counted_in, is_logarithmic)
        axes.spines["left"].set_position(("outward", 7))
        heights = [curve.level, *shown.values(), *proved.values()]
        axes.set(yscale="log", ylim=(min(heights) / 3, min(10 * max(heights), 1.2)))
        plain_ticks(axes.yaxis)
        legend(axes)

    note = (
        f"Clean: {p_cell(curve.clean.p_value)}. Shown at {last:,}: {p_cell(curve.shown_p[last])}."
    )
    if proved_to:
        note += f" Proved for up to {proved_to:,}: at most {proved_ceiling(proved[proved_to])}."
    title = f"The p-value of the {curve.title}"
    return Plot(title, draw, note + LOGARITHMIC * is_logarithmic, 2.5)

"""Tables and plots of fitted models."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.models import Fit
from breakdown.reports.blocks import Grid
from breakdown.reports.drawing import GREY, PALE, Plot, legend, series_style
from breakdown.reports.labels import distinct_labels
from breakdown.reports.wording import number, share

_MOST_DRAWN = 12
_MEASURES = (
    "Balanced error is the mean of the classes' errors. The objective is the loss plus the "
    "penalty, which training minimises, and the norm is the coefficients' length."
)


def fit_table(fits: Mapping[str, Fit]) -> Grid:
    measures = {
        "training error": lambda fit: share(fit.training_error),
        "balanced training error": lambda fit: share(fit.balanced_error),
        "objective": lambda fit: number(fit.objective),
        "norm": lambda fit: number(fit.norm),
        "λ": lambda fit: number(fit.regularization),
        "converged": lambda fit: "yes" if fit.converged else "no",
    }
    rows = [[name, *map(measure, fits.values())] for name, measure in measures.items()]
    return Grid(["", *fits], rows, _MEASURES)


def largest_first(coefficients: Sequence[float]) -> list[int]:
    return np.argsort(-np.abs(coefficients), kind="stable").tolist()


def coefficient_plot(
    coefficients: Mapping[str, Sequence[float]], names: Sequence[str], first: str | None = None
) -> Plot:
    """The features on which any of the models leans most, after the one named `first`."""
    sizes = np.abs([*coefficients.values()]).max(axis=0)
    if first in names:
        sizes[names.index(first)] = np.inf
    shown = np.argsort(-sizes, kind="stable")[:_MOST_DRAWN].tolist()

    def draw(axes: Axes) -> None:
        for place, (name, values) in enumerate(coefficients.items()):
            style = series_style(place, joined=False)
            axes.plot([values[at] for at in shown], range(len(shown)), **style, ms=6, label=name)
        name_rows(axes, [names[at] for at in shown])
        axes.axvline(0, color=GREY, lw=1)
        axes.set_xlabel("coefficient")
        if len(coefficients) > 1:
            legend(axes)

    note = "In the space where the model is fitted: standardised, unless the request says not."
    return Plot("The largest coefficients", draw, note, 0.6 + 0.26 * len(shown))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Names down the side, the first on top."""
    shown = distinct_labels(names, 26)
    axes.set_yticks(range(len(shown)), shown, fontsize=9)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.grid(axis="y", color=PALE)
    axes.set_axisbelow(True)
    axes.locator_params(axis="x", nbins=4)
    if axes.get_figure(root=True).get_layout_engine() is None:  # type: ignore[union-attr]
        axes.figure.subplots_adjust(left=0.06 + 0.017 * max(map(len, shown)))

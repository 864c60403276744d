"""A bracket on the rows to remove, as the `overlap` and `depth` reports show it."""

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.overlap import RemovalBracket
from breakdown.reports.blocks import Block, RowNames
from breakdown.reports.drawing import CLASS_STYLES, INK, Plot, label, legend
from breakdown.reports.wording import row_heading, row_names


def removed_rows(bracket: RemovalBracket, effect: str, dataset: Dataset | None) -> list[Block]:
    if not bracket.row_indices:
        return []
    heading = row_heading(dataset, bracket.row_ids is not None)
    names = row_names(bracket.row_indices, bracket.row_ids, bracket.counts)
    return [RowNames(f"Removing these rows {effect}. By {heading}:", names)]


def strip_plot(title: str, bracket: RemovalBracket, sides: dict[bool, str]) -> Plot:
    scores = np.array([row.score for row in bracket.sample])
    positive = np.array([row.positive for row in bracket.sample], bool)
    removed = np.array([row.removed for row in bracket.sample], bool)
    heights = positive + np.random.default_rng(0).uniform(-0.33, 0.33, len(scores))
    # A hyperplane's scale is arbitrary, and a few far rows would squash the rest.
    typical = float(np.median(np.abs(scores[scores != 0]))) if scores.any() else 1.0
    places = np.arcsinh(scores / typical)

    def draw(axes: Axes) -> None:
        for side, style in CLASS_STYLES.items():
            chosen, name = positive == side, label(sides[side], 21)
            axes.plot(places[chosen], heights[chosen], **style, alpha=0.6, mew=0, label=name)
        if removed.any():
            x, y = places[removed], heights[removed]
            axes.plot(x, y, "o", color=INK, mfc="none", ms=8, mew=0.8, label="removed")
        axes.axvline(0, color=INK, lw=1.2, label="hyperplane")
        axes.set(xticks=[0], yticks=[], xlabel="signed distance, compressed far out")
        axes.spines["left"].set_visible(False)
        legend(axes)

    return Plot(title, draw, "Up to 500 rows, spread vertically to keep them apart.", 2.1)

"""The reports of `overlap` and `depth` jobs, which both bracket a number of rows to remove."""

import numpy as np
from matplotlib.axes import Axes

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.depth import DepthRequest, DepthResult
from breakdown.api_schemas.kinds.overlap import (
    HiddenLogisticFit,
    OverlapRequest,
    OverlapResult,
    RemovalBracket,
)
from breakdown.reports import Subject
from breakdown.reports.blocks import Block, Body, Folded, Grid, Plots, RowNames, Section, Text
from breakdown.reports.drawing import (
    BLUE,
    CLASS_STYLES,
    INK,
    Bar,
    Plot,
    bracket_plot,
    label,
    legend,
)
from breakdown.reports.sections import name_rows, plain_print
from breakdown.reports.wording import class_names, number, row_heading, row_names

_SIGNS = {1: "+∞", -1: "−∞", 0: "infinite, of either sign"}
_OVERLAP_TESTED = (
    "Whether a hyperplane in the features separates the two classes, as the table stands and with "
    "rows removed. Each hyperplane is checked in exact arithmetic."
)
_OVERLAP_NOT_PROMISED = (
    "Nothing is said of a penalised fit, which always exists, or of how accurate any fit is. The "
    "rows that are named are not suspects."
)
_SIDES = {True: "above the fit", False: "not above it"}
_DEPTH_TESTED = (
    "The linear fit that the request gives, by the signs of its residuals alone: how many rows "
    "must go before a hyperplane in the predictors splits those above it from those below."
)
_DEPTH_NOT_PROMISED = (
    "A deep fit need not predict well, and the rows that are named are not suspects."
)


def overlap_body(request: OverlapRequest, result: OverlapResult, subject: Subject) -> Body:
    complete, overlap, hidden = result.n_complete, result.n_overlap, result.hidden_logistic
    bars = bracket_plot(
        "The fewest rows whose removal separates the classes",
        [
            Bar(complete.lower, complete.upper, "strictly (n_complete)"),
            Bar(overlap.lower, overlap.upper, "with ties (n_overlap)"),
        ],
        f"rows removed, of {result.n_rows:,}",
        words=("proved too few", "shown to suffice"),
        note="Once a hyperplane separates the classes, even with rows lying on it, logistic "
        "regression without a penalty has no finite fit.",
    )
    rows = removed_rows(complete, "leaves the classes strictly separated", subject.dataset)
    rows += removed_rows(overlap, "leaves no finite logistic fit", subject.dataset)
    classes = class_names(subject.dataset)
    plots = [
        strip_plot("The hyperplane of n_complete", complete, classes),
        strip_plot("The hyperplane of n_overlap", overlap, classes),
        _methods_plot(result),
    ]
    robust = _odds_table(hidden.wemel, result.feature_names)
    return Body(
        "Separation: does the logistic fit exist?",
        [Plots([bars])],
        [
            *plain_print([_OVERLAP_TESTED], [_OVERLAP_NOT_PROMISED]),
            Section("The rows whose removal separates the classes", rows),
            Section("The columns responsible", _columns(result)),
            Section("Plots", [Plots(plots)]),
            Section(
                "A fit that always exists",
                [
                    Text("Hidden logistic regression (MEL), in the table's units."),
                    _odds_table(hidden.mel, result.feature_names),
                    Folded("With leverage points weighted down (WEMEL)", [robust]),
                ],
            ),
        ],
    )


def depth_body(request: DepthRequest, result: DepthResult, subject: Subject) -> Body:
    bar = bracket_plot(
        "The fewest rows whose removal makes it a nonfit",
        [Bar(result.lower, result.upper)],
        f"rows removed, of {result.n_rows:,}",
        words=("proved too few", "shown to suffice"),
        note="A nonfit can be tilted away without passing a row. The deeper a fit, the better the "
        "rows surround it.",
    )
    residuals = (
        f"Rows above the fit: {result.n_positive_residuals:,}. Below it: "
        f"{result.n_negative_residuals:,}. Exactly on it: {result.n_zero_residuals:,}."
    )
    strip = strip_plot("The hyperplane that splits the residuals' signs", result, _SIDES)
    return Body(
        f"Regression depth of a fit to {request.response}",
        [Plots([bar]), Text(residuals)],
        [
            *plain_print([_DEPTH_TESTED], [_DEPTH_NOT_PROMISED]),
            Section("The rows to remove", removed_rows(result, "leaves a nonfit", subject.dataset)),
            Section("Plots", [Plots([strip])]),
        ],
    )


def _columns(result: OverlapResult) -> list[Block]:
    rows = [
        [c.feature, _SIGNS[c.sign], "yes" if c.feature in result.separating_features else "no"]
        for c in result.infinite_coefficients
    ]
    if result.infinite_intercept is not None:
        rows.append(["(intercept)", _SIGNS[result.infinite_intercept], "–"])
    header = ["feature", "unpenalised coefficient", "separates alone"]
    blocks: list[Block] = [Grid(header, rows, most=40)] if rows else []
    if aliased := result.aliased_features:
        blocks.append(Text(f"Exact combinations of other features: {', '.join(aliased)}."))
    return blocks


def _odds_table(fit: HiddenLogisticFit, names: list[str]) -> Grid:
    columns = (fit.coefficients, fit.standard_errors, fit.odds_ratios)
    rows = [["(intercept)", number(fit.intercept), number(fit.intercept_standard_error), "", ""]]
    rows += [
        [
            name,
            *(number(column[at]) for column in columns),
            f"{number(fit.odds_ratios_low[at])} to {number(fit.odds_ratios_high[at])}",
        ]
        for at, name in enumerate(names)
    ]
    header = ["feature", "coefficient", "std. error", "odds ratio", "95% interval"]
    return Grid(header, rows, "" if fit.converged else "This fit did not converge.", most=60)


def _methods_plot(result: OverlapResult) -> Plot:
    methods = result.methods

    def draw(axes: Axes) -> None:
        for place, count in enumerate(("n_complete", "n_overlap")):
            at = [row + 0.36 * place - 0.18 for row in range(len(methods))]
            bars = axes.barh(at, [getattr(method, count) for method in methods], 0.36)
            colour = BLUE if place == 0 else "white"
            for bar in bars:
                bar.set(facecolor=colour, edgecolor=INK, linewidth=0.5)
            bars[0].set_label(count)
        name_rows(axes, [method.method for method in methods])
        axes.set_xlabel("rows removed (fewer is better)")
        legend(axes)

    note = " ".join(f"{m.method}: {m.description.rstrip('.')}." for m in methods)
    return Plot("What each method finds alone", draw, note, 0.6 + 0.3 * len(methods))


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

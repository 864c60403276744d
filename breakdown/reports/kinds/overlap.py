"""The report of an `overlap` job."""

from matplotlib.axes import Axes

from breakdown.api_schemas.kinds.overlap import HiddenLogisticFit, OverlapRequest, OverlapResult
from breakdown.reports import Subject
from breakdown.reports.blocks import Block, Body, Folded, Grid, Plots, Section, Text
from breakdown.reports.bracket import Bar, bracket_plot
from breakdown.reports.drawing import BLUE, INK, Plot, legend
from breakdown.reports.fits import name_rows
from breakdown.reports.removals import removed_rows, strip_plot
from breakdown.reports.witnesses import plain_print
from breakdown.reports.wording import class_names, number

_SIGNS = {1: "+∞", -1: "−∞", 0: "infinite, of either sign"}
_TESTED = (
    "Whether a hyperplane in the features separates the two classes, as the table stands and with "
    "rows removed. Each hyperplane is checked in exact arithmetic."
)
_NOT_PROMISED = (
    "Nothing is said of a penalised fit, which always exists, or of how accurate any fit is. The "
    "rows that are named are not suspects."
)


def body(request: OverlapRequest, result: OverlapResult, subject: Subject) -> Body:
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
            *plain_print([_TESTED], [_NOT_PROMISED]),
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

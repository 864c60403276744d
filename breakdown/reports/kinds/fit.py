"""The report of a `fit` job."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from breakdown.api_schemas.kinds.fit import FitRequest, FitResult, TuningPoint
from breakdown.api_schemas.models import Fit
from breakdown.reports import Subject
from breakdown.reports.blocks import Body, Grid, Plots, Section
from breakdown.reports.drawing import INK, Plot, legend, percent_ticks, series_style
from breakdown.reports.sections import (
    class_coefficients,
    coefficient_plot,
    fit_table,
    largest_first,
    plain_print,
    resolved_model,
    several_classes,
)
from breakdown.reports.wording import coefficient_units, feature_names, model_words, number
from breakdown.results.sentences import full_name

_MOST_LISTED = 60
_ONLY_A_FIT = (
    "Its errors are taken on the training rows, so expect more on new ones. A fit says nothing of "
    "what bad rows can do."
)


def body(request: FitRequest, result: FitResult, subject: Subject) -> Body:
    fit, plots, tables = result.fit, [], []
    units = coefficient_units(request.model)
    if fit.coefficients and (fitted := fit.standardized_coefficients):
        names = feature_names(subject.dataset, len(fitted))
        plots.append(coefficient_plot({"fit": fitted}, names))
        tables.append(_coefficient_table(fit, names, units))
    if fit.class_coefficients:
        names = feature_names(subject.dataset, len(fit.class_coefficients[0]))
        tables.append(class_coefficients(fit, names, units))
    if result.tuning:
        plots.append(_tuning_plot(result.tuning, fit.regularization or 0.0))
    return Body(
        f"Fit: {full_name(request.model)}",
        [fit_table({"fit": fit})],
        [
            Section("Plots", [Plots(plots)] if plots else []),
            Section("Coefficients", tables),
            resolved_model(request.model, result.model),
            *plain_print(
                [model_words(request.model), *several_classes(request.model, fit)], [_ONLY_A_FIT]
            ),
        ],
    )


def _coefficient_table(fit: Fit, names: Sequence[str], units: str) -> Grid:
    assert fit.coefficients and fit.standardized_coefficients
    columns: dict[str, list[float | None]] = {units: [fit.intercept, *fit.coefficients]}
    note = "“As fitted” is after any standardising."
    if fit.standard_errors and fit.p_values:
        columns["standard error"] = [fit.intercept_standard_error, *fit.standard_errors]
        columns["p-value"] = [fit.intercept_p_value, *fit.p_values]
        note += (
            " The p-values are of Wald's two-sided tests against 0. They assume independent rows "
            "and a model chosen beforehand, and class weights count as numbers of rows."
        )
    columns["as fitted"] = [fit.standardized_intercept, *fit.standardized_coefficients]
    order, labels = largest_first(fit.standardized_coefficients), ["(intercept)", *names]
    rows = [
        [labels[at], *(_cell(values[at]) for values in columns.values())]
        for at in [0, *(place + 1 for place in order[:_MOST_LISTED])]
    ]
    return Grid(["feature", *columns], rows, note, most=_MOST_LISTED, n_rows=len(labels))


def _cell(value: float | None) -> str:
    return "undetermined" if value is None else number(value)


def _tuning_plot(tuning: list[TuningPoint], chosen: float) -> Plot:
    points = sorted(tuning, key=lambda point: point.regularization)
    strengths = [point.regularization for point in points]

    def draw(axes: Axes) -> None:
        # By rank, since a grid may hold 0 and span many powers of ten.
        axes.plot([point.cv_error for point in points], **series_style(0))
        axes.axvline(strengths.index(chosen), color=INK, linestyle=":", label=f"chosen: {chosen:g}")
        ticks = range(0, len(points), -(-len(points) // 5))
        axes.set_xticks(ticks, [f"{strengths[at]:.2g}" for at in ticks])
        axes.set(xlabel="λ", ylabel="five-fold error")
        percent_ticks(axes.yaxis)
        legend(axes)

    return Plot("Tuning", draw)

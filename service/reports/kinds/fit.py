"""The report of a `fit` job."""

from matplotlib.axes import Axes

from api_schemas.kinds.fit import FitRequest, FitResult, TuningPoint
from service.reports import Subject
from service.reports.blocks import Body, Plots, Section, Table
from service.reports.drawing import INK, Plot, legend, percent_ticks, series_style
from service.reports.fits import coefficient_plot, fit_table, largest_first
from service.reports.wording import feature_names, full_name, number


def body(request: FitRequest, result: FitResult, subject: Subject) -> Body:
    fit, plots, tables = result.fit, [], []
    if fit.coefficients and (fitted := fit.standardized_coefficients):
        names = feature_names(subject.dataset, len(fitted))
        plots.append(coefficient_plot({"fit": fitted}, names))
        rows = [["(intercept)", number(fit.intercept), number(fit.standardized_intercept)]]
        rows += [
            [names[at], number(fit.coefficients[at]), number(fitted[at])]
            for at in largest_first(fitted)
        ]
        tables.append(Table(["feature", "in the table's units", "as fitted"], rows, most=60))
    if result.tuning:
        plots.append(_tuning_plot(result.tuning, fit.regularization))
    return Body(
        f"Fit: {full_name(request.model)}",
        [fit_table({"fit": fit})],
        [Section("Plots", [Plots(plots)] if plots else []), Section("Coefficients", tables)],
    )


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
